import type { FastifyError, FastifyReply } from 'fastify';
import { type Problem, problem } from '../api/problem.ts';

export const MAX_BODY_BYTES = 4 * 1024 * 1024;

export function withAdvice(reply: FastifyReply, status: number): FastifyReply {
  if (status === 401) reply.header('www-authenticate', 'Bearer');
  return status === 503 ? reply.header('retry-after', '1') : reply;
}

export const sendProblem = (reply: FastifyReply, refused: Problem): FastifyReply =>
  withAdvice(reply, refused.status).code(refused.status).type('application/problem+json').send(JSON.stringify(refused));

/** Puts Fastify's own refusals in Bursar's terms. Undefined for an error that is not the caller's fault. */
export function problemFor({ statusCode = 500, message }: FastifyError): Problem | undefined {
  if (statusCode === 413) return problem('too_large', `The body is larger than ${MAX_BODY_BYTES} bytes.`);
  if (statusCode === 415)
    return problem('unsupported_media_type', 'Send the body with Content-Type: application/json.');
  if (statusCode === 429) return problem('rate_limited', message);
  return statusCode < 500 ? problem('invalid_request', message) : undefined;
}
