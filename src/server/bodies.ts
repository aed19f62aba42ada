// Turns request bodies into values.
import type { FastifyInstance } from 'fastify';
import secureJson from 'secure-json-parse';
import { parse as parseYaml } from 'yaml';

const utf8 = new TextDecoder('utf-8', { fatal: true });

function parser(format: string, parse: (text: string) => unknown) {
  return (_request: unknown, body: Buffer, done: (error: Error | null, value?: unknown) => void): void => {
    let value: unknown;
    try {
      value = body.length === 0 ? undefined : parse(utf8.decode(body));
    } catch (error) {
      const [cause] = (error as Error).message.split('\n');
      return done(Object.assign(new Error(`The body is not valid ${format} in UTF-8. ${cause}`), { statusCode: 400 }));
    }
    done(null, value);
  };
}

export function acceptBodies(app: FastifyInstance): void {
  app.removeAllContentTypeParsers();
  const json = parser('JSON', (text) => secureJson.parse(text));
  const yaml = parser('YAML', (text) => parseYaml(text, { logLevel: 'error', merge: true }));
  app.addContentTypeParser('application/json', { parseAs: 'buffer' }, json);
  app.addContentTypeParser(['application/yaml', 'text/yaml'], { parseAs: 'buffer' }, yaml);
}
