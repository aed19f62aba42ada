// The one door to every operation: it validates a request and hands it to the writer or a read.
import { timingSafeEqual } from 'node:crypto';
import type { z } from 'zod';
import { CYCLES_ROUTES, type CyclesName, cyclesRequests } from '../api/cycles.ts';
import { type Bursar, type Input, type OperationName, type Output, operations } from '../api/operations.ts';
import { BursarError, problem } from '../api/problem.ts';
import { OPERATION_NAMES, ROUTES, type Route, implementBursar, pathParameters } from '../api/routes.ts';
import { TENANT_ID_PATTERN } from '../api/values.ts';
import type { Command, Trace } from '../core/decide.ts';
import { sha256 } from '../core/hashing.ts';
import { UNAUTHENTICATED, readToken } from '../core/identity.ts';
import { PLATFORM_ID } from '../core/platform.ts';
import { receiptFor } from '../core/receipts.ts';
import { type Refusable, Refusal, invalid, isRefusal, notFound, refuse } from '../core/refusal.ts';
import { type CommandName, RULES } from '../core/rules.ts';
import { parse } from '../core/validation.ts';
import { DatabaseUnavailable } from '../store/database.ts';
import { unavailable } from '../store/writer.ts';
import type { AgentHost } from './agent-host.ts';
import { type ReadName, performRead } from './reads.ts';
import { type Access, type Services, overTheWire } from './services.ts';
import type { ToolRunner } from './tool-runner.ts';

const ADMIN: Access = { caller: { kind: 'admin' } };
const INTERNAL = new Refusal(problem('internal', 'Bursar failed on this call. The cause is in its log.'), null);

/** Every field of a request that the dispatcher itself reads is a string. */
type Fields = Record<string, string | undefined>;

type CallName = OperationName | CyclesName;

interface Call {
  schema: z.ZodType<Fields>;
  parameters: string[];
  isForPlatform: boolean;
}

const describe = (schema: z.ZodType, route: Route): Call => ({
  schema: schema as z.ZodType<Fields>,
  parameters: pathParameters(route),
  isForPlatform: route.path.startsWith('/platform/'),
});

const CALLS = Object.fromEntries([
  ...OPERATION_NAMES.map((name) => [name, describe(operations[name].input, ROUTES[name])]),
  ...Object.entries(CYCLES_ROUTES).map(([name, route]) => [name, describe(cyclesRequests[name as CyclesName], route)]),
]) as Record<CallName, Call>;

/** A tenant's own credential acts in that tenant. The admin token and platform keys name one. */
function tenantFor({ tenantId, caller }: Access, name: CallName, input: Fields): Refusable<string> {
  const { isForPlatform, parameters } = CALLS[name];
  if (caller.kind === 'admin' && isForPlatform) return PLATFORM_ID;
  if (caller.kind === 'platform' && isForPlatform) return refuse('forbidden', 'This call needs the admin token.');
  if (caller.kind !== 'admin' && caller.kind !== 'platform') return tenantId as string;
  const inPath = parameters.includes('tenant') ? input.tenant : undefined;
  const named = name === 'createTenant' ? input.id : (tenantId ?? inPath);
  if (named !== undefined) return TENANT_ID_PATTERN.test(named) ? named : notFound('tenant');
  if (caller.kind === 'platform') return invalid('Bursar-Tenant', 'is required with a platform key');
  return refuse('forbidden', "The admin token only configures tenants. Use one of the tenant's keys.");
}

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

  /** Says whose token this claims to be. Any but the admin's is checked later, with its tenant's state. */
  identify(token: string | undefined, namedTenant?: string): Refusable<Access> {
    const access = token === undefined ? undefined : (readToken(token) ?? this.#adminAccess(token));
    if (!access) return UNAUTHENTICATED;
    if (namedTenant === undefined || namedTenant === access.tenantId) return access;
    if (access.tenantId === undefined) return { ...access, tenantId: namedTenant };
    return refuse('forbidden', 'This credential belongs to another tenant than the one in Bursar-Tenant.');
  }

  #adminAccess(token: string): Access | undefined {
    return this.#adminTokenHash && timingSafeEqual(Buffer.from(sha256(token)), this.#adminTokenHash)
      ? ADMIN
      : undefined;
  }

  /** Never rejects: every failure is a refusal. */
  async invoke(
    access: Refusable<Access>,
    name: CallName,
    request: unknown,
    trace?: Trace,
  ): Promise<Refusable<unknown>> {
    if (isRefusal(access)) return access;
    try {
      const { schema, parameters } = CALLS[name];
      const input = isRefusal(request) ? request : parse(schema, request);
      if (isRefusal(input)) return input;
      const tenantId = tenantFor(access, name, input);
      if (isRefusal(tenantId)) return tenantId;
      const { caller } = access;
      if (!Object.hasOwn(RULES, name)) {
        return await performRead(this.#services.storage, {
          name: name as ReadName,
          tenantId,
          caller,
          input: input as never,
        });
      }
      const key = input.idempotency_key;
      const receipt =
        key === undefined ? undefined : receiptFor([name, ...parameters.map((part) => input[part] ?? '')], key, input);
      return await this.#command({ name: name as CommandName, tenantId, caller, input, receipt, trace });
    } catch (error) {
      this.#services.log.error({ err: error, operation: name }, 'a call failed');
      return error instanceof DatabaseUnavailable ? unavailable('The database did not answer.') : INTERNAL;
    }
  }

  connect(access: Refusable<Access>): Bursar {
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
    if (command.name === 'dryRun') return this.#dryRun(command as Command<'dryRun'>);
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

  #dryRun(command: Command<'dryRun'>): Promise<Refusable<Output<'dryRun'>>> {
    const { input } = command;
    return this.#services.writer.submit({ ...command, input: { ...input, code: this.#tools.codeOf(input.tool) } });
  }
}
