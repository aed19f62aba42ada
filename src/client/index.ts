// The `Bursar` interface over HTTP. It needs only `fetch`.
import type { Bursar, OperationName } from '../api/operations.ts';
import { BursarError, type Problem, problem } from '../api/problem.ts';
import { API_PREFIX, ROUTES, hasBody, implementBursar, pathParameters } from '../api/routes.ts';

export { BursarError };
export { type EventFilter, type ExportChunk, type ExportFormat, exportEvents } from './export.ts';
export type * from '../api/types.ts';

export interface ClientOptions {
  /** The server's address, such as `http://127.0.0.1:8787`. */
  url: string;
  token?: string;
  /** For a platform key or the admin token: the tenant to act in. */
  tenant?: string;
  headers?: Record<string, string>;
  /** The default is 120 000, which leaves time for a tool that runs in Bursar. */
  timeoutMs?: number;
}

function encode(name: OperationName, request: object): { target: string; body?: string } {
  const route = ROUTES[name];
  const fields: Record<string, unknown> = { ...request };
  let path = route.path;
  for (const parameter of pathParameters(route)) {
    const value = fields[parameter];
    // URLs resolve dot segments, which would reach another route.
    if (typeof value !== 'string' || /^\.{0,2}$/.test(value)) {
      const errors = [{ field: parameter, message: 'must be an id' }];
      throw new BursarError(problem('invalid_request', `${parameter}: must be an id`, { errors }));
    }
    path = path.replace(`:${parameter}`, encodeURIComponent(value));
    delete fields[parameter];
  }
  if (hasBody(route)) return { target: path, body: JSON.stringify(fields) };
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  const query = new URLSearchParams(given as [string, string][]).toString();
  return { target: query ? `${path}?${query}` : path };
}

export function createClient({ url, token, tenant, headers, timeoutMs = 120_000 }: ClientOptions): Bursar {
  const base = url.replace(/\/$/, '') + API_PREFIX;
  const common = {
    ...headers,
    ...(tenant && { 'bursar-tenant': tenant }),
    ...(token && { authorization: `Bearer ${token}` }),
  };

  return implementBursar(async (name, request) => {
    const { target, body } = encode(name, request);
    let response: Response;
    let answer: unknown;
    try {
      response = await fetch(base + target, {
        method: ROUTES[name].method,
        headers: body ? { ...common, 'content-type': 'application/json' } : common,
        body,
        signal: AbortSignal.timeout(timeoutMs),
      });
      answer = await response.json();
    } catch (cause) {
      const detail = `Bursar at ${url} gave no usable answer. Repeat the call with the same idempotency key.`;
      throw new BursarError(problem('unavailable', detail), { cause });
    }
    if (response.ok) return answer;
    const isOurs = response.headers.get('content-type')?.startsWith('application/problem+json');
    throw new BursarError(isOurs ? (answer as Problem) : problem('unavailable', `${url} answered ${response.status}.`));
  });
}
