// The one door to every operation: it validates a request and hands it to the writer or a read.
import type { z } from 'zod';
import { CYCLES_ROUTES, type CyclesName, cyclesRequests } from '../api/cycles.ts';
import { asBody } from '../api/json-limits.ts';
import { type Bursar, type Input, type OperationName, operations } from '../api/operations.ts';
import { BursarError, problem } from '../api/problem.ts';
import { OPERATION_NAMES, ROUTES, type Route, implementBursar, pathParameters } from '../api/routes.ts';
import { TENANT_ID_PATTERN } from '../api/values.ts';
import type { Trace } from '../core/decide.ts';
import { isSameSecret } from '../core/hashing.ts';
import { UNAUTHENTICATED, readToken } from '../core/identity.ts';
import { PLATFORM_ID } from '../core/platform.ts';
import { receiptFor } from '../core/receipts.ts';
import { type Refusable, Refusal, invalid, isRefusal, notFound, refuse } from '../core/refusal.ts';
import { type CommandName, RULES } from '../core/rules.ts';
import { parse } from '../core/validation.ts';
import { DatabaseUnavailable, Overloaded } from '../store/database.ts';
import { LACKS_KEY, MissingKey } from '../store/vault.ts';
import { asOutage, unavailable } from '../store/writer.ts';
import type { Accounts } from './accounts.ts';
import { Gateways } from './gateway-access.ts';
import { type Parts, type Perform, performerOf } from './performer.ts';
import { viewAs } from './reads.ts';
import { listTenants } from './reports.ts';
import { type Access, type Services, overTheWire } from './services.ts';
import { activeTrace } from './tracing.ts';

const ADMIN: Access = { caller: { kind: 'admin' } };
const INTERNAL = new Refusal(problem('internal', 'Bursar failed on this call. The cause is in its log.'), null);

/** Every field of a request that the dispatcher itself reads is a string. */
type Fields = Record<string, string | undefined>;

type CallName = OperationName | CyclesName;

/** What the platform's owner may do across tenants from the console. */
const OWNER_CALLS: CallName[] = ['listTenants', 'freezeTenant'];

interface Call {
  schema: z.ZodType<Fields>;
  parameters: string[];
  isForPlatform: boolean;
  isBrake: boolean;
}

const describe = (name: string, schema: z.ZodType, route: Route): Call => ({
  schema: schema as z.ZodType<Fields>,
  parameters: pathParameters(route),
  isForPlatform: route.path.startsWith('/platform/'),
  isBrake: name in RULES && RULES[name as CommandName].brake === true,
});

const CALLS = Object.fromEntries([
  ...OPERATION_NAMES.map((name) => [name, describe(name, operations[name].input, ROUTES[name])]),
  ...Object.entries(CYCLES_ROUTES).map(([name, route]) => [
    name,
    describe(name, cyclesRequests[name as CyclesName], route),
  ]),
]) as Record<CallName, Call>;

/** A tenant's own credential acts in that tenant. The admin token and platform keys name one. */
function tenantFor({ tenantId, caller }: Access, name: CallName, input: Fields): Refusable<string> {
  const { isForPlatform, parameters } = CALLS[name];
  if (caller.kind === 'admin' && isForPlatform) return PLATFORM_ID;
  if (caller.kind === 'platform' && isForPlatform) return refuse('forbidden', 'This call needs the admin token.');
  if (caller.kind !== 'admin' && caller.kind !== 'platform' && caller.kind !== 'owner') return tenantId as string;
  const inPath = parameters.includes('tenant') ? input.tenant : undefined;
  const named = name === 'createTenant' ? input.id : (tenantId ?? inPath);
  if (named !== undefined) return TENANT_ID_PATTERN.test(named) ? named : notFound('tenant');
  if (caller.kind === 'platform') return invalid('Bursar-Tenant', 'is required with a platform key');
  return refuse(
    'forbidden',
    "Use one of the tenant's keys, or name the tenant in Bursar-Tenant to read its configuration.",
  );
}

export class Dispatcher {
  readonly gateways: Gateways;
  /** Hears of every answer, for metrics. */
  onAnswer: ((name: string, code: string, tookMs: number) => void) | undefined;
  readonly #services: Services;
  readonly #accounts: Accounts;
  readonly #perform: Perform;
  readonly #adminToken: string | undefined;

  constructor(services: Services, parts: Parts, adminToken: string | undefined) {
    this.gateways = new Gateways(services, this);
    this.#services = services;
    this.#accounts = parts.accounts;
    this.#perform = performerOf(services, parts);
    this.#adminToken = adminToken;
  }

  /** Says whose token this claims to be. Any but the admin's is checked later, with its tenant's state. */
  identify(token: string | undefined, namedTenant?: string): Refusable<Access> {
    const access =
      token === undefined ? undefined : (readToken(token) ?? (isSameSecret(token, this.#adminToken) && ADMIN));
    if (!access) return UNAUTHENTICATED;
    if (namedTenant === undefined || namedTenant === access.tenantId) return access;
    if (access.tenantId === undefined) return { ...access, tenantId: namedTenant };
    return refuse('forbidden', 'This credential belongs to another tenant than the one in Bursar-Tenant.');
  }

  /** Checks a credential before a large body is read for it, and says whose room that body takes. */
  async screen(access: Refusable<Access>): Promise<Refusable<string>> {
    if (isRefusal(access)) return access;
    const refusal = await Promise.resolve(this.#services.turnstile.screen(access)).catch(asOutage);
    return refusal ?? access.tenantId ?? PLATFORM_ID;
  }

  /** Never rejects: every failure is a refusal. */
  async invoke(
    access: Refusable<Access>,
    name: CallName,
    request: unknown,
    trace?: Trace,
  ): Promise<Refusable<unknown>> {
    const startMs = performance.now();
    const result = await this.#answer(access, name, request, trace);
    this.onAnswer?.(name, isRefusal(result) ? result.problem.code : 'ok', performance.now() - startMs);
    return result;
  }

  async #answer(
    access: Refusable<Access>,
    name: CallName,
    request: unknown,
    trace?: Trace,
  ): Promise<Refusable<unknown>> {
    if (isRefusal(access)) return access;
    try {
      const { schema, parameters, isBrake } = CALLS[name];
      const { turnstile } = this.#services;
      const stranger = await turnstile.screen(access);
      if (stranger) return stranger;
      const input = isRefusal(request) ? request : parse(schema, request);
      if (isRefusal(input)) return input;
      const acting = (OWNER_CALLS.includes(name) && (await this.#accounts.asOwner(access))) || access;
      if (name === 'listTenants') return await this.#listTenants(acting, input as never);
      const tenantId = tenantFor(acting, name, input);
      if (isRefusal(tenantId)) return tenantId;
      const tooFast = isBrake ? undefined : turnstile.count(acting, tenantId);
      if (tooFast) return tooFast;
      const { caller } = acting;
      const key = input.idempotency_key;
      const receipt =
        key === undefined || !(name in RULES)
          ? undefined
          : receiptFor([name, ...parameters.map((part) => input[part] ?? '')], key, input);
      return turnstile.learn(access, await this.#perform({ name, tenantId, caller, input, receipt, trace }));
    } catch (error) {
      if (!(error instanceof Overloaded)) this.#services.log.error({ err: error, operation: name }, 'a call failed');
      if (error instanceof MissingKey) return unavailable(LACKS_KEY);
      return error instanceof DatabaseUnavailable ? asOutage(error) : INTERNAL;
    }
  }

  async #listTenants({ caller }: Access, input: Input<'listTenants'>): Promise<Refusable<unknown>> {
    const { storage } = this.#services;
    if (caller.kind !== 'admin' && caller.kind !== 'owner' && caller.kind !== 'platform') {
      return refuse('forbidden', "This call needs the admin token, a platform key or the platform's owner.");
    }
    const refusal = await viewAs(storage, { tenantId: PLATFORM_ID, caller, input }, [caller.kind], () => undefined);
    return refusal ?? listTenants(storage, input);
  }

  connect(access: Refusable<Access>, trace?: Trace): Bursar {
    return implementBursar(async (name, request) => {
      const result = await this.invoke(access, name, asBody(request), trace ?? activeTrace());
      if (isRefusal(result)) throw new BursarError(overTheWire(result.problem));
      return overTheWire(result);
    });
  }

  /** The admin token's view when it names a tenant, which lets it read that tenant's configuration. */
  adminIn(tenantId: string): Bursar {
    return this.connect({ ...ADMIN, tenantId });
  }

  get admin(): Bursar {
    return this.connect(ADMIN);
  }
}
