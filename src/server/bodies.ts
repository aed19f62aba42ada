// Turns request bodies into values.
import type { FastifyInstance } from 'fastify';
import secureJson from 'secure-json-parse';
import { parse as parseYaml } from 'yaml';

const utf8 = new TextDecoder('utf-8', { fatal: true });

type Parse = (body: Buffer) => unknown;

const parser =
  (format: string, parse: (text: string) => unknown): Parse =>
  (body) => {
    try {
      return body.length === 0 ? undefined : parse(utf8.decode(body));
    } catch (error) {
      const [cause] = (error as Error).message.split('\n');
      throw Object.assign(new Error(`The body is not valid ${format} in UTF-8. ${cause}`), { statusCode: 400 });
    }
  };

export const parseJson = parser('JSON', (text) => secureJson.parse(text));

export function acceptBodies(app: FastifyInstance): void {
  const accept = (types: string[], parse: Parse): unknown =>
    app.addContentTypeParser(types, { parseAs: 'buffer' }, async (_request: unknown, body: Buffer) => parse(body));
  app.removeAllContentTypeParsers();
  accept(['application/json'], parseJson);
  accept(
    ['application/yaml', 'text/yaml'],
    parser('YAML', (text) => parseYaml(text, { logLevel: 'error', merge: true })),
  );
}
