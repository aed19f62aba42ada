// One attempt at a model call, in any provider's format: what to reserve, what may then be sent, and the report.
import { capsAllow } from '../api/caps.ts';
import { type Reserved, type Spending, abandon, reserve, settle } from '../client/hold.ts';
import { type Bursar, BursarError, type Usage } from '../client/index.ts';
import { type Problem, problem } from '../api/problem.ts';
import { type ModelInput, asksForLongCache, boundTokens, countTokens } from './bounds.ts';
import { traitsOf } from './models.ts';

/** Less than this is not worth paying the input for. */
export const MIN_OUTPUT_TOKENS = 256;
const ROOMY_OUTPUT_TOKENS = 4096;
const DEFAULT_HOSTED_CALLS = 5;
/** Below this, counting would save less than the overhead that is reserved anyway. */
const WORTH_COUNTING_TOKENS = 4000;
/** Statuses with which a provider turns a request away before doing any work. */
const REFUSED_UNBILLED = [301, 307, 308, 400, 401, 402, 403, 404, 405, 413, 415, 422, 429];
/** No connection was made, so nothing was sent. */
const NEVER_CONNECTED = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT'];

export interface ModelCall extends ModelInput {
  runId: string;
  /** For a retry: the `operationId` of the earlier attempt's hold. */
  operationId?: string | undefined;
  /** The provider adds input that the request does not show, such as a stored conversation or a file. */
  hasUnseenInput?: boolean;
  /** The caller's own cap. Without one, the cap is the model's longest answer, or less if the budget is short. */
  maxOutputTokens?: number | undefined;
  /** How far a budget may lower the cap. By default it lowers only one that the caller did not set. */
  minOutputTokens?: number;
  /** How many answers are asked for, each up to the cap. */
  answers?: number;
  /** The kinds of tool that the provider may run, as policy names them. */
  hostedTools?: string[];
  maxHostedCalls?: number | undefined;
  serviceTier?: string | undefined;
}

/** An error that says so itself, or through the errors that it wraps. */
export function isCertainlyUnbilled(error: unknown): boolean {
  const { status, statusCode, code, cause } = (error ?? {}) as Record<string, unknown>;
  const answered = status ?? statusCode;
  if (answered !== undefined) return REFUSED_UNBILLED.includes(answered as number);
  return NEVER_CONNECTED.includes(code as string) || (cause !== undefined && isCertainlyUnbilled(cause));
}

export class ModelHold {
  /** Send this as the output cap. */
  readonly maxOutputTokens: number;
  /** Send this as the cap on hosted tool calls. */
  readonly maxHostedCalls: number;
  readonly operationId: string;
  readonly #bursar: Bursar;
  readonly #reserved: Reserved;
  readonly #hostedTools: string[];

  constructor(bursar: Bursar, asked: Spending, reserved: Reserved, answers: number) {
    const { caps, fitted } = reserved;
    const outputCaps = [asked.max_output_tokens, caps?.max_output_tokens, fitted?.max_output_tokens];
    this.maxOutputTokens = Math.floor(Math.min(...outputCaps.map((cap) => cap ?? Infinity)) / answers);
    this.maxHostedCalls = fitted?.max_hosted_calls ?? asked.max_hosted_calls ?? 0;
    this.operationId = asked.operation_id ?? reserved.id;
    this.#bursar = bursar;
    this.#reserved = reserved;
    this.#hostedTools = asked.hosted_tools ?? [];
  }

  /** On its last step the model is offered nothing, so that it answers. */
  get isLastStep(): boolean {
    return this.#reserved.caps?.max_steps_remaining === 0;
  }

  offersTool(name: string): boolean {
    const { caps } = this.#reserved;
    return !caps || (!this.isLastStep && capsAllow(caps, name));
  }

  offersHostedTool(name: string): boolean {
    return this.maxHostedCalls > 0 && this.offersTool(name);
  }

  /** What to add to the model's instructions when a budget has taken its hosted tools away. */
  get notice(): string | undefined {
    const { fitted } = this.#reserved;
    if (fitted?.max_hosted_calls !== 0) return undefined;
    return `Refused: the budget "${fitted.budget}" cannot pay for ${this.#hostedTools.join(' or ')}. Do not try it again.`;
  }

  /** The error for an answer that ended at a cap which only a budget had set, and so is not the whole answer. */
  cutShort(usage: Usage | undefined): BursarError | undefined {
    const { fitted } = this.#reserved;
    if (!usage || !fitted || usage.output_tokens < (fitted.max_output_tokens ?? Infinity)) return undefined;
    const detail = `The budget "${fitted.budget}" is nearly used up, and cut the answer off at ${usage.output_tokens} tokens.`;
    return new BursarError(problem('budget_exceeded', detail, { budget: fitted.budget }));
  }

  /** Without usage, the amount stays reserved as unknown. */
  settle(usage: Usage | undefined, providerRequestId?: string | null): Promise<void> {
    const cost = usage && { usage, provider_request_id: providerRequestId?.slice(0, 255) || undefined };
    return settle(this.#bursar, this.#reserved.id, cost);
  }

  /** For a call that was never sent. */
  release(): Promise<void> {
    return abandon(this.#bursar, this.#reserved.id, true);
  }

  /** Releases the amount only if the error proves that nothing was billed. */
  fail(error: unknown): Promise<void> {
    return abandon(this.#bursar, this.#reserved.id, isCertainlyUnbilled(error));
  }
}

function spendingOf(call: ModelCall): Spending & { input_tokens: number } {
  const { model, maxOutputTokens, hostedTools = [], answers = 1 } = call;
  const most = maxOutputTokens ?? traitsOf(model).maxOutputTokens;
  const least = call.minOutputTokens ?? (maxOutputTokens === undefined ? MIN_OUTPUT_TOKENS : most);
  const hosted = {
    hosted_tools: [...new Set(hostedTools)],
    max_hosted_calls: call.maxHostedCalls ?? DEFAULT_HOSTED_CALLS,
  };
  return {
    run_id: call.runId,
    operation_id: call.operationId,
    model,
    input_tokens: boundTokens(call),
    unseen_input: call.hasUnseenInput || undefined,
    long_cache_writes: asksForLongCache(call.text) || undefined,
    max_output_tokens: most * answers,
    min_output_tokens: least < most ? least * answers : undefined,
    accept_caps: true,
    service_tier: call.serviceTier,
    ...(hostedTools.length > 0 && hosted),
  };
}

/** More input than the budget that refused can pay for, even if output costs ten times as much and tiers four. */
function unaffordableTokens({ remaining, requested }: Problem, asked: Spending & { input_tokens: number }): number {
  return (4 * (asked.input_tokens + 10 * (asked.max_output_tokens ?? 0)) * Number(remaining)) / Number(requested);
}

/** One round trip, unless the input's size in bytes is what does not fit: then its tokens are counted. */
export async function holdModelCall(bursar: Bursar, call: ModelCall): Promise<ModelHold> {
  const asked = spendingOf(call);
  const hold = async (spending: Spending): Promise<ModelHold> =>
    new ModelHold(bursar, spending, await reserve(bursar, spending), call.answers ?? 1);
  if (asked.input_tokens < WORTH_COUNTING_TOKENS || call.hasUnseenInput) return hold(asked);
  try {
    // An answer is not squeezed to make room for input that is not there.
    const { min_output_tokens: least, max_output_tokens: most = 0 } = asked;
    return await hold({ ...asked, min_output_tokens: least && Math.min(most, Math.max(least, ROOMY_OUTPUT_TOKENS)) });
  } catch (error) {
    const isTooBig = error instanceof BursarError && ['usd', 'tokens'].includes(error.problem.unit ?? '');
    if (!isTooBig) throw error;
    const counted = await countTokens(call, unaffordableTokens(error.problem, asked));
    return hold({ ...asked, input_tokens: Math.min(asked.input_tokens, counted) });
  }
}
