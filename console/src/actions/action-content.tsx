// The private parts of an action, each under the name of whoever wrote it.
import type { ReactNode } from 'react';
import type { Action } from '../api/client.ts';
import { formatMoney } from '../../../src/format/money.ts';
import { listInWords } from '../../../src/format/text.ts';
import { Field, Fields } from '../ui/fields.tsx';
import { JsonView } from '../ui/json-view.tsx';
import { Muted, Panel } from '../ui/layout.tsx';
import { Notice } from '../ui/notice.tsx';
import { SafeText } from '../ui/safe-text.tsx';

export function Outcome({ action: { result, error, note } }: { action: Action }): ReactNode {
  return (
    <>
      {result !== undefined && (
        <Panel title="Result" hint="Reported by the tool.">
          <JsonView value={result} />
        </Panel>
      )}
      {error !== undefined && (
        <Panel title="Error" hint="Reported by the tool.">
          <JsonView value={error} />
        </Panel>
      )}
      {note !== undefined && (
        <Panel title="Note for the agent">
          <SafeText>{note}</SafeText>
        </Panel>
      )}
    </>
  );
}

export function Proposal({ action }: { action: Action }): ReactNode {
  const { facts, money, role } = action;
  if (action.details_deleted) return <Notice color="gray">The details of this action were deleted on schedule.</Notice>;
  if (action.arguments === undefined) {
    return (
      <Notice color="gray">
        The details of this action are private. They are shown only to whoever started its run, to admins
        {role !== null && ` and to members with the role “${role}”`}.
      </Notice>
    );
  }
  const isEdited = action.edited_from !== null;
  const authorship = isEdited
    ? `Written by the model, then edited by ${listInWords(action.editors)}.`
    : 'Written by the model.';
  return (
    <>
      <Panel title="Request" hint={<SafeText>{`${authorship} The tool receives exactly this.`}</SafeText>} byModel>
        <JsonView value={action.arguments} />
        {money && (
          <Muted>
            The amount is in minor units: {money.amount_minor} means <SafeText>{formatMoney(money)}</SafeText>.
          </Muted>
        )}
      </Panel>
      <Panel title="Facts" hint="Loaded by the server at the time of the proposal, not written by the model.">
        {isEdited && action.runs_in === 'backend' && facts !== undefined && (
          <Notice color="amber">These facts were loaded for the original request, and not again after the edit.</Notice>
        )}
        {facts === undefined ? <Muted>The tool gave no facts.</Muted> : <JsonView value={facts} />}
      </Panel>
    </>
  );
}

export function ActionRecord({ action }: { action: Action }): ReactNode {
  const { tool, role, auto_rule, editors, initiator, decided_by, resources, id, hash } = action;
  const automatic = auto_rule === null ? 'Not needed' : `By the rule “${auto_rule}”`;
  const rows = {
    Tool: tool,
    Approval: role === null ? automatic : `By the role “${role}”`,
    'Started by': initiator,
    'Edited by': editors.join('\n'),
    'Decided by': decided_by.join('\n'),
    Resources: resources.join('\n'),
    'Action ID': id,
    Hash: hash,
  };
  return (
    <Fields>
      {Object.entries(rows).map(
        ([label, text]) =>
          text && (
            <Field key={label} label={label}>
              <SafeText>{text}</SafeText>
            </Field>
          ),
      )}
    </Fields>
  );
}
