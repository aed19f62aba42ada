import { TextField } from '@radix-ui/themes';
import { type ReactNode, useState } from 'react';
import { type TenantSummary, bursar } from '../../api/client.ts';
import { useViewer } from '../../session/identity.ts';
import { Panel } from '../../ui/layout.tsx';
import { Notice } from '../../ui/notice.tsx';
import { PagedList } from '../../ui/paged-list.tsx';
import { FreezeNotice, FreezeTenant } from '../parts/freeze.tsx';
import { Item, ManagePage, Tag } from '../parts/page.tsx';
import { fromQuantity } from '../../../../src/api/amounts.ts';
import { counted, formatSpend, sum } from '../parts/quantity.ts';
import { Totals } from '../parts/totals.tsx';
import { useList } from '../queries.ts';

function TenantItem({ tenant: { id, frozen, usd_today, usd_30_days } }: { tenant: TenantSummary }): ReactNode {
  const spend = (
    <>
      <span>
        <span className="amount">{formatSpend(fromQuantity(usd_today))}</span> today
      </span>
      <span>
        <span className="amount">{formatSpend(fromQuantity(usd_30_days))}</span> in 30 days
      </span>
    </>
  );
  return (
    <Item
      name={id}
      tags={frozen && <Tag color="red">Frozen</Tag>}
      meta={spend}
      controls={<FreezeTenant tenant={id} frozen={frozen} />}
    >
      {frozen && <FreezeNotice frozen={frozen} />}
    </Item>
  );
}

function Tenants(): ReactNode {
  const [typed, setTyped] = useState('');
  const starts_with = typed.trim() || undefined;
  const query = useList(
    ['tenants', starts_with],
    (paging) => bursar.listTenants({ ...paging, starts_with }),
    ({ id }) => id,
    { isReport: true },
  );
  const tenants = query.data?.pages.flatMap(({ items }) => items) ?? [];
  const scope =
    query.hasNextPage || starts_with ? `only the ${counted(tenants.length, 'tenant')} listed` : 'across all tenants';
  const total = (field: 'usd_today' | 'usd_30_days'): string =>
    query.data ? formatSpend(sum(tenants.map((tenant) => tenant[field]))) : '–';
  const search = (
    <TextField.Root
      type="search"
      aria-label="Tenant ID starts with"
      placeholder="ID starts with…"
      autoCapitalize="none"
      maxLength={64}
      value={typed}
      onChange={(event) => setTyped(event.target.value)}
    />
  );
  return (
    <>
      <Totals
        totals={[
          ['Today', total('usd_today'), scope],
          ['Last 30 days', total('usd_30_days'), scope],
        ]}
      />
      <Panel title="Tenants" hint="Each day follows the tenant’s own time zone." control={search}>
        <PagedList query={query} empty="No tenant’s ID starts with that.">
          {(tenant) => <TenantItem tenant={tenant} />}
        </PagedList>
      </Panel>
    </>
  );
}

export function PlatformPage(): ReactNode {
  return (
    <ManagePage title="Platform" hint="What every tenant spends. Sums above $1 are rounded to the cent.">
      {useViewer().is_owner ? (
        <Tenants />
      ) : (
        <Notice color="gray">Only the platform’s owner can see all tenants.</Notice>
      )}
    </ManagePage>
  );
}
