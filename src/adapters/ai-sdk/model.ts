// Reserves before each attempt at a model call, and settles after it.
import type { Usage } from '../../client/index.ts';
import { type ModelHold, holdModelCall } from '../../metering/model-call.ts';
import type { GuardOptions } from '../options.ts';
import { withRunId } from './history.ts';
import { boundRequest, withinHold } from './request.ts';
import type { Generated, Model, Params, Streamed } from './sdk.ts';
import { meteredStream, refusedStream } from './streams.ts';
import { type Content, usageOf } from './usage.ts';

export type RunOptions = GuardOptions & { runId: string };

export interface ModelWatcher {
  /** Throws if the agent must stop. */
  check(): void;
  onFailure(error: unknown, attempts: number): Promise<void>;
}

interface Operation {
  id: string;
  attempts: number;
}

interface Attempt {
  hold: ModelHold;
  params: Params;
  /** Tells of an error, and expects the same request again. */
  failed(error: unknown): Promise<void>;
}

/** Marks a request that has a hold, so that a model which is wrapped twice is not paid for twice. */
const HELD = Symbol('held');

export class ModelGuard {
  readonly #options: RunOptions;
  readonly #watcher: ModelWatcher | undefined;
  /** By request. The SDK does not say that a call is a retry, but it sends the same request again. */
  readonly #failed = new Map<string, Operation>();

  constructor(options: RunOptions, watcher?: ModelWatcher) {
    this.#options = options;
    this.#watcher = watcher;
  }

  async #begin(model: Model, params: Params): Promise<Attempt> {
    try {
      this.#watcher?.check();
      params.abortSignal?.throwIfAborted();
      const call = boundRequest(model, params, this.#options);
      const key = (): string => JSON.stringify([call.model, call.text]);
      const earlier = this.#failed.size > 0 ? this.#failed.get(key()) : undefined;
      if (earlier) this.#failed.delete(key());
      const { bursar, runId } = this.#options;
      const hold = await holdModelCall(bursar, { ...call, runId, operationId: earlier?.id });
      const operation = { id: hold.operationId, attempts: (earlier?.attempts ?? 0) + 1 };
      const failed = async (error: unknown): Promise<void> => {
        this.#failed.set(key(), operation);
        await this.#watcher?.onFailure(error, operation.attempts);
      };
      return { hold, failed, params: Object.assign(withinHold(hold, model, params), { [HELD]: true }) };
    } catch (error) {
      await this.#watcher?.onFailure(error, Infinity);
      throw error;
    }
  }

  async #send<Result>(attempt: Attempt, send: (params: Params) => PromiseLike<Result>): Promise<Result> {
    try {
      return await send(attempt.params);
    } catch (error) {
      await attempt.hold.fail(error);
      await attempt.failed(error);
      throw error;
    }
  }

  async #settle({ hold }: Attempt, usage: Usage | undefined, headers: Record<string, string> = {}): Promise<void> {
    try {
      await hold.settle(usage, headers['x-request-id'] ?? headers['request-id']);
      const cutShort = hold.cutShort(usage);
      if (cutShort) throw cutShort;
    } catch (error) {
      await this.#watcher?.onFailure(error, Infinity);
      throw error;
    }
  }

  #mark<Part extends Content>(part: Part): Part {
    const { modelsOnly, runId } = this.#options;
    return part.type === 'tool-call' && !modelsOnly ? withRunId(part, runId) : part;
  }

  async generate(model: Model, params: Params): Promise<Generated> {
    if (HELD in params) return model.doGenerate(params);
    const attempt = await this.#begin(model, params);
    const result = await this.#send(attempt, (capped) => model.doGenerate(capped));
    await this.#settle(attempt, usageOf(result, result.content, params), result.response?.headers);
    return { ...result, content: result.content.map((part) => this.#mark(part)) };
  }

  async stream(model: Model, params: Params): Promise<Streamed> {
    if (HELD in params) return model.doStream(params);
    let attempt: Attempt;
    try {
      attempt = await this.#begin(model, params);
    } catch (error) {
      if (params.abortSignal?.aborted) throw error;
      return { stream: refusedStream(error) };
    }
    const result = await this.#send(attempt, (capped) => model.doStream(capped));
    const stream = meteredStream(result.stream, {
      end: (finish, toolCalls) =>
        this.#settle(attempt, finish && usageOf(finish, toolCalls, params), result.response?.headers),
      onBroken: (error) => attempt.failed(error),
      pass: (part) => this.#mark(part),
    });
    return { ...result, stream };
  }

  /** A model of the same specification version, so that it suits either version of the SDK. */
  wrap(model: Model): Model {
    return {
      specificationVersion: model.specificationVersion,
      provider: model.provider,
      modelId: model.modelId,
      supportedUrls: model.supportedUrls,
      doGenerate: (params) => this.generate(model, params),
      doStream: (params) => this.stream(model, params),
    };
  }
}
