// The SDK's provider types, which it does not export by name. Versions 6 and 7 agree on what is used here.
import type { LanguageModelMiddleware } from 'ai';

type Wrapping = Parameters<NonNullable<LanguageModelMiddleware['wrapGenerate']>>[0];

export type Model = Wrapping['model'];
export type Params = Wrapping['params'];
export type Generated = Awaited<ReturnType<Model['doGenerate']>>;
export type Streamed = Awaited<ReturnType<Model['doStream']>>;
export type StreamPart = Streamed['stream'] extends ReadableStream<infer Part> ? Part : never;
export type OfferedTool = NonNullable<Params['tools']>[number];
export type ProviderTool = Extract<OfferedTool, { type: 'provider' }>;

export const cannotBound = (what: string): TypeError =>
  new TypeError(`Bursar cannot bound the cost of a request with ${what}, so it was not sent.`);
