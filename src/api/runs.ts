import { z } from 'zod';
import { Limits } from './policy.ts';
import {
  ExactObject,
  Id,
  JsonValue,
  Labels,
  Name,
  Quantities,
  Timestamp,
  Usd,
  idempotent,
  pageOf,
  paged,
  text,
} from './values.ts';

const RunStatus = z.enum(['running', 'suspended', 'succeeded', 'failed', 'canceled', 'expired']);
export type RunStatus = z.infer<typeof RunStatus>;

const Run = z.object({
  id: Id,
  agent: z.string(),
  user: Id.nullable(),
  labels: Labels,
  parent_id: Id.nullable(),
  root_id: Id.nullable().describe('Null for a run that has no parent.'),
  hosted: z.boolean(),
  status: RunStatus,
  reason: z.string().nullable().describe('Why the run ended.'),
  limits: Limits,
  tools: z.array(Name).nullable(),
  settled_usd: Usd,
  reserved_usd: Usd,
  settled: Quantities.describe('Use by unit, children included.'),
  reserved: Quantities,
  active_seconds: z.number(),
  created_at: Timestamp,
  ended_at: Timestamp.nullable(),
});
export type Run = z.infer<typeof Run>;

const run = { run_id: Id };

export const runOperations = {
  startRun: {
    summary: 'Start a run, or a child run',
    input: z.strictObject({
      ...idempotent,
      agent: text(255),
      user: Id.optional(),
      labels: Labels.optional(),
      parent_id: Id.optional(),
      limits: Limits.optional(),
      tools: z.array(Name).max(1000).optional(),
      input: JsonValue.optional().describe('When present, a Bursar worker hosts the agent of this name.'),
    }),
    output: Run.extend({ token: z.string() }),
  },
  getRun: {
    summary: 'Read a run',
    input: z.strictObject(run),
    output: Run.extend({
      output: JsonValue.optional().describe("A hosted agent's answer. Private."),
      details_deleted: z
        .literal(true)
        .optional()
        .describe("A hosted agent's input and answer have been deleted on schedule."),
    }),
  },
  listRuns: {
    summary: 'List runs, newest first',
    input: z.strictObject({
      status: RunStatus.optional(),
      agent: text(255).optional(),
      user: Id.optional(),
      root_id: Id.optional().describe('All the descendants of this run.'),
      ...paged,
    }),
    output: pageOf(Run),
  },
  listAgents: {
    summary: 'List the hosted agents, with inputs to start them on',
    input: z.strictObject({}),
    output: pageOf(
      z.object({
        name: z.string(),
        input_schema: ExactObject,
        suggestions: z.array(z.object({ title: z.string(), detail: z.string().optional(), input: JsonValue })),
      }),
    ),
  },
  cancelRun: {
    summary: 'Cancel a run and its children. Work in flight is still reconciled',
    input: z.strictObject({ ...run, ...idempotent }),
    output: Run,
  },
  finishRun: {
    summary: 'End a run. Its open children and unclaimed actions are canceled',
    input: z.strictObject({ ...run, ...idempotent, status: z.enum(['succeeded', 'failed']) }),
    output: Run,
  },
};
