// Turns request bodies into values, and bounds the memory that large ones take.
import type { IncomingMessage } from 'node:http';
import type { FastifyInstance, FastifyRequest, RouteShorthandOptions } from 'fastify';
import secureJson from 'secure-json-parse';
import { MAX_BODY_BYTES, MIB, checkShape } from '../api/json-limits.ts';
import { BursarError, problem } from '../api/problem.ts';
import { type Refusable, isRefusal } from '../core/refusal.ts';
import { FairShare, type Release } from '../store/fair-share.ts';
import { asOutage } from '../store/writer.ts';
import { parseYaml } from './yaml-body.ts';

/** The most that is read for a caller who is not yet known, or without room being made for it. */
export const SMALL_BODY_BYTES = 16 * 1024;

const utf8 = new TextDecoder('utf-8', { fatal: true });

type Parse = (body: Buffer) => unknown;

const parser =
  (format: string, parse: (text: string) => unknown): Parse =>
  (body) => {
    try {
      return body.length === 0 ? undefined : parse(utf8.decode(body));
    } catch (error) {
      if (error instanceof BursarError) throw error;
      const [cause = ''] = (error as Error).message.split('\n');
      const detail = `The body is not valid ${format} in UTF-8. ${cause.slice(0, 500)}`;
      throw new BursarError(problem('invalid_request', detail));
    }
  };

export const parseJson = parser('JSON', (text) => {
  checkShape(text);
  return secureJson.parse(text);
});

/** Room for the large bodies that are being read or worked on. The rest wait unread, in their sockets. */
export class BodyRoom {
  readonly #share: FairShare;
  readonly #maxBodyBytes: number;

  constructor(maxBodyBytes: number, bytesPerTenant: number) {
    this.#maxBodyBytes = maxBodyBytes;
    const limits = { total: 2 * bytesPerTenant, perTenant: bytesPerTenant, waitingPerTenant: 500 };
    this.#share = new FairShare({ what: 'large requests', ...limits });
  }

  /** A body of unknown length counts as the largest until it has been read. One that is too large is never read. */
  bytesFor({ headers }: IncomingMessage): number {
    const bytes = headers['transfer-encoding'] ? this.#maxBodyBytes : Number(headers['content-length'] ?? 0);
    return bytes > SMALL_BODY_BYTES && bytes <= this.#maxBodyBytes ? bytes : 0;
  }

  async take(request: IncomingMessage, owner: string): Promise<Release> {
    const bytes = this.bytesFor(request);
    const release = bytes === 0 ? () => {} : await this.#share.take(owner, bytes).catch(asOutage);
    if (isRefusal(release)) throw new BursarError(release.problem);
    if (!request.destroyed) return release;
    release();
    throw new BursarError(problem('invalid_request', 'The connection closed before the body was read.'));
  }
}

/** Says whose room a request's body takes, or refuses its caller. */
type OwnerOf = (request: FastifyRequest) => Promise<Refusable<string>> | string;

/** The options of a route that takes more than a small body. */
export type LargeBodies = (ownerOf: OwnerOf) => RouteShorthandOptions;

export function acceptBodies(app: FastifyInstance): LargeBodies {
  const room = new BodyRoom(MAX_BODY_BYTES, 32 * MIB);
  const releases = new WeakMap<FastifyRequest, Release>();
  const accept = (types: string[], parse: Parse): unknown =>
    app.addContentTypeParser(types, { parseAs: 'buffer' }, async (request: FastifyRequest, body: Buffer) => {
      releases.get(request)?.(body.length > SMALL_BODY_BYTES ? body.length : 0);
      return parse(body);
    });
  app.removeAllContentTypeParsers();
  accept(['application/json'], parseJson);
  accept(['application/yaml', 'text/yaml'], parser('YAML', parseYaml));

  async function makeRoom(request: FastifyRequest, ownerOf: OwnerOf): Promise<void> {
    const owner = await ownerOf(request);
    if (isRefusal(owner)) throw new BursarError(owner.problem);
    releases.set(request, await room.take(request.raw, owner));
  }
  return (ownerOf) => ({
    bodyLimit: MAX_BODY_BYTES,
    preParsing(request, _reply, _payload, done) {
      const isYaml = request.headers['content-type']?.toLowerCase().includes('yaml');
      if (room.bytesFor(request.raw) === 0 && !isYaml) done();
      else makeRoom(request, ownerOf).then(() => done(), done);
    },
    // Not when the connection closes: the call of a client that has left is still held until it is answered.
    onSend(request, _reply, _payload, done) {
      releases.get(request)?.();
      done();
    },
  });
}
