// What the script that makes a release's fixture and the test that opens it must agree on.
import { sha256 } from '../../src/core/hashing.ts';
import { MOCK_SCHEMA } from '../../src/providers/mock/schema.ts';
import { BURSAR_SCHEMA } from '../../src/store/migrations/index.ts';
import { SUPPORT_SCHEMA } from '../../src/support/tickets.ts';

export const RELEASES = 'test/fixtures/releases';

export const migrationDigests = () =>
  Object.fromEntries(
    [BURSAR_SCHEMA, SUPPORT_SCHEMA, MOCK_SCHEMA].flatMap(({ name, migrations }) =>
      migrations.map((text, index) => [`${name} ${index + 1}`, sha256(text)]),
    ),
  );

const pick = ({ items }, fields) =>
  items.map((item) => Object.fromEntries(fields.split(' ').map((field) => [field, item[field] ?? null])));

/** A tenant as its backend reads it. */
export async function readTenant(service) {
  const all = { limit: 200 };
  const { items } = await service.listRuns(all);
  const runs = { items: await Promise.all(items.map(({ id }) => service.getRun({ run_id: id }))) };
  return {
    runs: pick(runs, 'id agent status output reserved_usd settled_usd'),
    actions: pick(await service.listActions(all), 'id tool state hash arguments summary result'),
    reservations: pick(await service.listReservations(all), 'id state usd').map((hold) =>
      Object.values(hold).join(' '),
    ),
    budgets: pick(await service.listBudgets(), 'name limit settled reserved'),
    lastEvent: pick(await service.listEvents({ order: 'desc', limit: 1 }), 'seq hash')[0],
  };
}
