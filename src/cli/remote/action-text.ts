// An action, whole, with each part under the name of whoever wrote it.
import type { Action } from '../../api/types.ts';
import { formatMoney } from '../../format/money.ts';
import { STAGE_WORDS } from '../../format/stage.ts';
import { hasHidden } from '../../format/text.ts';
import { fields, moment, paragraphs } from './text.ts';
import { toYaml } from '../../format/yaml.ts';

const GUTTER = '| ';

/** Every row starts with the gutter, a wrapped one too, so that nothing inside can pass for a heading. */
function section(heading: string, value: unknown): string | undefined {
  if (value === undefined) return undefined;
  const width = process.stdout.columns > GUTTER.length ? process.stdout.columns - GUTTER.length : '';
  const rows = toYaml(value).match(new RegExp(`.{1,${width}}|^(?=\n)`, 'gmu')) ?? [];
  return [heading, ...rows.map((row) => GUTTER + row)].join('\n');
}

function overview(action: Action): string {
  const { money, role, stage, state, reason } = action;
  return fields({
    Action: action.id,
    Run: action.run_id,
    Hash: action.hash,
    State: reason === null ? state : `${state}: ${reason}`,
    Approval: role === null ? 'not needed' : `${action.approvals_needed} by the role "${role}"`,
    'Approved by rule': action.auto_rule,
    'Decided by': action.decided_by.join(', '),
    'Started by': action.initiator,
    'Edited from': action.edited_from,
    'Replaced by': action.replaced_by,
    Proposed: moment(action.created_at),
    Expires: moment(action.expires_at),
    Resources: action.resources.join(', '),
    Tool: action.tool,
    Stage: `${STAGE_WORDS[stage].label.toUpperCase()}. ${STAGE_WORDS[stage].meaning}`,
    Summary: action.summary,
    Amount: money && formatMoney(money),
    'ALREADY DONE': action.previous_action_id && `${action.previous_action_id} succeeded with the same business key`,
  });
}

/** The model's text comes first: however long it is, it cannot push the facts off the screen. */
export function actionText(action: Action): string {
  const author = action.editors.length > 0 ? 'written by the model and edited by a person' : 'written by the model';
  return paragraphs(
    section(`REQUEST, ${author}. The tool receives exactly this.`, action.arguments),
    section('FACTS, loaded by the server and not written by the model.', action.facts),
    section('NOTE for the agent.', action.note),
    section('RESULT, reported by the tool.', action.result),
    section('ERROR, reported by the tool.', action.error),
    overview(action),
    action.arguments === undefined &&
      (action.details_deleted
        ? 'Its details were deleted on schedule.'
        : 'Its details are private to whoever started its run, its approvers and admins.'),
    hasHidden([action.arguments, action.facts, action.summary, action.resources]) &&
      'WARNING: it holds hidden characters, shown above as escapes such as \\u200b.',
  );
}
