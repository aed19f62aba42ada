import { Text } from '@radix-ui/themes';
import type { ReactNode } from 'react';
import type { Action, Json } from '../api/client.ts';
import { useAction } from '../api/queries.ts';
import { differences } from '../format/json.ts';
import { formatMoney } from '../../../src/format/money.ts';
import { Field, Fields } from '../ui/fields.tsx';
import { JsonPath, JsonView } from '../ui/json-view.tsx';
import { Muted, Panel } from '../ui/layout.tsx';
import { Loaded } from '../ui/loaded.tsx';
import { SafeText } from '../ui/safe-text.tsx';
import { ActionLink } from './action-parts.tsx';

function Side({ label, value }: { label: string; value: Json | undefined }): ReactNode {
  return <Field label={label}>{value === undefined ? <Muted>not given</Muted> : <JsonView value={value} />}</Field>;
}

function Comparison({ replaced, edited }: { replaced: Action; edited: Action }): ReactNode {
  if (replaced.details_deleted) return <Muted>The request that this replaced was deleted on schedule.</Muted>;
  if (replaced.arguments === undefined) return <Muted>The request that this replaced is private.</Muted>;
  const [was, now] = [replaced, edited].map(({ money }) => money && formatMoney(money));
  return (
    <>
      {was && now && was !== now && <SafeText>{`The amount was ${was}, and is now ${now}.`}</SafeText>}
      {differences(replaced.arguments, edited.arguments).map(({ path, before, after }) => (
        <div className="change" key={JSON.stringify(path)}>
          <Text weight="bold">
            <JsonPath path={path} />
          </Text>
          <Fields>
            <Side label="Was" value={before} />
            <Side label="Now" value={after} />
          </Fields>
        </div>
      ))}
      {replaced.edited_from !== null && (
        <Muted>That version was itself an edit. Open it to see what changed before.</Muted>
      )}
    </>
  );
}

export function Changes({ fromId, edited }: { fromId: string; edited: Action }): ReactNode {
  return (
    <Panel title="What changed" control={<ActionLink id={fromId}>Previous version</ActionLink>}>
      <Loaded query={useAction(fromId)}>{(replaced) => <Comparison replaced={replaced} edited={edited} />}</Loaded>
    </Panel>
  );
}
