// Executes and reconciles the tools that run in Bursar, through the same claim and outcome as any backend.
import type { Action, Claim } from '../api/actions.ts';
import type { AttemptContext, Definitions, ToolContext } from '../api/definitions.ts';
import type { Stage } from '../api/policy.ts';
import { type JsonObject, Name } from '../api/values.ts';
import { areDetailsDeleted, argumentsOf, providerKey } from '../core/actions/proposal.ts';
import { findEditable } from '../core/actions/edit.ts';
import type { Prepared } from '../core/actions/new-action.ts';
import { findTool } from '../core/actions/propose.ts';
import { codeStageOf } from '../core/actions/stages.ts';
import type { ToolCode } from '../core/actions/tools.ts';
import { canMove } from '../core/actions/transitions.ts';
import type { Command, Trace } from '../core/decide.ts';
import type { ActionRecord, Key, RunRecord } from '../core/records.ts';
import { type Refusable, isRefusal } from '../core/refusal.ts';
import { RULES } from '../core/rules.ts';
import { agentPayloadId } from '../core/runs.ts';
import { SECOND_MS } from '../core/time.ts';
import { read } from '../store/reader.ts';
import { unavailable } from '../store/writer.ts';
import { HostedTool } from './hosted-tool.ts';
import { TIMED_OUT, insist, within } from './patience.ts';
import { viewAs } from './reads.ts';
import type { Attempted, Offer, RunnableTool } from './runnable-tool.ts';
import { type Services, asSystem } from './services.ts';
import { continueTrace } from './tracing.ts';
import { checkServers } from './upstream/settings.ts';
import { Upstream, UpstreamDown } from './upstream/upstream.ts';

const SHORTEST_CLAIM_MS = SECOND_MS;

/** With when it was asked for, by this process's clock. */
type TimedClaim = Claim & { askedAtMs: number };

interface Attempt {
  tool: RunnableTool;
  action: Pick<ActionRecord, 'tenant_id' | 'id' | 'tool' | 'traceparent'>;
  context: ToolContext;
  /** When the first attempt that is in doubt began, by this process's clock. */
  inDoubtSinceMs?: number | undefined;
}

interface Work extends Attempt {
  action: ActionRecord;
  args: JsonObject;
}

/** An ended action whose arguments have been deleted. */
interface Forgotten {
  action: ActionRecord;
  args: undefined;
}

function contextOf({ storage }: Services, run: RunRecord, stage: Stage): ToolContext {
  const { tenant_id: tenant, id, agent, user_id: user, labels } = run;
  const inputId = agentPayloadId(run.root_id ?? id, 'input');
  const runInput: ToolContext['runInput'] = () =>
    read(storage, tenant, [{ table: 'payloads', id: inputId }], (snapshot) =>
      snapshot.view((draft) => draft.find('payloads', inputId)?.value.input),
    );
  return { tenant, stage: codeStageOf(stage), run: { id, agent, user, labels }, runInput };
}

const attemptContext = ({ tool, action, context, inDoubtSinceMs }: Attempt): AttemptContext => ({
  ...context,
  actionId: action.id,
  providerKey: providerKey(action.id),
  traceparent: action.traceparent ?? undefined,
  inDoubtMs: inDoubtSinceMs === undefined ? undefined : Date.now() - inDoubtSinceMs,
  signal: AbortSignal.timeout(tool.timeoutMs),
});

/** Whether an attempt has had, or may yet turn out to have had, an effect. */
const mayChange = ({ state, in_doubt }: ActionRecord): boolean =>
  state === 'failed' ? in_doubt : canMove(state, 'failed');

export class ToolRunner {
  readonly #services: Services;
  readonly #tools = new Map<string, HostedTool>();
  readonly #upstreams: Upstream[];

  constructor(services: Services, { tools = [], mcpServers = {} }: Definitions) {
    this.#services = services;
    this.#upstreams = checkServers(mcpServers).map(([name, server]) => new Upstream(name, server, services.log));
    for (const definition of tools) {
      const tool = new HostedTool(definition);
      if (this.#tools.has(tool.name)) throw new Error(`Two tools are named "${tool.name}".`);
      if (this.upstreamOf(tool.name)) throw new Error(`The name "${tool.name}" belongs to one of mcpServers.`);
      this.#tools.set(tool.name, tool);
    }
  }

  upstreamOf(name: string): Upstream | undefined {
    return this.#upstreams.find((upstream) => upstream.owns(name));
  }

  find(name: string): RunnableTool | undefined {
    return this.#tools.get(name) ?? this.upstreamOf(name)?.tool(name);
  }

  codeOf(name: string | undefined): ToolCode | undefined {
    return name === undefined ? undefined : this.find(name)?.code;
  }

  /** Asks only the MCP servers that could have one of the `wanted` tools. */
  async offers(wanted: string[]): Promise<Offer[]> {
    const asked = this.#upstreams.filter((upstream) => wanted.some((name) => upstream.owns(name)));
    const offered = await Promise.all(asked.map((upstream) => upstream.offers()));
    return [...[...this.#tools.values()].map(({ offer }) => offer), ...offered.flat()];
  }

  async close(): Promise<void> {
    await Promise.all(this.#upstreams.map((upstream) => upstream.close()));
  }

  /** Undefined for a tool that runs in the caller's backend. */
  async prepareProposal(command: Command<'propose'>): Promise<Refusable<Prepared | undefined>> {
    const { input } = command;
    const tool = this.find(input.tool);
    if (!tool) return undefined;
    // The tool's code runs only for a call that has been shown to be allowed. The command records any denial.
    const found = await viewAs(this.#services.storage, command, RULES.propose.by, (draft, principal) =>
      findTool(draft, input, principal, tool.code),
    );
    const ineligible = isRefusal(found) ? found.problem.detail : input.ineligible;
    if (isRefusal(found) || ineligible !== undefined)
      return { code: tool.code, arguments: input.arguments, ineligible };
    return this.prepare(tool, input.arguments, found.run, found.tool.stage);
  }

  async prepareEdit(command: Command<'editAction'>): Promise<Refusable<Prepared | undefined>> {
    const { input } = command;
    const found = await viewAs(this.#services.storage, command, RULES.editAction.by, (draft, principal) =>
      findEditable(draft, input, principal, this.codeOf(draft.find('actions', input.action_id)?.tool)),
    );
    const tool = isRefusal(found) ? undefined : this.find(found.tool.name);
    return tool && !isRefusal(found) ? this.prepare(tool, input.arguments, found.run, found.tool.stage) : undefined;
  }

  async prepare(tool: RunnableTool, given: JsonObject, run: RunRecord, stage: Stage): Promise<Refusable<Prepared>> {
    const context = contextOf(this.#services, run, stage);
    try {
      return { ...(await tool.prepare(given, context)), stage: context.stage };
    } catch (error) {
      if (error instanceof UpstreamDown) return unavailable(error.message);
      this.#services.reportThrown(error, { tool: tool.name, run_id: run.id });
      return unavailable(`The tool "${tool.name}" could not check this call.`);
    }
  }

  async execute(tenantId: string, actionId: string): Promise<void> {
    const work = await this.#load(tenantId, actionId);
    if (work?.args && work.action.state === 'approved') await this.#attempt(work);
  }

  /** For an action that was claimed as it was proposed. */
  executeClaimed(
    tool: RunnableTool,
    run: RunRecord,
    id: string,
    claim: TimedClaim,
    trace?: Trace,
  ): Promise<Refusable<Action>> {
    const action = {
      tenant_id: run.tenant_id,
      id,
      tool: tool.name,
      traceparent: trace?.traceparent ?? run.traceparent,
    };
    return this.#carryOut({ tool, action, context: contextOf(this.#services, run, claim.stage) }, claim);
  }

  async reconcile(tenantId: string, actionId: string): Promise<void> {
    const work = await this.#load(tenantId, actionId);
    if (!work?.args || (work.action.state !== 'unknown' && work.action.state !== 'submitted')) return;
    const { tool, action, args } = work;
    const found = await this.#guard(work, tool.lookUp(args, attemptContext(work)));
    if (found === undefined) return;
    // A lookup can prove that something happened, never that nothing did.
    if (found === null || found.outcome === 'not_executed') {
      if (action.state === 'unknown' && tool.code.idempotent) await this.#attempt(work);
    } else if (found.outcome !== 'unknown') {
      await this.#report(action, action.attempt, { ...found, is_lookup: true });
    }
  }

  /** Looks up an action that the provider says has changed, even one that had ended. False if it must be done again. */
  async refresh(tenantId: string, actionId: string): Promise<boolean> {
    if (!Name.safeParse(tenantId).success || !Name.safeParse(actionId).success) return true;
    const work = await this.#load(tenantId, actionId);
    if (!work || !mayChange(work.action)) return true;
    if (!work.args)
      return !isRefusal(await asSystem(this.#services, tenantId, 'noteLateNews', { action_id: actionId }));
    const { tool, action, args } = work;
    const found = await this.#guard(work, tool.lookUp(args, attemptContext(work)));
    if (!found || found.outcome === 'unknown' || found.outcome === 'not_executed') return false;
    // An attempt under way will bring its own answer, which can only be older than a failure.
    if (action.state === 'executing' && found.outcome !== 'failed') return true;
    const is_after_success = action.state === 'succeeded';
    if (!is_after_success && !canMove(action.state, found.outcome)) return true;
    return !isRefusal(await this.#report(action, action.attempt, { ...found, is_lookup: true, is_after_success }));
  }

  #load(tenantId: string, actionId: string): Promise<Work | Forgotten | undefined> {
    const keys: Key[] = [
      { table: 'actions', id: actionId },
      { table: 'payloads', id: `${actionId}/proposal` },
    ];
    return read(this.#services.storage, tenantId, keys, (snapshot) =>
      snapshot.view((draft): Work | Forgotten | undefined => {
        const action = draft.find('actions', actionId);
        if (!action) return undefined;
        if (areDetailsDeleted(action)) return { action, args: undefined };
        const tool = this.find(action.tool);
        if (!tool) {
          this.#services.log.warn({ tool: action.tool }, "this worker's config lacks a tool that has work waiting");
          return undefined;
        }
        const context = contextOf(this.#services, draft.get('runs', action.run_id), action.stage);
        const firstMs = action.state === 'approved' ? null : action.first_attempt_at_ms;
        const inDoubtSinceMs = firstMs === null ? undefined : Date.now() - (draft.nowMs - firstMs);
        return { tool, action, args: argumentsOf(draft, action), context, inDoubtSinceMs };
      }),
    );
  }

  /** Undefined if the tool's code throws. */
  #guard<Value>({ action }: Attempt, call: Promise<Value>): Promise<Value | undefined> {
    return call.catch((error: unknown) => {
      if (!(error instanceof UpstreamDown))
        this.#services.reportThrown(error, { tool: action.tool, action_id: action.id });
      return undefined;
    });
  }

  async #attempt(work: Work): Promise<void> {
    const { tool, action, args, context } = work;
    const checked = await this.#guard(work, tool.recheck(args, context));
    if (!checked) return;
    const claiming = { action_id: action.id, after_attempt: action.attempt, ...checked };
    const askedAtMs = Date.now();
    const claim = await asSystem(this.#services, action.tenant_id, 'claim', claiming);
    if (!isRefusal(claim)) await this.#carryOut(work, { ...claim, askedAtMs });
  }

  /** A process can freeze with a claim in hand, and wake after a person has settled the action another way. */
  async #isStillLive({ action: { tenant_id, id } }: Attempt, { attempt, askedAtMs }: TimedClaim): Promise<boolean> {
    for (let sinceMs = askedAtMs, leftMs = SHORTEST_CLAIM_MS; leftMs > 0;) {
      if (Date.now() - sinceMs < leftMs) return true;
      sinceMs = Date.now();
      leftMs = await read(this.#services.storage, tenant_id, [{ table: 'actions', id }], (snapshot) =>
        snapshot.view((draft) => {
          const now = draft.get('actions', id);
          return now.state === 'executing' && now.attempt === attempt ? (now.due_at_ms ?? 0) - draft.nowMs : 0;
        }),
      ).catch(() => 0);
    }
    return false;
  }

  async #carryOut(work: Attempt, claim: TimedClaim): Promise<Refusable<Action>> {
    const { tool, action } = work;
    const report = (outcome: Attempted): Promise<Refusable<Action>> => this.#report(action, claim.attempt, outcome);
    if (!(await this.#isStillLive(work, claim)))
      return report({ outcome: 'not_executed', reason: 'Its claim ran out before it could start.' });
    const execute = (): Promise<Attempted> => tool.execute(claim.arguments, attemptContext(work));
    const executing = this.#guard(work, continueTrace(action.traceparent, `execute_tool ${action.tool}`, execute));
    const outcome = await within(tool.timeoutMs, executing);
    if (outcome !== TIMED_OUT)
      return report(outcome ?? { outcome: 'unknown', reason: 'The call ended without an answer.' });
    const reported = await report({ outcome: 'unknown', reason: 'The call timed out.' });
    // Slow is not dead: a late answer still counts.
    executing
      .then((late) => late && report(late))
      .catch((error: unknown) => this.#services.log.error({ err: error }, 'a late outcome was not recorded'));
    return reported;
  }

  async #report(
    action: Attempt['action'],
    attempt: number,
    outcome: Attempted & { is_lookup?: true; is_after_success?: boolean },
  ): Promise<Refusable<Action>> {
    const provider_request_id = 'providerRequestId' in outcome ? outcome.providerRequestId : undefined;
    const report = { ...outcome, action_id: action.id, attempt, provider_request_id };
    const { log, stopped } = this.#services;
    const reported = await insist(() => asSystem(this.#services, action.tenant_id, 'reportOutcome', report), stopped);
    if (isRefusal(reported) || reported.state === 'failed') {
      const { code } = isRefusal(reported) ? reported.problem : { code: undefined };
      const about = { tenant: action.tenant_id, action_id: action.id, tool: action.tool, outcome: outcome.outcome };
      const reason = 'reason' in outcome ? outcome.reason : undefined;
      log.warn({ ...about, reason, code }, code ? 'an outcome was not recorded' : 'an action failed');
    }
    return reported;
  }
}
