import { Button } from '@radix-ui/themes';
import { type ReactNode, useState } from 'react';
import type { Action } from '../api/client.ts';
import { useRelatedActions } from '../api/queries.ts';
import { Muted, Panel } from '../ui/layout.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { ActionRow } from './action-list.tsx';

const SHOWN_AT_FIRST = 4;

const neededApproval = ({ role, auto_rule }: Action): boolean => role !== null || auto_rule !== null;

export function RelatedActions({ action }: { action: Action }): ReactNode {
  const [showsAll, setShowsAll] = useState(false);
  return (
    <Panel title="Other actions on the same resources" hint={<SafeText>{action.resources.join(', ')}</SafeText>}>
      <Loaded query={useRelatedActions(action)}>
        {({ items, isPartial }) => {
          // Routine lookups must not push an earlier payment out of sight.
          const weighty = items.filter(neededApproval);
          const ranked = [...weighty, ...items.filter((item) => !neededApproval(item))];
          const shown = showsAll ? ranked : ranked.slice(0, SHOWN_AT_FIRST);
          return (
            <>
              {items.length === 0 ? (
                <Muted>None found.</Muted>
              ) : (
                <ul className="rows">
                  {shown.map((item) => (
                    <li key={item.id}>
                      <ActionRow action={item} />
                    </li>
                  ))}
                </ul>
              )}
              {shown.length < items.length && (
                <Button variant="soft" onClick={() => setShowsAll(true)}>
                  Show {items.length - shown.length} more
                </Button>
              )}
              {isPartial && (
                <Muted>There may be more: this covers only the newest actions on the first resources.</Muted>
              )}
            </>
          );
        }}
      </Loaded>
    </Panel>
  );
}
