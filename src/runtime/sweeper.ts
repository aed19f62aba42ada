// Lets time act on the records that are due. Tenants are swept apart, so that one in trouble holds up no other.
import { isRefusal } from '../core/refusal.ts';
import { SECOND_MS } from '../core/time.ts';
import { sqlOn } from '../store/database.ts';
import { type Due, listDue } from '../store/queries.ts';
import { type Services, asSystem } from './services.ts';

const PAGE_SIZE = 1000;
const REST_AFTER_FAILURE_MS = 10 * SECOND_MS;

export class Sweeper {
  readonly #services: Services;
  readonly #underWay = new Map<string, Promise<void>>();
  readonly #restingUntilMs = new Map<string, number>();

  constructor(services: Services) {
    this.#services = services;
  }

  /** Starts the ticks, without waiting for them. */
  async sweep(): Promise<void> {
    const { database, clock } = this.#services.storage;
    for (const [tenantId, untilMs] of this.#restingUntilMs)
      if (Date.now() >= untilMs) this.#restingUntilMs.delete(tenantId);
    const due = await listDue(sqlOn(database), clock?.(), PAGE_SIZE, [
      ...this.#underWay.keys(),
      ...this.#restingUntilMs.keys(),
    ]);
    const byTenant = new Map<string, Due[]>(due.map(({ tenant_id }) => [tenant_id, []]));
    for (const record of due) byTenant.get(record.tenant_id)?.push(record);
    for (const [tenantId, records] of byTenant) {
      const ticking = this.#tick(tenantId, records).finally(() => this.#underWay.delete(tenantId));
      this.#underWay.set(tenantId, ticking);
    }
  }

  async finish(): Promise<void> {
    await Promise.all(this.#underWay.values());
  }

  async #tick(tenantId: string, records: Due[]): Promise<void> {
    const ticks = await Promise.allSettled(
      records.map(({ table, id }) => asSystem(this.#services, tenantId, 'tick', { table, id })),
    );
    const failed = ticks.find((tick) => tick.status === 'rejected' || isRefusal(tick.value));
    if (failed) this.#restingUntilMs.set(tenantId, Date.now() + REST_AFTER_FAILURE_MS);
    if (failed?.status === 'rejected')
      this.#services.log.error({ err: failed.reason, tenant: tenantId }, 'a tick failed');
  }
}
