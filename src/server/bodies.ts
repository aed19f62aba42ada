// Turns request bodies into values. A large one is read only for a known caller, once there is room for it.
import type { FastifyInstance, FastifyRequest, RouteShorthandOptions } from 'fastify';
import secureJson from 'secure-json-parse';
import { MAX_BODY_BYTES, MIB, checkShape } from '../api/json-limits.ts';
import { BursarError, problem } from '../api/problem.ts';
import { type Refusable, isRefusal } from '../core/refusal.ts';
import { BodyRoom, type Release, SMALL_BODY_BYTES } from '../runtime/body-room.ts';
import { parseYaml } from './yaml-body.ts';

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
