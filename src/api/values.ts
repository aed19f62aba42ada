// The small values that every wire schema is made of.
import { z } from 'zod';

export type Json = string | number | boolean | null | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export const MAX_JSON_DEPTH = 32;
const MAX_LABELS = 32;

// PostgreSQL refuses NUL, and a lone surrogate has no UTF-8 form to hash.
// oxlint-disable-next-line no-control-regex
const UNSTORABLE = /[\u0000\p{Surrogate}]/u;
const UNSTORABLE_MESSAGE = 'must not contain NUL or half of a surrogate pair';

export const text = (maxLength: number, minLength = 1): z.ZodString =>
  z
    .string()
    .min(minLength)
    .max(maxLength)
    .refine((value) => !UNSTORABLE.test(value), UNSTORABLE_MESSAGE);

export const TENANT_ID_PATTERN = /^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$/;
export const TenantId = z.string().regex(TENANT_ID_PATTERN, 'must be 1 to 64 letters, digits, "-" or "_"');
export const Name = z
  .string()
  .regex(/^[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}$/, 'must be 1 to 128 letters, digits, "-", "_", "." or ":"');
export const Id = text(255);
export const Count = z.int().min(0);
export const Timestamp = z.iso.datetime();

const USD_MESSAGE = 'must be dollars as a decimal string with at most 8 decimals, such as "0.25"';
export const Usd = z.string(USD_MESSAGE).regex(/^\d{1,12}(\.\d{1,8})?$/, USD_MESSAGE);

export const UNITS = ['usd', 'tokens', 'credits', 'risk_points', 'model_calls', 'tool_calls'] as const;
export type Unit = (typeof UNITS)[number];
export const Quantity = z.union([Usd, Count], 'must be a decimal string for usd, or a whole number for other units');
export type Quantity = z.infer<typeof Quantity>;
export const Quantities = z.partialRecord(z.enum(UNITS), Quantity);
export type Quantities = z.infer<typeof Quantities>;

export const Labels = z
  .record(Name, text(255))
  .refine((labels) => Object.keys(labels).length <= MAX_LABELS, `must have at most ${MAX_LABELS} labels`);
export type Labels = z.infer<typeof Labels>;

interface Flaw {
  path: (string | number)[];
  message: string;
}

function scalarFlaw(value: unknown, exact: boolean): string | undefined {
  if (value === null || typeof value === 'boolean') return undefined;
  if (typeof value === 'string') return exact && UNSTORABLE.test(value) ? UNSTORABLE_MESSAGE : undefined;
  if (typeof value !== 'number' || !Number.isFinite(value)) return 'must be a JSON value';
  const wasRounded = exact && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return wasRounded ? 'is too large to keep exactly: send it as a string' : undefined;
}

function findFlaw(value: unknown, exact: boolean, depth: number): Flaw | undefined {
  const isList = Array.isArray(value);
  if (!isList && Object.prototype.toString.call(value) !== '[object Object]') {
    const message = scalarFlaw(value, exact);
    return message === undefined ? undefined : { path: [], message };
  }
  if (depth > MAX_JSON_DEPTH) return { path: [], message: `is nested more than ${MAX_JSON_DEPTH} levels deep` };
  for (const [key, child] of isList ? value.entries() : Object.entries(value as object)) {
    if (child === undefined && !isList) continue;
    const flaw = findFlaw(key, exact, depth) ?? findFlaw(child, exact, depth + 1);
    if (flaw) return { ...flaw, path: [key, ...flaw.path] };
  }
  return undefined;
}

const jsonCheck =
  (exact: boolean) =>
  (value: unknown, context: z.RefinementCtx): void => {
    const flaw = findFlaw(value, exact, 1);
    if (flaw) context.addIssue({ code: 'custom', ...flaw });
  };

/** Any JSON. Lenient about text, since refusing a tool's result would lose the report that it ran. */
export const JsonValue = z.unknown().superRefine(jsonCheck(false)) as z.ZodType<Json, Json>;

/** An object that will be hashed, so every part must survive exactly. */
export const ExactObject = z.record(z.string(), z.unknown()).superRefine(jsonCheck(true)) as z.ZodType<
  JsonObject,
  JsonObject
>;

export const idempotent = { idempotency_key: Id.optional() };
export const keyed = { idempotency_key: Id };
export const paged = {
  cursor: text(1024).optional(),
  limit: z.coerce.number<number>().int().min(1).max(1000).default(100),
};

export const numbered = {
  ...paged,
  cursor: z
    .string()
    .regex(/^\d{1,15}$/, 'must be a next_cursor')
    .optional(),
};
/** A filter that is either on or left out. */
export const Flag = z.union([z.literal(true), z.literal('true')], 'must be true, or left out').optional();

export interface Page<Item> {
  items: Item[];
  next_cursor: string | null;
}

export const pageOf = <Item>(item: z.ZodType<Item>): z.ZodType<Page<Item>> =>
  z.object({ items: z.array(item), next_cursor: z.string().nullable() });
