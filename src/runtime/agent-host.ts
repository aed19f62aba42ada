// Runs a hosted agent for one lease: until it ends, or saves itself to wait.
import { z } from 'zod';
import type { AgentDefinition, AgentStep } from '../api/definitions.ts';
import type { Bursar, Output } from '../api/operations.ts';
import { BursarError } from '../api/problem.ts';
import { Id, type Json, type JsonObject, JsonValue, Labels, text } from '../api/values.ts';
import type { Trace } from '../core/decide.ts';
import { LEASE_MS, type Lease } from '../core/hosting.ts';
import { type Refusable, invalid, isRefusal } from '../core/refusal.ts';
import type { HostedAgent } from '../core/runs.ts';
import { parse } from '../core/validation.ts';
import { insist, isUnavailable } from './patience.ts';
import { type Access, type Services, asSystem, overTheWire } from './services.ts';
import { continueTrace, traceOf } from './tracing.ts';

const RENEWAL_INTERVAL_MS = LEASE_MS / 3;

const Step: z.ZodType<AgentStep> = z.discriminatedUnion('status', [
  z.object({ status: z.literal('succeeded'), output: JsonValue.optional() }),
  z.object({ status: z.literal('failed'), reason: text(1000) }),
  z.object({ status: z.literal('waiting'), state: z.string(), actionIds: z.array(Id) }),
]);

export class AgentHost {
  readonly #services: Services;
  readonly #agents: Map<string, AgentDefinition>;

  constructor(services: Services, definitions: AgentDefinition[]) {
    this.#services = services;
    this.#agents = new Map(definitions.map((agent) => [agent.name, agent]));
    if (this.#agents.size < definitions.length) throw new Error('Two agents have the same name.');
  }

  async prepare(tenant: string, name: string, given: Json): Promise<Refusable<HostedAgent>> {
    const agent = this.#agents.get(name);
    if (!agent) return invalid('agent', `"${name}" is not hosted here, so the run cannot take an input`);
    const input = parse(agent.input, given, ['input']);
    if (isRefusal(input)) return input;
    const labels = parse(Labels, agent.labels?.(input) ?? {}, ['input']);
    if (isRefusal(labels)) return labels;
    return { labels, tools: agent.tools ?? null, subject: await agent.subject?.(input, { tenant }) };
  }

  async describe(tenant: string): Promise<Output<'listAgents'>> {
    const describing = [...this.#agents.values()].map(async (agent) => ({
      name: agent.name,
      input_schema: z.toJSONSchema(agent.input, { io: 'input', unrepresentable: 'any' }) as JsonObject,
      suggestions: (await agent.suggestions?.({ tenant })) ?? [],
    }));
    return { items: await Promise.all(describing), next_cursor: null };
  }

  async host(tenantId: string, runId: string, connect: (access: Access, trace?: Trace) => Bursar): Promise<void> {
    const services = this.#services;
    const taken = await asSystem(services, tenantId, 'takeLease', { run_id: runId, agents: [...this.#agents.keys()] });
    if (taken === null || isRefusal(taken)) return;

    const held = { run_id: runId, lease: taken.lease };
    const lost = new AbortController();
    const renew = async (): Promise<void> => {
      const renewed = await asSystem(services, tenantId, 'renewLease', held);
      if (services.stopped.aborted || (isRefusal(renewed) && !isUnavailable(renewed))) lost.abort();
    };
    const renewal = setInterval(() => void renew().catch(() => lost.abort()), RENEWAL_INTERVAL_MS).unref();
    lost.signal.addEventListener('abort', () => clearInterval(renewal));
    try {
      const bursar = connect(
        { tenantId, caller: { kind: 'host', runId, lease: taken.lease } },
        traceOf(taken.traceparent),
      );
      const step = await continueTrace(taken.traceparent, `invoke_agent ${taken.agent}`, () =>
        this.#step(taken, { bursar, runId, signal: lost.signal }),
      );
      if (step && !lost.signal.aborted) {
        await insist(() => asSystem(services, tenantId, 'endLease', { ...held, step }), services.stopped);
      }
    } finally {
      clearInterval(renewal);
    }
  }

  /** Undefined when the agent could not go on through no fault of its own. The lease then lapses, and it is tried again. */
  async #step(
    lease: Lease,
    context: { bursar: Bursar; runId: string; signal: AbortSignal },
  ): Promise<AgentStep | undefined> {
    const agent = this.#agents.get(lease.agent) as AgentDefinition;
    try {
      const step = await agent.step({
        ...context,
        input: agent.input.parse(lease.input),
        state: lease.state,
        stepId: lease.stepId,
      });
      return Step.parse(overTheWire(step));
    } catch (error) {
      if (error instanceof BursarError) {
        const isOver = ['unavailable', 'lease_lost', 'run_ended'].includes(error.code);
        return isOver ? undefined : { status: 'failed', reason: error.message };
      }
      this.#services.reportThrown(error, { agent: agent.name, run_id: context.runId });
      return {
        status: 'failed',
        reason: `The agent stopped with ${error instanceof Error ? error.name : 'an error'}.`,
      };
    }
  }
}
