// What each stage means to a person, in the same words wherever they meet an action.
import type { Stage } from '../api/policy.ts';
import type { ToolSummary } from '../api/reports.ts';
import { listInWords } from './text.ts';

export const STAGE_WORDS: Record<Stage, { label: string; meaning: string }> = {
  mock: { label: 'Mock', meaning: 'It goes to a mock provider, so nothing real happens.' },
  propose_only: { label: 'Propose only', meaning: 'Approving it records your decision, and will not run it.' },
  live: { label: 'Live', meaning: 'It runs for real.' },
};

export const isStage = (value: unknown): value is Stage =>
  typeof value === 'string' && Object.hasOwn(STAGE_WORDS, value);

export const stageName = (stage: Stage): string => STAGE_WORDS[stage].label.toLowerCase();

export const audienceInWords = ({ stage, live_for }: ToolSummary): string | undefined =>
  stage === 'live' && live_for
    ? `live for ${listInWords(live_for) || 'nobody'}, and propose only for others`
    : undefined;

/** Why every call of the tool is refused, if policy wants a stage that its code lacks. */
export const mismatchInWords = ({ stage, supported_stages }: ToolSummary): string | undefined =>
  stage && supported_stages && !supported_stages.includes(stage)
    ? `Its code does not support the stage “${stageName(stage)}”, so every call is refused.`
    : undefined;
