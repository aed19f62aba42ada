// Sends a request to a provider, under the key that only Bursar holds.
import type { IncomingHttpHeaders } from 'node:http';
import type { Dispatcher } from 'undici';
import { Agent, EnvHttpProxyAgent } from '../../http/undici.ts';
import { isLoopback } from '../requests.ts';
import type { Provider } from './providers.ts';

/** The providers' own clients wait this long. */
export const PATIENCE_MS = 600_000;

const ANSWER_HEADERS =
  /^(content-type|cache-control|(x-)?request-id|retry-after(-ms)?|x-should-retry|(x|anthropic)-ratelimit-.+)$/;

export interface UpstreamSettings {
  /** OpenAI's has its `/v1`, and Anthropic's has none. The default is the provider's own. */
  url?: string | undefined;
  key: string;
  /** An undefined value takes a header away. */
  headers?: Record<string, string | undefined> | undefined;
}

export interface Answer {
  status: number;
  /** Those that the client may see. The rest name the operator's account. */
  headers: IncomingHttpHeaders;
  body: Dispatcher.ResponseData['body'];
}

export class Upstream {
  readonly #provider: Provider;
  readonly #settings: UpstreamSettings;
  readonly #url: URL;
  readonly #agent: Dispatcher;

  constructor(provider: Provider, settings: UpstreamSettings) {
    this.#provider = provider;
    this.#settings = settings;
    this.#url = new URL(settings.url ?? provider.defaultUrl);
    const patience = { headersTimeout: PATIENCE_MS, bodyTimeout: PATIENCE_MS };
    this.#agent = isLoopback(this.#url.hostname) ? new Agent(patience) : new EnvHttpProxyAgent(patience);
  }

  async send(target: string, given: IncomingHttpHeaders, body: string | undefined): Promise<Answer> {
    const { pathPrefix, headers: passedOn } = this.#provider;
    const headers = {
      ...Object.fromEntries(passedOn.map((name) => [name, given[name]])),
      ...this.#provider.authorize(this.#settings.key),
      ...this.#settings.headers,
      // Without this a server may compress, and the usage could not be read.
      'accept-encoding': 'identity',
      'content-type': body && 'application/json',
    };
    const path = this.#url.pathname.replace(/\/$/, '') + pathPrefix + target;
    const method = body === undefined ? 'GET' : 'POST';
    const answer = await this.#agent.request({ origin: this.#url.origin, path, method, headers, body });
    const shown = Object.entries(answer.headers).filter(([name]) => ANSWER_HEADERS.test(name));
    return { status: answer.statusCode, headers: Object.fromEntries(shown), body: answer.body };
  }

  /** Providers quote a request's key in some errors. */
  withoutKey(text: string): string {
    return text.replaceAll(this.#settings.key, '[key]');
  }

  close(): Promise<void> {
    return this.#agent.destroy();
  }
}
