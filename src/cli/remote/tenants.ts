import type { Command } from 'commander';
import { formatUsd } from '../../format/money.ts';
import { reasonFlag } from './flags.ts';
import { collect } from '../../client/pages.ts';
import { type Session, remote } from './session.ts';
import { inline } from './text.ts';

async function listTenants(session: Session): Promise<void> {
  await session.printList(
    await collect(session.bursar.listTenants),
    {
      TENANT: ({ id }) => id,
      'TIME ZONE': ({ time_zone }) => time_zone,
      TODAY: ({ usd_today }) => formatUsd(usd_today),
      '30 DAYS': ({ usd_30_days }) => formatUsd(usd_30_days),
      FROZEN: ({ frozen }) => frozen?.reason,
    },
    'No tenants. Add one with: bursar tenants create <id>',
  );
}

async function createTenant(session: Session, id: string, flags: { timeZone: string }): Promise<void> {
  const tenant = await session.bursar.createTenant({ id, time_zone: flags.timeZone });
  await session.print(tenant, inline(`Created the tenant ${id}, in the time zone ${tenant.time_zone}.`));
}

const setFrozen =
  (frozen: boolean) =>
  async (session: Session, tenant: string, { reason }: { reason: string }): Promise<void> => {
    const answer = await session.clientFor(tenant).freezeTenant({ tenant, frozen, reason });
    await session.print(answer, inline(`The tenant ${tenant} is ${frozen ? 'frozen' : 'no longer frozen'}.`));
  };

export function addTenantCommands(tenants: Command): void {
  tenants.command('list').description('list tenants, with what each has spent').action(remote(listTenants));
  tenants
    .command('create <id>')
    .description('create a tenant, which inherits the default policy and budgets')
    .option('--time-zone <zone>', 'where its days begin, such as Europe/Amsterdam', 'UTC')
    .action(remote(createTenant));
  tenants
    .command('freeze <id>')
    .description("refuse all of a tenant's new work")
    .addOption(reasonFlag())
    .action(remote(setFrozen(true)));
  tenants
    .command('unfreeze <id>')
    .description('allow its work again')
    .addOption(reasonFlag())
    .action(remote(setFrozen(false)));
}
