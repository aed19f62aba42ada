// One call of `runGuarded`: its options, and what it saves when it has to wait.
import { type Agent, UserError } from '@openai/agents';
import { stringify } from 'safe-stable-stringify';
import type { Limits } from '../../client/index.ts';
import type { GuardOptions } from '../options.ts';
import type { AnyResult } from './graph.ts';
import type { Frame } from './thread.ts';
import { ToolCalls } from './tool-calls.ts';

export interface Delegate {
  /** Over the run's `limits`, and within what every run above it has left. */
  limits?: Limits;
  /** The default is the tools that the agent can reach. */
  tools?: string[];
  modelName?: string;
}

export interface SessionOptions extends GuardOptions {
  /** The `state` of an earlier `waiting` result. The run goes on from there. */
  state?: string | undefined;
  /** Names this step of the run. If the step is run again after a crash, its calls find their earlier actions. */
  stepId?: string | undefined;
  /** By agent name: the child run of a handoff or an agent tool. */
  delegates?: Record<string, Delegate> | undefined;
}

export interface Saved {
  sdk: string;
  /** The adapter started the run, so it finishes it. */
  ownsRun: boolean;
  frames: Frame[];
  suspended: [threadKey: string, Frame[]][];
  waiting: [callKey: string, actionId: string][];
  callIds: string[];
}

export function readSaved(state: string): Saved {
  try {
    const saved = JSON.parse(state) as Saved;
    if (typeof saved.sdk === 'string' && saved.frames[0]?.runId) return saved;
  } catch {
    // Falls through to the error.
  }
  throw new UserError('`state` must be the `state` of a waiting result, unchanged.');
}

function textOf(state: AnyResult['state']): string {
  try {
    return state.toString();
  } catch (error) {
    throw new UserError(`The run cannot wait for approval, since its context is not JSON. ${(error as Error).message}`);
  }
}

async function hashOf(text: string): Promise<string> {
  const bytes = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(text));
  return btoa(String.fromCharCode(...new Uint8Array(bytes)));
}

export class Session {
  readonly options: SessionOptions;
  readonly root: Agent;
  readonly runId: string;
  readonly ownsRun: boolean;
  /** The top conversation's. */
  readonly frames: Frame[];
  /** The conversations of agent tools that wait for a person. */
  readonly suspended: Map<string, Frame[]>;
  readonly calls: ToolCalls;
  /** Of every conversation, since the SDK keeps their approvals together. */
  readonly callIds: Set<string>;
  readonly #occurrences = new Map<string, number>();

  constructor(options: SessionOptions, root: Agent, start: Pick<Saved, 'frames' | 'ownsRun'> & Partial<Saved>) {
    this.options = options;
    this.root = root;
    this.frames = start.frames;
    this.runId = (start.frames[0] as Frame).runId;
    this.ownsRun = start.ownsRun;
    this.suspended = new Map(start.suspended);
    this.calls = new ToolCalls(this, start.waiting ?? []);
    this.callIds = new Set(start.callIds);
  }

  /** With `stepId`, a key that a second try at the step comes to again. */
  async repeatableKey(...about: unknown[]): Promise<string | undefined> {
    if (this.options.stepId === undefined) return undefined;
    const same = stringify(about) as string;
    const occurrence = (this.#occurrences.get(same) ?? 0) + 1;
    this.#occurrences.set(same, occurrence);
    return hashOf(`${this.options.stepId} ${occurrence} ${same}`);
  }

  async startChild(parent_id: string, agent: string, tools: string[] | undefined): Promise<string> {
    const { bursar, limits, delegates } = this.options;
    const request = { agent, parent_id, tools, limits: { ...limits, ...delegates?.[agent]?.limits } };
    return (await bursar.startRun({ ...request, idempotency_key: await this.repeatableKey(request) })).id;
  }

  save(state: AnyResult['state']): Saved {
    const sdk = textOf(state);
    const { ownsRun, frames, suspended, calls, callIds } = this;
    return { sdk, ownsRun, frames, suspended: [...suspended], waiting: calls.waiting(), callIds: [...callIds] };
  }
}
