// Sizes the hold of a model call: its input, its output and its hosted tools, made smaller to fit where it may be.
import type { Caps } from '../api/caps.ts';
import type { Input, Output } from '../api/operations.ts';
import { type Admission, type Scope, admit } from './admission.ts';
import { type Amounts, addAmounts, statedAmounts } from '../api/amounts.ts';
import type { Draft } from './draft.ts';
import { heldFor, resolveHostedTools } from './hosted-tools.ts';
import { currentPolicy } from './policy.ts';
import { type ModelCall, inputBound, priceBound } from './prices/index.ts';
import type { HostedTerms, RunRecord } from './records.ts';
import { type Refusable, type Refusal, invalid, isRefusal } from './refusal.ts';

export type Call = Omit<Input<'reserve'>, 'idempotency_key'>;

export interface Sized {
  admission: Admission;
  fitted?: Output<'reserve'>['fitted'];
  hosted?: HostedTerms | undefined;
}

const MODEL_FIELDS = [
  'input_tokens',
  'max_output_tokens',
  'min_output_tokens',
  'unseen_input',
  'long_cache_writes',
  'hosted_tools',
  'max_hosted_calls',
  'service_tier',
] as const;

export function checkNoModelFields(call: Call): Refusal | undefined {
  const given = MODEL_FIELDS.find((field) => call[field] !== undefined);
  return given && invalid('model', `is required with ${given}`);
}

interface Size {
  inputTokens: number;
  minOutputTokens: number;
  maxOutputTokens: number;
}

function sizeOf(call: Call, modelCall: ModelCall, caps: Caps | undefined): Refusable<Size> {
  const { usd, tokens, input_tokens, max_output_tokens, min_output_tokens, hosted_tools, max_hosted_calls } = call;
  if ((usd ?? tokens) !== undefined) return invalid(usd ? 'usd' : 'tokens', 'cannot be given with a model');
  if (input_tokens === undefined) return invalid('input_tokens', 'is required with a model');
  if (max_output_tokens === undefined) return invalid('max_output_tokens', 'is required with a model');
  if ((min_output_tokens ?? 0) > max_output_tokens) {
    return invalid('min_output_tokens', 'must be at most max_output_tokens');
  }
  if (hosted_tools?.length && max_hosted_calls === undefined) {
    return invalid('max_hosted_calls', 'is required with hosted_tools');
  }
  if (!hosted_tools && max_hosted_calls !== undefined) {
    return invalid('hosted_tools', 'is required with max_hosted_calls');
  }
  const inputTokens = inputBound(modelCall, input_tokens, call.unseen_input === true);
  if (isRefusal(inputTokens)) return inputTokens;
  // Only a caller who will apply the cap may be given the smaller hold.
  const maxOutputTokens = Math.min(max_output_tokens, (call.accept_caps && caps?.max_output_tokens) || Infinity);
  return { inputTokens, maxOutputTokens, minOutputTokens: Math.min(min_output_tokens ?? Infinity, maxOutputTokens) };
}

interface Room {
  count: number;
  /** The allowance that refuses one more. Undefined if `most` fits. */
  budget: string | undefined;
}

/** The largest count up to `most` that is admitted, or else the refusal of `least`. */
function largestAdmitted(
  least: number,
  most: number,
  attempt: (count: number) => Refusable<Admission>,
): Refusable<Room> {
  const whole = attempt(most);
  if (!isRefusal(whole)) return { count: most, budget: undefined };
  if (whole.problem.code !== 'budget_exceeded') return whole;
  const smallest = attempt(least);
  if (isRefusal(smallest)) return smallest;
  let [admitted, refused, { budget }] = [least, most, whole.problem];
  while (refused - admitted > 1) {
    const count = Math.floor((admitted + refused) / 2);
    const answer = attempt(count);
    if (isRefusal(answer)) [refused, budget] = [count, answer.problem.budget];
    else admitted = count;
  }
  return { count: admitted, budget };
}

type Attempt = (outputTokens: number, hostedCalls: number) => Refusable<Admission>;

/** Hosted calls come first, beside the least output. Output takes at most half its room, so that a parallel call finds some. */
function fit(size: Size, maxHostedCalls: number, attempt: Attempt): Refusable<Sized & { hostedCalls: number }> {
  const { minOutputTokens, maxOutputTokens } = size;
  const calls = largestAdmitted(0, maxHostedCalls, (count) => attempt(minOutputTokens, count));
  if (isRefusal(calls)) return calls;
  const room = largestAdmitted(minOutputTokens, 2 * maxOutputTokens, (count) => attempt(count, calls.count));
  if (isRefusal(room)) return room;
  const outputTokens = Math.max(minOutputTokens, Math.floor(room.count / 2));
  const isShorter = outputTokens < maxOutputTokens;
  const admission = attempt(outputTokens, calls.count);
  if (isRefusal(admission)) return admission;

  const budget = calls.budget ?? (isShorter ? room.budget : undefined);
  const smaller = {
    max_output_tokens: isShorter ? outputTokens : undefined,
    max_hosted_calls: calls.count < maxHostedCalls ? calls.count : undefined,
  };
  return { admission, hostedCalls: calls.count, fitted: budget === undefined ? undefined : { budget, ...smaller } };
}

export function admitModelCall(
  draft: Draft,
  { run, scope, caps }: { run: RunRecord; scope: Scope; caps: Caps | undefined },
  model: string,
  call: Call,
): Refusable<Sized> {
  const { service_tier: serviceTier = null, hosted_tools: names = [], max_hosted_calls = 0 } = call;
  const modelCall = { prices: currentPolicy(draft).prices, model, serviceTier, atMs: draft.nowMs };
  const size = sizeOf(call, modelCall, caps);
  if (isRefusal(size)) return size;
  const stated = statedAmounts(call);
  const admitSize = (inputTokens: number, outputTokens: number, fees: Amounts): Refusable<Admission> => {
    const bound = priceBound(modelCall, inputTokens, outputTokens, call.long_cache_writes);
    return isRefusal(bound) ? bound : admit(draft, scope, addAmounts({ ...stated, ...bound }, fees));
  };
  if (names.length === 0 && size.minOutputTokens === size.maxOutputTokens) {
    const admission = admitSize(size.inputTokens, size.maxOutputTokens, {});
    return isRefusal(admission) ? admission : { admission };
  }

  const tools = resolveHostedTools(draft, run, names, modelCall, caps);
  if (isRefusal(tools)) return tools;
  const { costs, inputTokensPerCall } = tools;
  const hasTools = Object.keys(costs).length > 0;
  const found = fit(size, hasTools ? max_hosted_calls : 0, (outputTokens, calls) =>
    admitSize(size.inputTokens + calls * inputTokensPerCall, outputTokens, heldFor(costs, calls)),
  );
  if (isRefusal(found)) return found;
  const { admission, fitted, hostedCalls } = found;
  return { admission, fitted, hosted: hasTools ? { costs, calls: hostedCalls } : undefined };
}
