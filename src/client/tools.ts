// A tool in the caller's backend, from proposal to report. Only a claim that the server has just given runs it.
import type { Action, Claim } from '../api/actions.ts';
import type { Bursar, Request } from '../api/operations.ts';
import type { CodeStage } from '../api/policy.ts';
import { BursarError, type Problem } from '../api/problem.ts';
import type { Json, JsonObject } from '../api/values.ts';
import { NothingHappened, isUnavailable, notBursars } from './errors.ts';
import { stopsAgent, tellOutcome, tellRefusal, withEdit } from './tell-model.ts';

const MAX_REASON_LENGTH = 500;

type Awaitable<Value> = Value | Promise<Value>;

export interface Attempt {
  actionId: string;
  runId: string;
  /** The idempotency key for the provider. The same on every attempt. */
  providerKey: string;
}

export interface ToolHooks<Args = JsonObject, Result = unknown> {
  /** What the code really is. The default is `live`, which does not run where policy says `mock`. */
  stage?: CodeStage;
  /** Returns why the call is not eligible, if so. Runs when proposed and again before a later claim. */
  check?(args: Args, context: { runId: string }): Awaitable<string | undefined>;
  /** Loads what an approver sees. */
  describe?(args: Args, context: { runId: string }): Awaitable<{ facts?: JsonObject; resources?: string[] }>;
  /** What the call cost, in dollars. The default is the tool's `usd` in policy. */
  usd?(result: Result): string;
}

export interface BackendTool<Args = JsonObject, Result = unknown> extends ToolHooks<Args, Result> {
  name: string;
  /** Gets the approved arguments. A throw makes the outcome unknown, unless it is a `NothingHappened`. */
  execute(args: Args, attempt: Attempt): Awaitable<Result>;
}

/** `message` is what to tell a model. */
export type ToolResult<Result = unknown> =
  /** From an earlier call, `result` is the JSON that Bursar kept of it. */
  | { status: 'succeeded'; message: string; action: Action; result: Result }
  | { status: 'waiting' | 'submitted' | 'failed' | 'unknown'; message: string; action: Action; thrown?: unknown }
  | { status: 'refused'; message: string; action?: Action; problem?: Problem };

/** An action as it stands, with the claim that came with it, or else why there is none. */
export type Proposal = { action: Action; claim?: Claim } | { action?: undefined; refusal: BursarError };

const STATUS_BY_STATE = {
  pending: 'waiting',
  approved: 'waiting',
  rejected: 'refused',
  expired: 'refused',
  canceled: 'refused',
  executing: 'unknown',
  unknown: 'unknown',
  submitted: 'submitted',
  succeeded: 'succeeded',
  failed: 'failed',
} as const;

function resultOf<Result>(action: Action): ToolResult<Result> {
  const [status, message] = [STATUS_BY_STATE[action.state], tellOutcome(action)];
  return status === 'succeeded'
    ? { status, message, action, result: action.result as Result }
    : { status, message, action };
}

function refusalOf(error: unknown): BursarError {
  if (error instanceof BursarError && !stopsAgent(error)) return error;
  throw error;
}

const refused = (refusal: BursarError, action?: Action): ToolResult<never> => ({
  status: 'refused',
  message: tellRefusal(refusal),
  action,
  problem: refusal.problem,
});

/** An action that a person edited lives on as its replacement. */
export async function latestAction(bursar: Bursar, action_id: string): Promise<Action> {
  const action = await bursar.getAction({ action_id });
  return action.replaced_by === null ? action : latestAction(bursar, action.replaced_by);
}

export interface Call<Args> {
  run_id: string;
  arguments: Args;
  /** A repeat with the same key finds the first call's action. It costs two more round trips. */
  idempotency_key?: string | undefined;
}

async function whyIneligible<Args>(
  tool: ToolHooks<Args, never>,
  args: Args,
  runId: string,
): Promise<string | undefined> {
  const reason: unknown = await tool.check?.(args, { runId });
  if (reason === undefined) return undefined;
  // `false` and `null` could mean either answer.
  if (typeof reason !== 'string' || reason === '') throw new TypeError('check must return a reason, or undefined.');
  return reason.slice(0, MAX_REASON_LENGTH).replace(/\p{Surrogate}$/u, '');
}

/** A tool's check and facts move on once it has run, so a repeat of its call need not have the same body. */
async function firstCall(bursar: Bursar, refusal: BursarError, tool: string, args: unknown): Promise<Proposal> {
  const { code, action_id } = refusal.problem;
  if (code !== 'idempotency_mismatch' || action_id === undefined) return { refusal };
  const first = await bursar.getAction({ action_id });
  const isSame = first.tool === tool && JSON.stringify(first.arguments) === JSON.stringify(args);
  return isSame
    ? { action: first.replaced_by === null ? first : await latestAction(bursar, first.replaced_by) }
    : { refusal };
}

/** With `claim`, a tool that needs no person is claimed in the same round trip. */
export async function propose<Args>(
  bursar: Bursar,
  tool: ToolHooks<Args, never> & { name: string },
  { run_id, arguments: args, idempotency_key }: Call<Args>,
  claim: boolean,
): Promise<Proposal> {
  const ineligible = await whyIneligible(tool, args, run_id);
  const described = ineligible === undefined ? await tool.describe?.(args, { runId: run_id }) : undefined;
  const request = { run_id, tool: tool.name, arguments: args as JsonObject, stage: tool.stage ?? 'live' };
  try {
    // A replayed answer may be out of date, and would hand its claim to two callers.
    const action = await bursar.propose({
      ...request,
      facts: described?.facts,
      resources: described?.resources,
      ineligible,
      idempotency_key: idempotency_key ?? crypto.randomUUID(),
      claim: claim && idempotency_key === undefined,
    });
    if (!action?.hash) throw notBursars('proposal');
    if (idempotency_key !== undefined) return { action: await latestAction(bursar, action.id) };
    const { provider_key, attempt, stage, arguments: approved = {} } = action;
    return { action, claim: provider_key ? { provider_key, attempt, stage, arguments: approved } : undefined };
  } catch (error) {
    return firstCall(bursar, refusalOf(error), tool.name, args);
  }
}

/** Leaves a denial in the record for a call that never gets as far as a proposal. */
export async function recordRefusal(bursar: Bursar, run_id: string, tool: string, reason: string): Promise<void> {
  const request = { run_id, idempotency_key: crypto.randomUUID(), tool, arguments: {} };
  await bursar.propose({ ...request, ineligible: reason }).catch(refusalOf);
}

type Report = Request<'reportOutcome'> & { outcome: Action['state'] };

/** The tool has run, so its caller hears what it did even if Bursar cannot be told. The claim then lapses to unknown. */
async function report(bursar: Bursar, action: Action, bare: Report, detail: () => Partial<Report>): Promise<Action> {
  const send = async (): Promise<Action> => bursar.reportOutcome({ ...bare, ...detail() });
  return (
    send()
      // A result that cannot be stored, such as one past the size limit, must not hide that the tool ran.
      .catch((error: unknown) => (isUnavailable(error) ? Promise.reject(error) : bursar.reportOutcome(bare)))
      .catch(() => ({ ...action, state: bare.outcome, reason: null, attempt: bare.attempt }))
  );
}

async function perform<Args, Result>(
  bursar: Bursar,
  tool: BackendTool<Args, Result>,
  action: Action,
  claim: Claim,
): Promise<ToolResult<Result>> {
  if (!claim?.provider_key) throw notBursars('claim');
  const about = { action_id: action.id, attempt: claim.attempt };
  const attempt = { actionId: action.id, runId: action.run_id, providerKey: claim.provider_key };
  let result: Result;
  try {
    result = await tool.execute(claim.arguments as Args, attempt);
  } catch (thrown) {
    const isCertain = thrown instanceof NothingHappened;
    const status = isCertain ? 'failed' : 'unknown';
    const detail = isCertain ? { error: { reason: thrown.message }, usd: '0' } : {};
    const reported = await report(bursar, action, { ...about, outcome: status }, () => detail);
    return { status, message: tellOutcome({ ...reported, ...detail }), action: reported, thrown };
  }
  const detail = (): Partial<Report> => ({ result: result as Json, usd: tool.usd?.(result) });
  const reported = await report(bursar, action, { ...about, outcome: 'succeeded' }, detail);
  return {
    status: 'succeeded',
    action: reported,
    result,
    // On demand, since a result need not be JSON.
    get message() {
      return tellOutcome({ ...reported, result: result as Json });
    },
  };
}

/** Claims and runs the proposal if it is ready, and otherwise says where it stands. */
export async function complete<Args, Result>(
  bursar: Bursar,
  tool: BackendTool<Args, Result>,
  proposal: Proposal,
): Promise<ToolResult<Result>> {
  if (!proposal.action) return refused(proposal.refusal);
  const { action } = proposal;
  if (proposal.claim) return perform(bursar, tool, action, proposal.claim);
  if (action.runs_in === 'bursar' || action.state !== 'approved') return resultOf(action);

  const ineligible = await whyIneligible(tool, action.arguments as Args, action.run_id);
  const claiming = { action_id: action.id, idempotency_key: crypto.randomUUID(), stage: tool.stage ?? 'live' };
  const claim = await bursar.claim({ ...claiming, ineligible }).catch(refusalOf);
  if (!(claim instanceof BursarError)) return perform(bursar, tool, action, claim);
  // Someone else may have got there first, or the refusal may have canceled it.
  const now = await latestAction(bursar, action.id);
  return claim.code === 'wrong_state' ? resultOf(now) : refused(claim, now);
}

/** As `complete`, with a message that says so if a person edited the call. */
export async function completeAndTell<Args, Result>(
  bursar: Bursar,
  tool: BackendTool<Args, Result>,
  proposal: Proposal,
): Promise<ToolResult<Result>> {
  const done = await complete(bursar, tool, proposal);
  return done.action?.edited_from ? { ...done, message: withEdit(done.action, done.message) as string } : done;
}

/** Gives back a claim whose tool was never run. */
export async function giveBack(bursar: Bursar, proposal: Proposal): Promise<void> {
  if (!proposal.action || !proposal.claim) return;
  const about = { action_id: proposal.action.id, attempt: proposal.claim.attempt };
  await bursar.reportOutcome({ ...about, outcome: 'not_executed' }).catch(() => {});
}

/**
 * Proposes a call and, if it needs no person, claims, runs and reports it. It rejects, with nothing run, if
 * Bursar cannot be reached or the run has ended.
 */
export const callTool = async <Args, Result>(
  bursar: Bursar,
  tool: BackendTool<Args, Result>,
  call: Call<NoInfer<Args>>,
): Promise<ToolResult<Result>> => completeAndTell(bursar, tool, await propose(bursar, tool, call, true));

/** Goes on with a call that was waiting. However often it is called, the tool runs at most once. */
export async function resumeTool<Args, Result>(
  bursar: Bursar,
  tool: BackendTool<Args, Result>,
  actionId: string,
): Promise<ToolResult<Result>> {
  const action = await latestAction(bursar, actionId);
  if (action.tool !== tool.name) throw new TypeError(`${actionId} is a call of "${action.tool}", not "${tool.name}".`);
  return completeAndTell(bursar, tool, { action });
}
