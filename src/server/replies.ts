import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify';
import { tooManyBytes } from '../api/json-limits.ts';
import { BursarError, type Problem, problem } from '../api/problem.ts';

export const NO_ROUTE = problem('not_found', 'No such route.');

export const isWorthRepeating = (status: number): boolean => status === 429 || status === 503;

export const INTERNAL = problem('internal', 'Bursar failed on this request. The cause is in its log.');

export function withAdvice(reply: FastifyReply, status: number): FastifyReply {
  if (status === 401) reply.header('www-authenticate', 'Bearer');
  return isWorthRepeating(status) && !reply.hasHeader('retry-after') ? reply.header('retry-after', '1') : reply;
}

export const sendProblem = (reply: FastifyReply, refused: Problem): FastifyReply =>
  withAdvice(reply, refused.status).code(refused.status).type('application/problem+json').send(JSON.stringify(refused));

/** Puts Fastify's own refusals in Bursar's terms. Undefined for an error that is not the caller's fault. */
export function problemFor(error: FastifyError, { routeOptions, is404 }: FastifyRequest): Problem | undefined {
  if (error instanceof BursarError) return error.problem;
  const { statusCode = 500, message } = error;
  if (statusCode === 413) return is404 ? NO_ROUTE : tooManyBytes(routeOptions.bodyLimit).problem;
  if (statusCode === 415)
    return problem('unsupported_media_type', 'Send the body with Content-Type: application/json.');
  if (statusCode === 429) return problem('rate_limited', message);
  return statusCode < 500 ? problem('invalid_request', message) : undefined;
}
