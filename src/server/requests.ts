// What every door reads from an HTTP request.
import type { FastifyRequest } from 'fastify';
import { type Route, hasBody, pathParameters } from '../api/routes.ts';
import type { Trace } from '../core/decide.ts';
import { type Refusable, invalid } from '../core/refusal.ts';
import { UNKNOWN_FIELD } from '../core/validation.ts';
import { traceOf } from '../runtime/tracing.ts';

type Request = Pick<FastifyRequest, 'headers'>;

export const headerOf = (request: Request, name: string): string | undefined =>
  request.headers[name] as string | undefined;

export const bearerOf = (request: Request): string | undefined =>
  /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];

export const isLoopback = (hostname: string): boolean => ['127.0.0.1', 'localhost', '[::1]'].includes(hostname);

export const requestTrace = (request: Request): Trace | undefined => traceOf(headerOf(request, 'traceparent'));

/** Makes the function that joins a route's path parameters with its body or query. */
export function fieldsReader(route: Route): (request: FastifyRequest) => Refusable<object> {
  const parameters = pathParameters(route);
  return ({ body, query, params }) => {
    // A PUT replaces, so a body that went missing must not read as an empty one.
    const given = body === undefined && route.method === 'POST' ? {} : body;
    const fields = hasBody(route) ? given : { ...(query as object) };
    if (typeof fields !== 'object' || fields === null || Array.isArray(fields)) {
      return invalid('body', 'must be a JSON object');
    }
    const repeated = parameters.find((parameter) => Object.hasOwn(fields, parameter));
    return repeated ? invalid(repeated, UNKNOWN_FIELD) : Object.assign(fields, params);
  };
}
