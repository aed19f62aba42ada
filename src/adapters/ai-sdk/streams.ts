// Follows a model's stream to its usage, and ends one with an error that no reader can miss.
import { BursarError } from '../../client/index.ts';
import type { StreamPart } from './sdk.ts';

export type Finish = Extract<StreamPart, { type: 'finish' }>;

/**
 * An `error` part reaches `onError` and UI streams, but `textStream` skips it, so the text says so too. To break the
 * stream instead would reject `pipeTextStreamToResponse`, which few servers await, and so end their process.
 */
function stop(controller: ReadableStreamDefaultController<StreamPart>, error: unknown, finish?: Finish): void {
  const id = 'bursar-stopped';
  // End users read this, so it has no amounts.
  const delta = `\n\n[Stopped: ${error instanceof BursarError ? error.code : 'error'}]`;
  controller.enqueue({ type: 'text-start', id });
  controller.enqueue({ type: 'text-delta', id, delta });
  controller.enqueue({ type: 'text-end', id });
  controller.enqueue({ type: 'error', error });
  if (finish) controller.enqueue({ ...finish, finishReason: { unified: 'error', raw: undefined } });
  controller.close();
}

export const refusedStream = (error: unknown): ReadableStream<StreamPart> =>
  new ReadableStream({ start: (controller) => stop(controller, error) });

export interface StreamMeter {
  /** Called once, without `finish` if the stream stopped short. A rejection ends the stream. */
  end(finish: Finish | undefined, toolCalls: StreamPart[]): Promise<void>;
  onBroken(error: unknown): Promise<void>;
  pass(part: StreamPart): StreamPart;
}

async function readToEnd(reader: ReadableStreamDefaultReader<StreamPart>, meter: StreamMeter): Promise<void> {
  const toolCalls: StreamPart[] = [];
  const next = async (): Promise<StreamPart | undefined> => (await reader.read().catch(() => undefined))?.value;
  let part = await next();
  for (; part && part.type !== 'finish'; part = await next()) if (part.type === 'tool-call') toolCalls.push(part);
  await meter.end(part, toolCalls);
}

/** The meter reads ahead on a branch of its own, so usage is settled even if the application stops reading. */
export function meteredStream(source: ReadableStream<StreamPart>, meter: StreamMeter): ReadableStream<StreamPart> {
  const branches = source.tee();
  const [ahead, reader] = [branches[0].getReader(), branches[1].getReader()];
  const failure = readToEnd(ahead, meter).catch((error: unknown) => ({ error }));
  const pull = async (controller: ReadableStreamDefaultController<StreamPart>): Promise<void> => {
    const { value: part } = await reader.read().catch(async (error: unknown) => {
      await failure;
      await meter.onBroken(error);
      throw error;
    });
    const failed = !part || part.type === 'finish' ? await failure : undefined;
    if (failed) stop(controller, failed.error, part as Finish | undefined);
    else if (part) controller.enqueue(meter.pass(part));
    else controller.close();
  };
  const cancel = async (reason: unknown): Promise<void> => {
    await Promise.allSettled([ahead.cancel(reason), reader.cancel(reason), failure]);
  };
  return new ReadableStream({ pull, cancel }, { highWaterMark: 0 });
}
