// Reads a request's JSON, within limits that keep the work on it small.
import type { IncomingMessage } from 'node:http';
import getRawBody from 'raw-body';
import { MIB, tooManyBytes } from '../../api/json-limits.ts';
import { BursarError, problem } from '../../api/problem.ts';
import { BodyRoom } from '../../runtime/body-room.ts';
import { parseJson } from '../bodies.ts';

/** Above both providers' own limits. */
const MAX_BODY_BYTES = 64 * MIB;

/** A body is kept until its answer ends, so this is more than the API has. */
export const newBodyRoom = (): BodyRoom => new BodyRoom(MAX_BODY_BYTES, 256 * MIB);

async function readBytes(request: IncomingMessage): Promise<Buffer> {
  try {
    return await getRawBody(request, { limit: MAX_BODY_BYTES, length: request.headers['content-length'] });
  } catch (error) {
    const { statusCode, message } = error as { statusCode?: number; message: string };
    if (statusCode !== 413) throw new BursarError(problem('invalid_request', message));
    // Or the client may never read the refusal.
    request.resume();
    throw tooManyBytes(MAX_BODY_BYTES);
  }
}

/** Holds room for the body until `work` is done with it. */
export async function withBody(
  room: BodyRoom,
  request: IncomingMessage,
  tenantId: string,
  work: (body: unknown) => Promise<void>,
): Promise<void> {
  const release = await room.take(request, tenantId);
  const parse = (bytes: Buffer): unknown => {
    release(bytes.length);
    return parseJson(bytes);
  };
  await readBytes(request).then(parse).then(work).finally(release);
}
