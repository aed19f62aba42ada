// The Cycles runtime protocol: its headers and its errors. The rules are in core/cycles.
import { randomUUID } from 'node:crypto';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { configure } from 'safe-stable-stringify';
import { CYCLES_ROUTES, type CyclesName } from '../api/cycles.ts';
import type { Problem, ProblemCode } from '../api/problem.ts';
import { denialCode } from '../core/cycles/views.ts';
import type { Trace } from '../core/decide.ts';
import { type Refusable, invalid, isRefusal } from '../core/refusal.ts';
import type { Dispatcher } from '../runtime/dispatcher.ts';
import type { Access } from '../runtime/services.ts';
import type { LargeBodies } from './bodies.ts';
import { withAdvice } from './replies.ts';
import { fieldsReader, headerOf, requestTrace } from './requests.ts';

export const CYCLES_PREFIX = '/v1';

const TRACE_ID = /^(?!0{32})[\da-f]{32}$/;

const ERRORS: Partial<Record<ProblemCode, string>> = {
  unauthenticated: 'UNAUTHORIZED',
  forbidden: 'FORBIDDEN',
  not_found: 'NOT_FOUND',
  unit_mismatch: 'UNIT_MISMATCH',
  idempotency_mismatch: 'IDEMPOTENCY_MISMATCH',
  wrong_state: 'RESERVATION_FINALIZED',
  hold_expired: 'RESERVATION_EXPIRED',
  rate_limited: 'LIMIT_EXCEEDED',
};

const stringifyWithBigints = configure({ bigint: true, deterministic: false });

function startTrace(request: FastifyRequest, reply: FastifyReply): Trace {
  const named = headerOf(request, 'x-cycles-trace-id');
  const request_id = randomUUID();
  const trace_id =
    requestTrace(request)?.trace_id ?? (named && TRACE_ID.test(named) ? named : request_id.replaceAll('-', ''));
  reply.header('x-request-id', request_id).header('x-cycles-trace-id', trace_id);
  return { request_id, trace_id };
}

export function sendCyclesError(
  reply: FastifyReply,
  refused: Problem,
  trace = startTrace(reply.request, reply),
): FastifyReply {
  const { type: _type, title: _title, status, code, detail: message, ...details } = refused;
  const denial = denialCode(refused);
  const error = denial ?? ERRORS[code] ?? (status < 500 ? 'INVALID_REQUEST' : 'INTERNAL_ERROR');
  return withAdvice(reply, status)
    .code(denial ? 409 : status)
    .send({ error, message, ...trace, details });
}

function checkKeyHeader(request: FastifyRequest, fields: Refusable<object>): Refusable<object> {
  const header = headerOf(request, 'x-idempotency-key');
  const differs = header !== undefined && 'idempotency_key' in fields && fields.idempotency_key !== header;
  return differs ? invalid('idempotency_key', 'must match the X-Idempotency-Key header') : fields;
}

export function cyclesRoutes(app: FastifyInstance, dispatcher: Dispatcher, largeBodies: LargeBodies): void {
  const identify = (request: FastifyRequest): Refusable<Access> =>
    dispatcher.identify(headerOf(request, 'x-cycles-api-key'), headerOf(request, 'bursar-tenant'));
  const bodyOptions = largeBodies((request) => dispatcher.screen(identify(request)));
  for (const name of Object.keys(CYCLES_ROUTES) as CyclesName[]) {
    const route = CYCLES_ROUTES[name];
    const fieldsOf = fieldsReader(route);
    app.route({
      ...bodyOptions,
      method: route.method,
      url: CYCLES_PREFIX + route.path,
      async handler(request, reply) {
        const trace = startTrace(request, reply);
        const access = identify(request);
        const result = await dispatcher.invoke(access, name, checkKeyHeader(request, fieldsOf(request)), trace);
        if (isRefusal(result)) return sendCyclesError(reply, result.problem, trace);
        if (route.method === 'POST') return reply.code(route.creates ? 201 : 200).send(result);
        return reply.header('cache-control', 'no-store').type('application/json').send(stringifyWithBigints(result));
      },
    });
  }
}
