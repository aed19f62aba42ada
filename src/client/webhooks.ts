// Resumes work when Bursar's webhook says that it is ready, so that nobody polls.
import type { Action } from '../api/actions.ts';
import type { Bursar } from '../api/operations.ts';
import { type BackendTool, type ToolResult, completeAndTell } from './tools.ts';

const MAX_AGE_SECONDS = 300;
const MAX_BODY_BYTES = 65_536;

export interface Decision {
  tenant: string;
  /** The run that an adapter started or was given, by which to find a paused agent's state. */
  rootRunId: string;
  action: Action;
  /** Present when the action's tool is one of `tools`. */
  result?: ToolResult | undefined;
}

export interface DecisionHandlerOptions {
  /** With a platform key, a function of the tenant. */
  bursar: Bursar | ((tenant: string) => Bursar);
  /** What `putDestination` answered with. */
  secret: string;
  /** An approved call of one of these is claimed, run and reported. */
  tools?: BackendTool<never>[];
  /** Called at least once for each action. If it throws, Bursar delivers the webhook again. */
  onDecision?(decision: Decision): unknown;
}

interface Payload {
  type: string;
  data: { tenant: string; action_id: string; root_run_id: string };
}

const fromBase64 = (text: string): Uint8Array<ArrayBuffer> => Uint8Array.from(atob(text), (char) => char.charCodeAt(0));

/** Undefined past the limit, whatever length the sender declared. */
async function readBody({ body }: Request): Promise<string | undefined> {
  const [reader, decoder] = [body?.getReader(), new TextDecoder()];
  let [text, bytes] = ['', 0];
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    bytes += chunk.value.byteLength;
    if (bytes > MAX_BODY_BYTES) return undefined;
    text += decoder.decode(chunk.value, { stream: true });
  }
  return text;
}

/** As Standard Webhooks defines it. */
async function isSigned(secret: string, headers: Headers, body: string): Promise<boolean> {
  const [id, timestamp, signatures] = ['id', 'timestamp', 'signature'].map((name) => headers.get(`webhook-${name}`));
  if (!(Math.abs(Date.now() / 1000 - Number(timestamp)) <= MAX_AGE_SECONDS)) return false;
  const hmac = { name: 'HMAC', hash: 'SHA-256' };
  const key = await crypto.subtle.importKey('raw', fromBase64(secret.slice('whsec_'.length)), hmac, false, ['verify']);
  const signed = new TextEncoder().encode(`${id}.${timestamp}.${body}`);
  const given = signatures?.match(/(?<=v1,)[A-Za-z0-9+/]{43}=/g) ?? [];
  const verdicts = await Promise.all(given.map((one) => crypto.subtle.verify(hmac, key, fromBase64(one), signed)));
  return verdicts.includes(true);
}

/** A `fetch`-style handler for a webhook destination. It believes only ids, and asks Bursar for the rest. */
export function decisionHandler(options: DecisionHandlerOptions): (request: Request) => Promise<Response> {
  const { secret, tools = [] } = options;
  if (!/^whsec_[A-Za-z0-9+/]{20,}=*$/.test(secret)) {
    throw new TypeError('secret must be what putDestination answered with, which starts with "whsec_".');
  }
  return async (request) => {
    const body = await readBody(request);
    if (body === undefined) return new Response(null, { status: 413 });
    if (!(await isSigned(secret, request.headers, body))) return new Response('Bad signature.', { status: 401 });
    const { type, data } = JSON.parse(body) as Payload;
    if (type !== 'action.ready') return new Response(null, { status: 204 });

    const bursar = typeof options.bursar === 'function' ? options.bursar(data.tenant) : options.bursar;
    const found = await bursar.getAction({ action_id: data.action_id });
    const tool = tools.find(({ name }) => name === found.tool);
    const result = tool && (await completeAndTell(bursar, tool, { action: found }));
    const action = result?.action ?? found;
    if (action.state === 'executing') return new Response('An earlier delivery is still at work.', { status: 409 });
    // The cause can pass, like a freeze, so the approval is tried again until it lapses.
    if (result && action.state === 'approved') return new Response('It cannot run yet.', { status: 409 });
    await options.onDecision?.({ tenant: data.tenant, rootRunId: data.root_run_id, action, result });
    return new Response(null, { status: 204 });
  };
}
