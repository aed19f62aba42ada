// The providers that the gateway speaks for: their routes, their credentials and the shape of their errors.
import type { Problem } from '../../api/problem.ts';
import { chat } from '../../metering/formats/chat.ts';
import { embeddings } from '../../metering/formats/embeddings.ts';
import type { Format } from '../../metering/formats/format.ts';
import { messages } from '../../metering/formats/messages.ts';
import { responses } from '../../metering/formats/responses.ts';

export interface Provider {
  defaultUrl: string;
  /** What the gateway's paths have before them upstream. */
  pathPrefix: string;
  keyVariable: string;
  authorize(key: string): Record<string, string>;
  /** The client's headers that are passed on. */
  headers: string[];
  metered: Map<string, Format>;
  /** Methods and paths that cost nothing. */
  free: RegExp;
  errorBody(refused: Problem): object;
}

const MODELS = String.raw`GET /models(/\w[\w.:@-]*)?`;

const ANTHROPIC_ERRORS: Record<number, string> = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  402: 'billing_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
};

export const PROVIDERS = {
  openai: {
    defaultUrl: 'https://api.openai.com/v1',
    pathPrefix: '',
    keyVariable: 'BURSAR_OPENAI_KEY',
    authorize: (key) => ({ authorization: `Bearer ${key}` }),
    headers: ['user-agent', 'openai-beta', 'traceparent', 'tracestate'],
    metered: new Map([
      ['POST /chat/completions', chat],
      ['POST /responses', responses],
      ['POST /embeddings', embeddings],
    ]),
    free: new RegExp(`^(${MODELS}|POST /responses/input_tokens)$`),
    errorBody: (refused) => ({
      error: {
        message: refused.detail,
        type:
          refused.status === 402
            ? 'insufficient_quota'
            : refused.status < 500
              ? 'invalid_request_error'
              : 'server_error',
        param: refused.errors?.[0]?.field ?? null,
        code: refused.code,
        bursar: refused,
      },
    }),
  },
  anthropic: {
    defaultUrl: 'https://api.anthropic.com',
    pathPrefix: '/v1',
    keyVariable: 'BURSAR_ANTHROPIC_KEY',
    authorize: (key) => ({ 'x-api-key': key }),
    headers: ['user-agent', 'anthropic-version', 'anthropic-beta', 'traceparent', 'tracestate'],
    metered: new Map([['POST /messages', messages]]),
    free: new RegExp(`^(${MODELS}|POST /messages/count_tokens)$`),
    errorBody: (refused) => ({
      type: 'error',
      error: { type: ANTHROPIC_ERRORS[refused.status] ?? 'api_error', message: refused.detail, bursar: refused },
    }),
  },
} satisfies Record<string, Provider>;

export type ProviderName = keyof typeof PROVIDERS;
