// The model gateway: a provider's own API, with a run token for its key and a reservation before every call.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { BursarError, type Problem, problem } from '../../api/problem.ts';
import { isRefusal } from '../../core/refusal.ts';
import type { MeteredRequest } from '../../metering/formats/format.ts';
import { MIN_OUTPUT_TOKENS, type ModelHold, holdModelCall } from '../../metering/model-call.ts';
import type { GatewayAccess } from '../../runtime/gateway-access.ts';
import { within } from '../../runtime/patience.ts';
import type { Internals } from '../internals.ts';
import { isWorthRepeating } from '../replies.ts';
import { INTERNAL } from '../replies.ts';
import { bearerOf, headerOf, requestTrace } from '../requests.ts';
import { newBodyRoom, withBody } from './body.ts';
import { PROVIDERS, type Provider, type ProviderName } from './providers.ts';
import { type Meter, relay } from './relay.ts';
import { type Answer, Upstream, type UpstreamSettings } from './upstream.ts';

const SETTLING_GRACE_MS = 25_000;
const ROUTE = /^\/gateway\/(openai|anthropic)\/v1(\/[^?]*)(\?.*)?$/;

export type Upstreams = Partial<Record<ProviderName, UpstreamSettings | undefined>>;

export interface Gateway {
  handle(request: IncomingMessage, response: ServerResponse): void;
  /** Gives the calls in flight 25 seconds to be settled. The rest stay reserved as unknown. */
  close(): Promise<void>;
}

/** Hears of each call that Bursar refused, and of each answer that a budget cut short. */
type OnRefusal = (refused: Problem) => void;

interface Exchange {
  request: IncomingMessage;
  response: ServerResponse;
  upstream: Upstream;
  /** The path after `/v1`, with its query. */
  target: string;
  onRefusal: OnRefusal | undefined;
}

const failure = (...facts: Parameters<typeof problem>): BursarError => new BursarError(problem(...facts));

/** The providers' clients repeat a 409, and no denial is worth repeating. */
function sendRefusal(response: ServerResponse, provider: Provider, refused: Problem): void {
  const status = refused.status === 409 ? 403 : refused.status;
  response.writeHead(status, {
    'content-type': 'application/json',
    ...(isWorthRepeating(status) && { 'retry-after': '1' }),
  });
  response.end(JSON.stringify(provider.errorBody({ ...refused, status })));
}

/** Undefined when the provider answered with an error, which has then been passed on. */
async function ask(
  { request, response, upstream, target }: Exchange,
  body: unknown,
  hold?: ModelHold,
): Promise<Answer | undefined> {
  const answer = await upstream.send(target, request.headers, JSON.stringify(body)).catch(async (error: unknown) => {
    await hold?.fail(error);
    throw failure('unavailable', `The provider gave no answer (${(error as { code?: string }).code ?? 'no cause'}).`);
  });
  const { status, headers } = answer;
  if (status < 300) return answer;
  const [text] = await Promise.all([answer.body.text().catch(() => ''), hold?.fail({ status })]);
  // Its own words would quote part of the key, and send the caller looking at the run token.
  if (status === 401) throw failure('forbidden', 'The provider does not accept the key that Bursar holds for it.');
  if (status < 400)
    throw failure('unavailable', `The provider's URL redirects (${status}). Give Bursar the final one.`);
  response.writeHead(status, headers).end(upstream.withoutKey(text));
  return undefined;
}

async function passThrough(exchange: Exchange, body: unknown): Promise<void> {
  const { request, response } = exchange;
  const answer = await ask(exchange, request.method === 'POST' ? (body ?? {}) : undefined);
  if (answer) await relay(answer, response);
}

async function meter(exchange: Exchange, { bursar, runId }: GatewayAccess, metered: MeteredRequest): Promise<void> {
  const { response } = exchange;
  const hold = await holdModelCall(bursar, { minOutputTokens: MIN_OUTPUT_TOKENS, ...metered.call, runId });
  if (response.destroyed) return hold.release();
  response
    .setHeader('bursar-reservation', hold.operationId)
    .setHeader('bursar-max-output-tokens', hold.maxOutputTokens);
  const answer = await ask(exchange, metered.within(hold), hold);
  if (!answer) return;
  const settle: Meter['settle'] = async (usage) => {
    await hold.settle(usage, (answer.headers['x-request-id'] ?? answer.headers['request-id']) as string | undefined);
    const cutShort = hold.cutShort(usage);
    if (cutShort) exchange.onRefusal?.(cutShort.problem);
  };
  await relay(answer, response, { metered, settle });
}

export function createGateway({ dispatcher, log }: Internals, settings: Upstreams, onRefusal?: OnRefusal): Gateway {
  const upstreams = new Map(
    Object.entries(settings).map(([name, given]) => [
      name,
      given && new Upstream(PROVIDERS[name as ProviderName], given),
    ]),
  );
  const room = newBodyRoom();
  const inFlight = new Set<Promise<void>>();

  async function serve(
    request: IncomingMessage,
    response: ServerResponse,
    [, name, path, query = '']: string[],
  ): Promise<void> {
    if (!path) throw failure('not_found', 'The gateway is at /gateway/openai/v1 and /gateway/anthropic/v1.');
    // Anthropic's client may also send a bearer token that it found in the environment.
    const token = headerOf(request, 'x-api-key') ?? bearerOf(request);
    const access = await dispatcher.gateways.open(token, requestTrace(request));
    if (isRefusal(access)) throw new BursarError(access.problem);

    const provider: Provider = PROVIDERS[name as ProviderName];
    const route = `${request.method} ${path}`;
    const [format, upstream] = [provider.metered.get(route), upstreams.get(name as string)];
    if (!format && !provider.free.test(route))
      throw failure('not_found', `Bursar cannot meter ${route}, so it was not sent.`);
    if (!upstream) throw failure('not_found', `Bursar holds no key for ${name}. Set ${provider.keyVariable}.`);
    const exchange = { request, response, upstream, target: path + query, onRefusal };
    if (!format) await access.checkOpen();
    return withBody(room, request, access.tenantId, (body) =>
      format ? meter(exchange, access, format(body)) : passThrough(exchange, body),
    );
  }

  return {
    handle(request, response) {
      const route = ROUTE.exec(request.url ?? '') ?? [];
      const serving = serve(request, response, route)
        .catch((error: unknown) => {
          if (!(error instanceof BursarError)) log.error({ err: error }, 'a gateway call failed');
          const refused = error instanceof BursarError ? error.problem : INTERNAL;
          onRefusal?.(refused);
          if (response.headersSent) response.destroy();
          else sendRefusal(response, PROVIDERS[(route[1] as ProviderName | undefined) ?? 'openai'], refused);
        })
        .finally(() => inFlight.delete(serving));
      inFlight.add(serving);
    },
    async close() {
      await within(SETTLING_GRACE_MS, Promise.all(inFlight));
      for (const upstream of upstreams.values()) await upstream?.close();
      await Promise.all(inFlight);
    },
  };
}
