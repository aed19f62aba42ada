// Where the SDK is, within a guarded run. The SDK hides the runner and the agent of an agent tool, and resumes only
// the very objects that it was given, so they are guarded in place. Outside a guarded run they behave as before.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Thread } from './thread.ts';

/** What happens inside one call of a tool. */
export interface Invocation {
  /** For an agent tool: names its child run across a suspension. */
  threadKey?: string;
  /** An MCP server answered, with an error. */
  wasDeclined?: boolean;
  /** What the agent behind an agent tool stopped with, which the SDK would swallow. */
  failure?: unknown;
}

export interface Scope {
  thread: Thread;
  invocation?: Invocation;
  /** The next call of a runner is the guarded run itself, not a conversation inside it. */
  isStarting?: true;
}

const storage = new AsyncLocalStorage<Scope>();

export const within = <Result>(scope: Scope, work: () => Result): Result => storage.run(scope, work);

export function currentScope(): Scope {
  const scope = storage.getStore();
  if (!scope) throw new Error('A guarded tool was called outside its guarded run. Resume with runGuarded.');
  return scope;
}

const guardedMethods = new WeakSet<object>();

type Method = (...args: never[]) => unknown;
type Around<Target, Original extends Method> = (
  scope: Scope,
  original: (...args: Parameters<Original>) => ReturnType<Original>,
  target: Target,
  ...args: Parameters<Original>
) => ReturnType<Original>;

/** Sends calls of a method through `around` while they are inside a guarded run. A repeat changes nothing. */
export function intercept<Name extends string, Target extends Partial<Record<Name, Method>>>(
  target: Target,
  name: Name,
  around: Around<Target, NonNullable<Target[Name]>>,
): void {
  const original = target[name];
  if (!original || guardedMethods.has(original)) return;
  function guarded(this: Target, ...args: Parameters<NonNullable<Target[Name]>>): unknown {
    const scope = storage.getStore();
    const callOriginal = (...given: unknown[]): never => Reflect.apply(original as Method, this, given) as never;
    return scope ? around(scope, callOriginal, this, ...args) : callOriginal(...args);
  }
  guardedMethods.add(guarded);
  Object.defineProperty(target, name, { value: guarded, writable: true, configurable: true });
}
