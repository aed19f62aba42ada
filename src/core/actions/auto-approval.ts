// Narrow rules that approve an action without a person.
import type { AutoApproval, Condition } from '../../api/policy.ts';
import type { Json, JsonObject } from '../../api/values.ts';
import { addOne, countOf } from '../counters.ts';
import type { Draft } from '../draft.ts';
import { settingsOf } from '../policy.ts';
import { windowAt } from '../time.ts';
import { own } from '../validation.ts';
import type { Tool } from './tools.ts';

/** An argument that is missing, or of another type, meets no condition. */
function meets(value: Json | undefined, { min, max, equals, one_of }: Condition): boolean {
  const isInRange = typeof value === 'number' && value >= (min ?? -Infinity) && value <= (max ?? Infinity);
  if ((min ?? max) !== undefined && !isInRange) return false;
  return (equals === undefined || value === equals) && (one_of?.some((allowed) => value === allowed) ?? true);
}

export const covers = (rule: AutoApproval, args: JsonObject): boolean =>
  Object.entries(rule.when).every(([field, condition]) => meets(own(args, field), condition));

const counterId = (draft: Draft, tool: Tool, rule: AutoApproval): string =>
  `automatic/${tool.name}/${rule.name}/${windowAt('day', settingsOf(draft).time_zone, draft.nowMs).startMs}`;

export interface AutomaticUse {
  rule: string;
  used_today: number;
  max_per_day: number;
}

/** Uses the first rule that covers these arguments and has not run out for today. */
export function approveAutomatically(draft: Draft, tool: Tool, args: JsonObject): AutomaticUse | undefined {
  const rule = tool.autoApprovals.find(
    (candidate) => covers(candidate, args) && countOf(draft, counterId(draft, tool, candidate)) < candidate.max_per_day,
  );
  return (
    rule && { rule: rule.name, used_today: addOne(draft, counterId(draft, tool, rule)), max_per_day: rule.max_per_day }
  );
}
