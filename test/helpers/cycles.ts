import fs from 'node:fs';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect } from 'vitest';
import { parse } from 'yaml';

// The protocol's OpenAPI file is not part of this project. Point CYCLES_SPEC at it to check every answer against it.
const spec = process.env.CYCLES_SPEC && parse(fs.readFileSync(process.env.CYCLES_SPEC, 'utf8'));
const ajv = new Ajv2020({ strict: false, validateFormats: false });

function checkAgainstSpec(method, path, status, body) {
  const template = `/v1${path.split('?')[0].replace(/^(\/reservations)\/[^/]+/, '$1/{reservation_id}')}`;
  const declared = spec.paths[template]?.[method.toLowerCase()].responses ?? { 404: {} };
  expect(Object.keys(declared)).toContain(String(status));
  const schema = declared[status].content?.['application/json'].schema ?? {
    $ref: '#/components/schemas/ErrorResponse',
  };
  ajv.validate({ ...schema, components: spec.components }, body);
  expect(ajv.errors).toBeNull();
}

/** Calls the Cycles door. A body makes it a POST. */
export const cyclesClient = (url, token) => async (path, body, headers) => {
  const method = body === undefined ? 'GET' : 'POST';
  const response = await fetch(`${url}/v1${path}`, {
    method,
    headers: {
      'x-cycles-api-key': token,
      ...(body !== undefined && { 'content-type': 'application/json' }),
      ...headers,
    },
    body: typeof body === 'string' ? body : JSON.stringify(body),
  });
  const text = await response.text();
  const answer = { status: response.status, body: JSON.parse(text), headers: response.headers, text };
  expect(answer.headers.get('x-cycles-trace-id')).toMatch(/^[\da-f]{32}$/);
  if (spec) checkAgainstSpec(method, path, answer.status, answer.body);
  return answer;
};
