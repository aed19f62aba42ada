// What the gateway needs to know about one of a provider's APIs, and what those have in common.
import { z } from 'zod';
import { BursarError, problem } from '../../api/problem.ts';
import type { Usage } from '../../api/reservations.ts';
import type { Part, PartKind } from '../content.ts';
import type { ModelCall, ModelHold } from '../model-call.ts';

/** The last event of a Chat stream. */
export const DONE = '[DONE]';

export interface MeteredRequest {
  call: Omit<ModelCall, 'runId'>;
  /** The body that may be sent once this much is held. */
  within(hold: ModelHold): object;
  /** Takes the whole answer, or each streamed event that has usage, and `DONE`. Returns the usage once it is final. */
  read(answer: never): Usage | undefined;
  /** True for a streamed event that only Bursar asked for. */
  hides?: ((event: never) => boolean) | undefined;
}

/** Throws a `BursarError` that names what is wrong with the body, or what in it has no bound. */
export type Format = (body: unknown) => MeteredRequest;

function refuse(field: string, detail: string): never {
  throw new BursarError(problem('invalid_request', detail, { errors: [{ field, message: detail }] }));
}

export const cannotBound = (what: string, field = what): never =>
  refuse(field, `Bursar cannot bound the cost of a request with ${what}, so it was not sent.`);

export const Cap = z.int().min(1).max(1e9).nullish();
export const Tools = z.array(z.looseObject({ type: z.string().nullish(), name: z.string().optional() })).nullish();

/** Returns a body's checker. `harmless` fields cannot add to the cost. A field that is not listed might, unless it is null. */
export function bodyOf<Shape extends z.ZodRawShape>(
  shape: Shape,
  harmless: string,
): (body: unknown) => z.output<z.ZodObject<Shape>> & { model: string } & Record<string, unknown> {
  const schema = z.looseObject({ model: z.string().min(1), ...shape });
  const known = new Set([...Object.keys(schema.shape), ...harmless.split(/\s+/)]);
  return (body) => {
    const issue = schema.safeParse(body).error?.issues[0];
    const field = issue?.path.join('.') || 'body';
    if (issue) refuse(field, `${field}: ${issue.message}`);
    const unknown = Object.entries(body as object).find(([name, value]) => !known.has(name) && value !== null);
    return unknown ? cannotBound(`"${unknown[0]}"`, unknown[0]) : (body as never);
  };
}

/** Each list has types with spaces between. A part with no type is text, and so is a message that calls itself an image. */
export function kindsOf(lists: Partial<Record<PartKind, string>>): (part: Part) => PartKind {
  const entries = Object.entries(lists).flatMap(([kind, types]) => types.split(/\s+/).map((type) => [type, kind]));
  const kinds = new Map(entries as [string, PartKind][]);
  return ({ type, content }) => {
    const kind = type ? (kinds.get(type) ?? cannotBound(`input of the type ${JSON.stringify(type)}`, 'input')) : 'text';
    return kind === 'image' && content ? 'text' : kind;
  };
}

/** A choice of tool is dropped with any tool, since it may name that one. Providers refuse an empty list. */
export function offering(given: unknown[] | null | undefined, offered: unknown[] = []): object {
  if (offered.length === (given?.length ?? 0)) return given?.length ? { tools: offered } : {};
  const none = { tools: undefined, parallel_tool_calls: undefined };
  return { tool_choice: undefined, ...(offered.length > 0 ? { tools: offered } : none) };
}
