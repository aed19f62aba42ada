// Reserves before each model call and settles after it.
import { type Model, type ModelRequest, type ModelResponse, UserError } from '@openai/agents';
import { type Caps, capsAllow } from '../../api/caps.ts';
import { type Bursar, BursarError, type Usage } from '../../client/index.ts';
import { isCertainlyUnbilled } from '../../metering/model-call.ts';
import { readOpenAiUsage } from '../../metering/openai.ts';
import { boundInputTokens } from './bound-request.ts';
import { tidyCalls } from './tidy-calls.ts';

export interface ModelGuard {
  bursar: Bursar;
  runId: string;
  modelName: string;
  maxOutputTokens: number;
}

function usageOf({ rawUsage, usage, providerData }: ModelResponse): Usage | undefined {
  const serviceTier = (providerData?.service_tier as string | null | undefined) ?? undefined;
  const raw = rawUsage && readOpenAiUsage(rawUsage, serviceTier);
  // The SDK turns missing usage into zeros, so only the provider's own zeros are believed.
  if (raw || usage.inputTokens + usage.outputTokens === 0) return raw;
  const normalised = {
    input_tokens: usage.inputTokens,
    output_tokens: usage.outputTokens,
    input_tokens_details: usage.inputTokensDetails[0],
    output_tokens_details: usage.outputTokensDetails[0],
  };
  return readOpenAiUsage(normalised, serviceTier);
}

/** Offers only the tools that may still be used, and none on the last step, so that the agent answers. */
function withinCaps(request: ModelRequest, maxTokens: number, caps: Caps | undefined): ModelRequest {
  const modelSettings = { ...request.modelSettings, maxTokens, preserveRawUsage: true };
  if (!caps) return { ...request, modelSettings };
  const tools = caps.max_steps_remaining === 0 ? [] : request.tools.filter(({ name }) => capsAllow(caps, name));
  modelSettings.maxTokens = Math.min(maxTokens, caps.max_output_tokens ?? Infinity);
  if (tools.length < request.tools.length) modelSettings.toolChoice = undefined;
  return { ...request, tools, modelSettings };
}

export class GuardedModel implements Model {
  readonly #model: Model;
  readonly #guard: ModelGuard;
  readonly #onResponse: (response: ModelResponse) => Promise<void>;
  /** Kept until a call succeeds, so that the runner's retries count against one allowance. */
  #operationId = crypto.randomUUID();

  constructor(model: Model, guard: ModelGuard, onResponse: (response: ModelResponse) => Promise<void>) {
    this.#model = model;
    this.#guard = guard;
    this.#onResponse = onResponse;
  }

  async getResponse(request: ModelRequest): Promise<ModelResponse> {
    const { bursar, runId, modelName, maxOutputTokens } = this.#guard;
    const maxTokens = request.modelSettings.maxTokens ?? maxOutputTokens;
    const { id: reservation_id, caps } = await bursar.reserve({
      run_id: runId,
      idempotency_key: crypto.randomUUID(),
      operation_id: this.#operationId,
      model: modelName,
      input_tokens: boundInputTokens(request),
      max_output_tokens: maxTokens,
      accept_caps: true,
      service_tier: request.modelSettings.providerData?.service_tier as string | undefined,
    });
    const capped = {
      ...withinCaps(request, maxTokens, caps),
      // Turns off the OpenAI client's own retries, which no reservation would cover.
      _internal: { ...(request as { _internal?: object })._internal, runnerManagedRetry: true },
    };

    let response: ModelResponse;
    try {
      response = await this.#model.getResponse(capped);
    } catch (error) {
      await (isCertainlyUnbilled(error) ? bursar.release({ reservation_id }) : bursar.markUnknown({ reservation_id }));
      throw error;
    }
    this.#operationId = crypto.randomUUID();
    await this.#settle(reservation_id, response);
    await this.#onResponse(response);
    return tidyCalls(request, response);
  }

  async #settle(reservation_id: string, response: ModelResponse): Promise<void> {
    const { bursar } = this.#guard;
    const usage = usageOf(response);
    try {
      if (usage) await bursar.settle({ reservation_id, usage, provider_request_id: response.requestId || undefined });
      else await bursar.markUnknown({ reservation_id });
    } catch (error) {
      const cannotBePriced = error instanceof BursarError && ['not_priced', 'invalid_request'].includes(error.code);
      if (!cannotBePriced) throw error;
      await bursar.markUnknown({ reservation_id });
    }
  }

  getStreamedResponse(): never {
    throw new UserError('Bursar does not guard streamed runs.');
  }

  getRetryAdvice: Model['getRetryAdvice'] = (advice) =>
    advice.error instanceof BursarError ? { suggested: false } : this.#model.getRetryAdvice?.(advice);
}
