import { Tabs } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import { type Output, type Policy, bursar } from '../../api/client.ts';
import { useViewer } from '../../session/identity.ts';
import { Muted, Panel } from '../../ui/layout.tsx';
import { Loaded } from '../../ui/loaded.tsx';
import { PagedList } from '../../ui/paged-list.tsx';
import { SafeText } from '../../ui/safe-text.tsx';
import { Age } from '../../ui/time.tsx';
import { actorInWords } from '../parts/actor.ts';
import { Disclosure, Item, ManagePage, Tag } from '../parts/page.tsx';
import { useIsAdmin, useList, usePolicy } from '../queries.ts';
import { Difference, VersionDifference } from './difference.tsx';
import { PolicyEditor } from './policy-editor.tsx';

function WholePolicy({ policy, marksBeyond = policy }: { policy: Policy; marksBeyond?: Policy }): ReactNode {
  if (Object.keys(policy).length === 0) return <Muted>It is empty.</Muted>;
  return <Difference from={marksBeyond} to={policy} showsAll />;
}

function Versions({ current }: { current: number }): ReactNode {
  const versions = useList(['versions'], bursar.listPolicyVersions, ({ version }) => String(version));
  return (
    <Panel title="Versions" hint="Newest first.">
      <PagedList query={versions} empty="There are no versions.">
        {({ version, author, created_at }) => (
          <Item
            name={`Version ${version}`}
            tags={version === current && <Tag color="green">In force</Tag>}
            meta={
              <span>
                <Age verb="Saved" since={created_at} /> by <SafeText>{actorInWords(author)}</SafeText>
              </span>
            }
          >
            <Disclosure summary="What changed">
              <VersionDifference from={version - 1} to={version} />
            </Disclosure>
          </Item>
        )}
      </PagedList>
    </Panel>
  );
}

function PolicyTabs({ current }: { current: Output<'getPolicy'> }): ReactNode {
  const { tenant, member } = useViewer();
  return (
    <Tabs.Root defaultValue="own" className="m-stack">
      <Tabs.List>
        <Tabs.Trigger value="own">Policy</Tabs.Trigger>
        <Tabs.Trigger value="effective">In effect</Tabs.Trigger>
        <Tabs.Trigger value="versions">Versions</Tabs.Trigger>
      </Tabs.List>
      <Tabs.Content value="own">
        {useIsAdmin() ? (
          <PolicyEditor key={`${tenant}/${member}`} current={current} />
        ) : (
          <Panel title="This tenant’s policy" hint={`Version ${current.version}. Only an admin can change it.`}>
            <WholePolicy policy={current.policy} />
          </Panel>
        )}
      </Tabs.Content>
      <Tabs.Content value="effective">
        <Panel title="Policy in effect" hint="Lines marked + are inherited from the platform’s defaults.">
          <WholePolicy policy={current.effective} marksBeyond={current.policy} />
        </Panel>
      </Tabs.Content>
      <Tabs.Content value="versions">
        <Versions current={current.version} />
      </Tabs.Content>
    </Tabs.Root>
  );
}

export function PolicyPage(): ReactNode {
  return (
    <ManagePage title="Policy" hint="Which tools agents may use, who must approve them, and the limits of a run.">
      <Loaded query={usePolicy()}>{(current) => <PolicyTabs current={current} />}</Loaded>
    </ManagePage>
  );
}
