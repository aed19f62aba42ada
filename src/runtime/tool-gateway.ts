// Lists and calls the tools that run in Bursar, for an agent that holds only a run token.
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { Action } from '../api/actions.ts';
import type { Stage, ToolPolicy } from '../api/policy.ts';
import { ExactObject, Id, Name } from '../api/values.ts';
import { actionView, findAction } from '../core/actions/proposal.ts';
import { codeStageOf, listedStage } from '../core/actions/stages.ts';
import { type ToolCode, permittedEntry } from '../core/actions/tools.ts';
import type { Trace } from '../core/decide.ts';
import { type Caller, UNAUTHENTICATED } from '../core/identity.ts';
import { currentPolicy } from '../core/policy.ts';
import type { RunRecord } from '../core/records.ts';
import { type Refusable, isRefusal } from '../core/refusal.ts';
import { checkDispatch } from '../core/run-lifecycle.ts';
import { SECOND_MS } from '../core/time.ts';
import { parse } from '../core/validation.ts';
import { asOutage } from '../store/writer.ts';
import { viewAs } from './reads.ts';
import type { Offer } from './runnable-tool.ts';
import { type Access, type Services, asSystem } from './services.ts';
import type { ToolRunner } from './tool-runner.ts';

/** The waits for an attempt that another caller or a worker is making: 20 seconds, well within a client's timeout. */
const WAITS_MS = [10, 20, 50, 100, 200, 300, 500, ...Array<number>(19).fill(SECOND_MS)];

const Request = z.object({ tool: Name, arguments: ExactObject, again: Id.optional() });

/** A run token's holder as one request found it. Each command checks all of this again. */
export interface Visitor {
  tenantId: string;
  caller: Caller;
  run: RunRecord;
  /** Policy's entries for the tools that the run may use, or why it may use none. */
  permitted: Refusable<Map<string, ToolPolicy>>;
}

/** Undefined if policy wants a stage that the code lacks. */
function stageOf(entry: ToolPolicy, { stages }: ToolCode): Stage | undefined {
  const stage = listedStage(entry, stages);
  return stages.includes(codeStageOf(stage)) ? stage : undefined;
}

export class ToolGateway {
  readonly #services: Services;
  readonly #tools: ToolRunner;

  constructor(services: Services, tools: ToolRunner) {
    this.#services = services;
    this.#tools = tools;
  }

  async enter({ tenantId, caller }: Access): Promise<Refusable<Visitor>> {
    if (tenantId === undefined || caller.kind !== 'token') return UNAUTHENTICATED;
    return this.#services.turnstile.pass({ tenantId, caller }, () => this.#visitor(tenantId, caller)).catch(asOutage);
  }

  #visitor(tenantId: string, caller: Caller): Promise<Refusable<Visitor>> {
    return viewAs(this.#services.storage, { tenantId, caller, input: {} }, ['run'], (draft, principal) => {
      if (principal.kind !== 'run') return UNAUTHENTICATED;
      const run = draft.get('runs', principal.runId);
      const open = checkDispatch(draft, principal, run);
      const entries = Object.entries(currentPolicy(draft).tools ?? {});
      const permitted = new Map(entries.filter(([name]) => !isRefusal(permittedEntry(draft, run, name))));
      return { tenantId, caller, run, permitted: isRefusal(open) ? open : permitted };
    });
  }

  async list({ permitted }: Visitor): Promise<Refusable<(Offer & { needsApproval: boolean })[]>> {
    if (isRefusal(permitted)) return permitted;
    return (await this.#tools.offers([...permitted.keys()])).flatMap((offer) => {
      const entry = permitted.get(offer.name);
      if (!entry || !stageOf(entry, offer.code)) return [];
      return { ...offer, needsApproval: entry.decision === 'approve' };
    });
  }

  /** Whether the tool's results are MCP's own. */
  isUpstream(name: string): boolean {
    return this.#tools.upstreamOf(name) !== undefined;
  }

  /** Never waits for a person. */
  async call(visitor: Visitor, request: unknown, trace?: Trace): Promise<Refusable<Action>> {
    const { tenantId, caller, run, permitted } = visitor;
    const call = parse(Request, request);
    if (isRefusal(call)) return call;
    // The tool's code runs only for a call that has been shown to be allowed. The command records any denial.
    const entry = isRefusal(permitted) ? undefined : permitted.get(call.tool);
    const tool = entry && this.#tools.find(call.tool);
    const stage = tool && stageOf(entry, tool.code);
    // Without a stage, the command refuses the call by its code alone.
    const prepared =
      tool &&
      (stage
        ? await this.#tools.prepare(tool, call.arguments, run, stage)
        : { code: tool.code, arguments: call.arguments });
    const input = {
      ...call,
      run_id: run.id,
      ...(isRefusal(prepared) ? { outage: prepared.problem.detail } : { prepared }),
    };
    const askedAtMs = Date.now();
    const answer = await this.#services.writer.submit({ name: 'callTool', tenantId, caller, input, trace });
    if (isRefusal(answer)) return answer;
    const { action, claim } = answer;
    if (action.role !== null) return this.#awaitOutcome(visitor, action);

    const ended =
      tool && claim ? await this.#tools.executeClaimed(tool, run, action.id, { ...claim, askedAtMs }, trace) : action;
    if (isRefusal(ended)) return { ...action, state: 'unknown' };
    if (ended.state !== 'approved') return ended;
    // Nothing was sent. A later retry would run unseen, beside the agent's own.
    const reason = ended.reason ?? 'It could not be started.';
    const canceled = await asSystem(this.#services, tenantId, 'cancelAction', { action_id: action.id, reason });
    return isRefusal(canceled) ? { ...action, state: 'unknown' } : canceled;
  }

  async #awaitOutcome({ tenantId, caller }: Visitor, asked: Action): Promise<Refusable<Action>> {
    const request = { tenantId, caller, input: { action_id: asked.id } };
    const read = (): Promise<Refusable<Action>> =>
      viewAs(this.#services.storage, request, ['run'], (draft, principal) => {
        const found = findAction(draft, principal, asked.id);
        return isRefusal(found) ? found : actionView(draft, principal, found);
      });

    let action: Refusable<Action> = asked;
    // The claim lets only one of this caller, any other and the worker through. Retries keep to the worker's pace.
    if (asked.state === 'approved' && asked.attempt === 0) {
      action = await this.#tools.execute(tenantId, asked.id).then(read).catch(asOutage);
    }
    for (const waitMs of WAITS_MS) {
      if (isRefusal(action) || action.state !== 'executing') break;
      action = await sleep(waitMs).then(read).catch(asOutage);
    }
    return action;
  }
}
