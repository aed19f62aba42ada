// Runs the SDK's own tool on approved arguments, and notices the failures that the SDK would pass off as results.
import type { FunctionTool, RunContext } from '@openai/agents';
import { type FunctionToolPreparedInput, setFunctionToolPreparedInput } from '@openai/agents-core/utils/internal';
import { stringify } from 'safe-stable-stringify';
import type { Attempt, JsonObject } from '../../client/index.ts';

export type Details = Parameters<FunctionTool['invoke']>[2];

/** What `tool()` returns in place of whatever `execute` threw. */
const SWALLOWED_ERROR = 'An error occurred while running the tool.';
const ATTEMPT = Symbol('bursar.attempt');

/** Within a guarded tool's `execute`, gives the provider's idempotency key and the action's id. */
export const attemptOf = (details: object | undefined): Attempt | undefined =>
  (details as { [ATTEMPT]?: Attempt } | undefined)?.[ATTEMPT];

/** `tool()` reads this setting only on its way to a custom `errorFunction`, which is the one sign of a throw. */
function watchErrorFunction(details: Details, onCalled: () => void): NonNullable<Details> {
  const descriptors: Record<PropertyKey, PropertyDescriptor> = Object.getOwnPropertyDescriptors(details ?? {});
  const setting = Object.getOwnPropertySymbols(descriptors).find(({ description }) =>
    /SensitiveData/i.test(`${description}`),
  );
  if (setting) {
    const { value } = descriptors[setting] as { value: unknown };
    descriptors[setting] = { get: () => (onCalled(), value) };
  }
  return Object.defineProperties({}, descriptors);
}

export interface Invoking {
  context: RunContext;
  details: Details;
  parsed: FunctionToolPreparedInput | undefined;
}

/** Has the tool execute the approved value, where it would otherwise parse the model's text a second time. */
export async function invoke(
  original: FunctionTool,
  { context, details: given, parsed }: Invoking,
  approved: JsonObject,
  attempt?: Attempt,
): Promise<unknown> {
  let hasThrown = false;
  const details = Object.assign(
    watchErrorFunction(given, () => (hasThrown = true)),
    { [ATTEMPT]: attempt },
  );
  if (parsed) {
    // The parsed value itself may hold more than JSON can, such as a Date.
    const isSame = parsed.result.success && stringify(parsed.result.value) === stringify(approved);
    setFunctionToolPreparedInput(details, isSame ? parsed : { ...parsed, result: { success: true, value: approved } });
  }
  const result = await original.invoke(context, parsed?.input ?? JSON.stringify(approved), details);
  hasThrown ||= typeof result === 'string' && result.startsWith(SWALLOWED_ERROR);
  // An agent tool has no attempt to report, and `delegate` tells of its failure.
  if (attempt && hasThrown) throw new Error('The tool threw.');
  return result;
}
