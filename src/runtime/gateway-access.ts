// Lets a gateway reserve and settle for the holder of a run token, who may do neither alone.
import { LRUCache } from 'lru-cache';
import type { Bursar } from '../api/operations.ts';
import { BursarError } from '../api/problem.ts';
import { implementBursar } from '../api/routes.ts';
import type { Trace } from '../core/decide.ts';
import { UNAUTHENTICATED } from '../core/identity.ts';
import { type Refusable, isRefusal } from '../core/refusal.ts';
import { checkDispatch } from '../core/run-lifecycle.ts';
import { asOutage } from '../store/writer.ts';
import type { Dispatcher } from './dispatcher.ts';
import { insist } from './patience.ts';
import { viewAs } from './reads.ts';
import { type Access, type Services, overTheWire } from './services.ts';

export interface GatewayAccess {
  tenantId: string;
  runId: string;
  bursar: Bursar;
  /** Rejects unless the run could make a call. */
  checkOpen(): Promise<void>;
}

function orThrow<Value>(result: Refusable<Value>): Value {
  if (isRefusal(result)) throw new BursarError(result.problem);
  return result;
}

export class Gateways {
  readonly #services: Services;
  readonly #dispatcher: Dispatcher;
  /** By token hash. A token's run never changes, and each reservation checks the token again. */
  readonly #runIds = new LRUCache<string, string>({ max: 100_000 });

  constructor(services: Services, dispatcher: Dispatcher) {
    this.#services = services;
    this.#dispatcher = dispatcher;
  }

  #runOf({ tenantId = '', caller }: Access, mustBeOpen: boolean): Promise<Refusable<string>> {
    return viewAs(this.#services.storage, { tenantId, caller, input: {} }, ['run'], (draft, principal) => {
      const { runId } = principal as { runId: string };
      const run = mustBeOpen ? checkDispatch(draft, principal, draft.get('runs', runId)) : undefined;
      return isRefusal(run) ? run : runId;
    }).catch(asOutage);
  }

  async open(token: string | undefined, trace?: Trace): Promise<Refusable<GatewayAccess>> {
    const holder = this.#dispatcher.identify(token);
    if (isRefusal(holder) || holder.caller.kind !== 'token') return UNAUTHENTICATED;
    const { turnstile } = this.#services;
    const { tenantId = '' } = holder;
    const { tokenHash, credentialId } = holder.caller;
    const stranger = await this.#dispatcher.screen(holder);
    if (isRefusal(stranger)) return stranger;
    const runId = this.#runIds.get(tokenHash) ?? turnstile.learn(holder, await this.#runOf(holder, false));
    if (isRefusal(runId)) return runId;
    this.#runIds.set(tokenHash, runId);

    const bursar = implementBursar(async (name, request) => {
      // What was spent is reported even after the token is revoked, and through an outage.
      const isReport = name !== 'reserve';
      const caller = { kind: 'gateway', runId, credentialId: isReport ? undefined : credentialId } as const;
      const send = (): Promise<unknown> =>
        this.#dispatcher.invoke({ tenantId, caller }, name, overTheWire(request), trace);
      return orThrow(await (isReport ? insist(send, this.#services.stopped) : send()));
    });
    const checkOpen = async (): Promise<void> =>
      void orThrow(await turnstile.pass({ ...holder, tenantId }, () => this.#runOf(holder, true)).catch(asOutage));
    return { tenantId, runId, bursar, checkOpen };
  }
}
