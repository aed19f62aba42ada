import { defaultStringifySearch, useNavigate } from '@tanstack/react-router';
import { type ReactNode, useState } from 'react';
import type { EventFilter } from '../../api/client.ts';
import { Panel } from '../../ui/layout.tsx';
import { ManagePage } from '../parts/page.tsx';
import { ExportMenu, ExportStatus, useExport } from './export.tsx';
import { Filters, useFilter } from './filters.tsx';
import { Results } from './results.tsx';

export function AuditPage(): ReactNode {
  const filter = useFilter();
  const filterKey = JSON.stringify(filter);
  const navigate = useNavigate();
  const exporting = useExport(filter);
  // The same search once more finds what has happened since.
  const [repeats, setRepeats] = useState(0);
  function search(next: EventFilter): void {
    if (JSON.stringify(next) === filterKey) setRepeats(repeats + 1);
    else void navigate({ href: location.pathname + defaultStringifySearch(next) });
  }
  return (
    <ManagePage
      title="Audit log"
      hint="Every decision and change, with who made it. It holds no private content."
      control={<ExportMenu exporting={exporting} />}
    >
      <ExportStatus exporting={exporting} />
      <Filters key={filterKey} filter={filter} onSearch={search} />
      <Panel title="Events" hint="Newest first. Open one to see all of its data.">
        <Results key={`${repeats} ${filterKey}`} filter={filter} />
      </Panel>
    </ManagePage>
  );
}
