// The `Bursar` interface over HTTP.
import { toJson } from '../api/json-limits.ts';
import type { Bursar, OperationName } from '../api/operations.ts';
import { BursarError, type Problem, problem } from '../api/problem.ts';
import { API_PREFIX, ROUTES, hasBody, implementBursar, pathParameters } from '../api/routes.ts';

export interface ClientOptions {
  /** The server's address, such as `http://127.0.0.1:8787`. */
  url: string | undefined;
  token?: string;
  /** For a platform key or the admin token: the tenant to act in. */
  tenant?: string;
  headers?: Record<string, string>;
  /** For a call with its retries. The default is 120 000, which leaves time for a tool that runs in Bursar. */
  timeoutMs?: number;
  /** How often a call that got no answer, a 429 or a 503 is sent again. The default is 2. */
  retries?: number;
}

const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 5000;

/** A repeat of these changes nothing, so they need no idempotency key, which would cost a row each. */
const SELF_REPEATING: OperationName[] = ['settle', 'release', 'markUnknown', 'reportOutcome', 'cancelRun', 'finishRun'];
/** These end the credential that they are sent with. */
const ONCE_ONLY: OperationName[] = ['signIn', 'signOut'];

type Reply = { answer: unknown } | { error: BursarError; retryAfterMs?: number };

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
  if (hasBody(route)) return { target: path, body: toJson(fields) };
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  const query = new URLSearchParams(given as [string, string][]).toString();
  return { target: query ? `${path}?${query}` : path };
}

async function exchange(url: string, target: string, init: RequestInit): Promise<Reply> {
  try {
    // A followed redirect turns a POST into a GET, whose 200 would read as a yes.
    const response = await fetch(url + API_PREFIX + target, { ...init, redirect: 'manual' });
    const body = await response.text();
    if (response.ok) return { answer: JSON.parse(body) };
    const isOurs = response.headers.get('content-type')?.startsWith('application/problem+json');
    const refused = isOurs
      ? (JSON.parse(body) as Problem)
      : problem('unavailable', `${url} answered ${response.status}.`);
    return { error: new BursarError(refused), retryAfterMs: Number(response.headers.get('retry-after')) * 1000 };
  } catch (cause) {
    const doubt = init.method === 'GET' ? '' : ' The call may or may not have taken effect.';
    const detail = `Bursar at ${url} gave no usable answer. Check that it is running there.${doubt}`;
    return { error: new BursarError(problem('unavailable', detail), { cause }) };
  }
}

export function createClient(options: ClientOptions): Bursar {
  const { token, tenant, timeoutMs = 120_000, retries = 2 } = options;
  if (!options.url || !/^https?:\/\/./.test(options.url))
    throw new TypeError('url must be an address such as http://127.0.0.1:8787.');
  const url = options.url.replace(/\/$/, '');
  const common = {
    ...options.headers,
    ...(tenant && { 'bursar-tenant': tenant }),
    ...(token && { authorization: `Bearer ${token}` }),
  };

  return implementBursar(async (name, request: { idempotency_key?: string }) => {
    const { method } = ROUTES[name];
    // A repeated PUT or DELETE could undo what someone else changed in between.
    const mayRepeat = (method === 'GET' || method === 'POST') && !ONCE_ONLY.includes(name);
    const needsKey = mayRepeat && method === 'POST' && !SELF_REPEATING.includes(name);
    const keyed = needsKey ? { ...request, idempotency_key: request.idempotency_key ?? crypto.randomUUID() } : request;
    const { target, body } = encode(name, keyed);
    const headers = body ? { ...common, 'content-type': 'application/json' } : common;
    const deadlineMs = Date.now() + timeoutMs;
    const signal = AbortSignal.timeout(timeoutMs);

    for (let retry = 0; ; retry += 1) {
      const reply = await exchange(url, target, { method, headers, body, signal });
      if ('answer' in reply) return reply.answer;
      const isPassing = reply.error.code === 'unavailable' || reply.error.code === 'rate_limited';
      const backoffMs = Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 4 ** retry) * (0.5 + Math.random() / 2);
      const waitMs = reply.retryAfterMs || backoffMs;
      const hasTime = waitMs <= MAX_BACKOFF_MS && Date.now() + waitMs < deadlineMs;
      if (!(mayRepeat && isPassing && retry < retries && hasTime)) throw reply.error;
      await new Promise((resolve) => setTimeout(resolve, waitMs));
    }
  });
}
