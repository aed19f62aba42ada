// The one door to every operation: it validates a request and hands it to the writer or a read.
import { timingSafeEqual } from 'node:crypto';
import type { z } from 'zod';
import { type Bursar, type Input, type OperationName, type Output, operations } from '../api/operations.ts';
import { BursarError, problem } from '../api/problem.ts';
import { OPERATION_NAMES, ROUTES, implementBursar, pathParameters } from '../api/routes.ts';
import type { Command } from '../core/decide.ts';
import { sha256 } from '../core/hashing.ts';
import { UNAUTHENTICATED, readToken } from '../core/identity.ts';
import { receiptFor } from '../core/receipts.ts';
import { type Refusable, Refusal, isRefusal, refuse } from '../core/refusal.ts';
import { type CommandName, RULES } from '../core/rules.ts';
import { parse } from '../core/validation.ts';
import { read } from '../store/reader.ts';
import { DatabaseUnavailable } from '../store/database.ts';
import { unavailable } from '../store/writer.ts';
import type { AgentHost } from './agent-host.ts';
import { type ReadName, performRead, viewBudgets } from './reads.ts';
import { type Access, type Services, overTheWire } from './services.ts';
import type { ToolRunner } from './tool-runner.ts';

const ADMIN: Access = { caller: { kind: 'admin' } };
const INTERNAL = new Refusal(problem('internal', 'Bursar failed on this call. The cause is in its log.'), null);

const PARAMETERS = new Map(OPERATION_NAMES.map((name) => [name, pathParameters(ROUTES[name])]));

/** Every field of a request that the dispatcher itself reads is a string. */
type Fields = Record<string, string | undefined>;

export class Dispatcher {
  readonly #services: Services;
  readonly #tools: ToolRunner;
  readonly #agents: AgentHost;
  readonly #adminTokenHash: Buffer | undefined;

  constructor(services: Services, hosted: { tools: ToolRunner; agents: AgentHost }, adminToken: string | undefined) {
    this.#services = services;
    this.#tools = hosted.tools;
    this.#agents = hosted.agents;
    this.#adminTokenHash = adminToken === undefined ? undefined : Buffer.from(sha256(adminToken));
  }

  /** Says whose token this claims to be. Any but the admin's is checked later, under its tenant's lock. */
  identify(token: string | undefined): Access | undefined {
    if (token === undefined) return undefined;
    const claimed = readToken(token);
    if (claimed || !this.#adminTokenHash) return claimed;
    return timingSafeEqual(Buffer.from(sha256(token)), this.#adminTokenHash) ? ADMIN : undefined;
  }

  /** Never rejects: every failure is a refusal. */
  async invoke(
    access: Access | undefined,
    name: OperationName,
    request: unknown,
    traceId?: string,
  ): Promise<Refusable<unknown>> {
    if (!access) return UNAUTHENTICATED;
    try {
      const input = parse(operations[name].input as z.ZodType<Fields>, request);
      if (isRefusal(input)) return input;
      const { caller } = access;
      const tenantId = access.tenantId ?? (name === 'createTenant' ? input.id : input.tenant);
      if (tenantId === undefined) {
        return refuse('forbidden', "The admin token only configures tenants. Use one of the tenant's keys.");
      }
      if (!Object.hasOwn(RULES, name)) {
        return await performRead(this.#services.storage, {
          name: name as ReadName,
          tenantId,
          caller,
          input: input as Input<ReadName>,
        });
      }
      const key = input.idempotency_key;
      const route = [name, ...(PARAMETERS.get(name) ?? []).map((parameter) => input[parameter] ?? '')];
      const receipt = key === undefined ? undefined : receiptFor(route, key, input);
      return await this.#command({ name: name as CommandName, tenantId, caller, input, receipt, traceId });
    } catch (error) {
      this.#services.log.error({ err: error, operation: name }, 'a call failed');
      return error instanceof DatabaseUnavailable ? unavailable('The database did not answer.') : INTERNAL;
    }
  }

  connect(access: Access | undefined): Bursar {
    return implementBursar(async (name, request) => {
      const result = await this.invoke(access, name, overTheWire(request));
      if (isRefusal(result)) throw new BursarError(overTheWire(result.problem));
      return overTheWire(result);
    });
  }

  get admin(): Bursar {
    return this.connect(ADMIN);
  }

  /** A few commands need work outside the tenant's lock, before or after. */
  #command(command: Command): Promise<Refusable<unknown>> {
    if (command.name === 'propose') return this.#propose(command as Command<'propose'>);
    if (command.name === 'startRun') return this.#startRun(command as Command<'startRun'>);
    if (command.name === 'putBudget') return this.#putBudget(command as Command<'putBudget'>);
    return this.#services.writer.submit(command);
  }

  async #propose(command: Command<'propose'>): Promise<Refusable<Output<'propose'>>> {
    const { tenantId, caller, input } = command;
    const prepared = await this.#tools.prepare(tenantId, caller, input);
    if (isRefusal(prepared)) return prepared;
    const action = await this.#services.writer.submit({ ...command, input: { ...input, prepared } });
    if (isRefusal(action) || action.runs_in === 'backend' || action.state !== 'approved') return action;
    // An allowed tool runs at once, so that its caller has the result in this answer.
    await this.#tools.execute(tenantId, action.id);
    return performRead(this.#services.storage, {
      name: 'getAction',
      tenantId,
      caller,
      input: { action_id: action.id },
    });
  }

  async #startRun(command: Command<'startRun'>): Promise<Refusable<Output<'startRun'>>> {
    const input: Input<'startRun'> = command.input;
    const hosted = input.input === undefined ? undefined : this.#agents.prepare(input.agent, input.input);
    return isRefusal(hosted) ? hosted : this.#services.writer.submit({ ...command, input: { ...input, hosted } });
  }

  async #putBudget(command: Command<'putBudget'>): Promise<Refusable<Output<'putBudget'> | undefined>> {
    const budget = await this.#services.writer.submit(command);
    if (isRefusal(budget)) return budget;
    return (await read(this.#services.storage, command.tenantId, [], (snapshot) => viewBudgets(snapshot, [budget])))[0];
  }
}
