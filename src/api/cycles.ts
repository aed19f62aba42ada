// The requests of the Cycles runtime protocol, version 0.1.25.
import { z } from 'zod';
import { Count, JsonValue, type JsonObject, type Unit, text } from './values.ts';

export const SCOPE_LEVELS = ['tenant', 'workspace', 'app', 'workflow', 'agent', 'toolset'] as const;

export const CYCLES_UNITS = {
  USD_MICROCENTS: 'usd',
  TOKENS: 'tokens',
  CREDITS: 'credits',
  RISK_POINTS: 'risk_points',
} as const satisfies Record<string, Unit>;
export type CyclesUnit = keyof typeof CYCLES_UNITS;

const Level = z
  .string()
  .regex(/^[\w.-]{1,128}$/, 'must be 1 to 128 letters, digits, "-", "_" or "."')
  .optional();
const levels = { tenant: Level, workspace: Level, app: Level, workflow: Level, agent: Level, toolset: Level };
const hasLevel = (subject: object): boolean => SCOPE_LEVELS.some((level) => level in subject);
const NEEDS_LEVEL = `needs one of ${SCOPE_LEVELS.join(', ')}`;

const Subject = z
  .strictObject({
    ...levels,
    dimensions: z
      .record(text(128), text(256, 0))
      .refine((dimensions) => Object.keys(dimensions).length <= 16, 'must have at most 16 entries')
      .optional(),
  })
  .refine(hasLevel, NEEDS_LEVEL);
export type Subject = z.infer<typeof Subject>;

const CyclesAction = z.strictObject({
  kind: text(64, 0),
  name: text(256, 0),
  tags: z.array(text(64, 0)).max(10).optional(),
});
export type CyclesAction = z.infer<typeof CyclesAction>;

const Amount = z.strictObject({ unit: z.enum(Object.keys(CYCLES_UNITS) as CyclesUnit[]), amount: Count });
export type Amount = z.infer<typeof Amount>;

const Metadata = z.record(z.string(), JsonValue).optional() as z.ZodOptional<z.ZodType<JsonObject>>;
const OveragePolicy = z.enum(['REJECT', 'ALLOW_IF_AVAILABLE', 'ALLOW_WITH_OVERDRAFT']).optional();

const Metrics = z
  .strictObject({
    tokens_input: Count,
    tokens_output: Count,
    latency_ms: Count,
    model_version: text(128, 0),
    custom: Metadata,
  })
  .partial()
  .optional();

export const MAX_TTL_MS = 86_400_000;

const keyed = { idempotency_key: text(256) };
const about = { ...keyed, subject: Subject, action: CyclesAction, metadata: Metadata };
const held = { ...keyed, reservation_id: text(128) };

const Instant = z
  .union([z.literal(''), z.iso.datetime({ offset: true })], 'must be an ISO 8601 date and time')
  .transform((time) => (time === '' ? undefined : Date.parse(time)))
  .optional();
const paged = { limit: z.coerce.number().int().min(1).max(200).default(50), cursor: text(1024).optional() };

const TIME_RANGES = [
  ['from', 'to'],
  ['expires_from', 'expires_to'],
  ['finalized_from', 'finalized_to'],
] as const;

// The protocol has servers ignore the query parameters that they do not know.
const ListReservations = z
  .object({
    ...levels,
    ...paged,
    idempotency_key: text(256).optional(),
    status: z.enum(['ACTIVE', 'COMMITTED', 'RELEASED', 'EXPIRED']).optional(),
    from: Instant,
    to: Instant,
    expires_from: Instant,
    expires_to: Instant,
    finalized_from: Instant,
    finalized_to: Instant,
    sort_dir: z.enum(['asc', 'desc']).default('desc'),
    include: z.string().default(''),
  })
  .superRefine((query, context) => {
    for (const [from, to] of TIME_RANGES) {
      if ((query[from] ?? -Infinity) > (query[to] ?? Infinity))
        context.addIssue({ code: 'custom', path: [from], message: `is after ${to}` });
    }
  });

export const cyclesRequests = {
  cyclesDecide: z.strictObject({ ...about, estimate: Amount }),
  cyclesReserve: z.strictObject({
    ...about,
    estimate: Amount,
    ttl_ms: z.int().min(1000).max(MAX_TTL_MS).default(60_000),
    grace_period_ms: Count.max(60_000).default(5000),
    overage_policy: OveragePolicy,
    dry_run: z.boolean().default(false),
  }),
  cyclesCommit: z.strictObject({ ...held, actual: Amount, metrics: Metrics, metadata: Metadata }),
  cyclesRelease: z.strictObject({ ...held, reason: text(256, 0).optional() }),
  cyclesExtend: z.strictObject({ ...held, extend_by_ms: z.int().min(1).max(MAX_TTL_MS), metadata: Metadata }),
  cyclesRecord: z.strictObject({
    ...about,
    actual: Amount,
    overage_policy: OveragePolicy,
    metrics: Metrics,
    client_time_ms: Count.optional(),
  }),
  cyclesGet: z.object({ reservation_id: text(128) }),
  cyclesList: ListReservations,
  cyclesBalances: z.object({ ...levels, ...paged }).refine(hasLevel, { path: ['query'], message: NEEDS_LEVEL }),
};

export type CyclesName = keyof typeof cyclesRequests;
export type CyclesInput<Name extends CyclesName> = z.output<(typeof cyclesRequests)[Name]>;

export const CYCLES_ROUTES: Record<CyclesName, { method: 'GET' | 'POST'; path: string; creates?: true }> = {
  cyclesDecide: { method: 'POST', path: '/decide' },
  cyclesReserve: { method: 'POST', path: '/reservations' },
  cyclesCommit: { method: 'POST', path: '/reservations/:reservation_id/commit' },
  cyclesRelease: { method: 'POST', path: '/reservations/:reservation_id/release' },
  cyclesExtend: { method: 'POST', path: '/reservations/:reservation_id/extend' },
  cyclesRecord: { method: 'POST', path: '/events', creates: true },
  cyclesGet: { method: 'GET', path: '/reservations/:reservation_id' },
  cyclesList: { method: 'GET', path: '/reservations' },
  cyclesBalances: { method: 'GET', path: '/balances' },
};
