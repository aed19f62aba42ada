// How far a tool has been rolled out, for one run.
import type { CodeStage, Stage, ToolPolicy } from '../../api/policy.ts';
import type { Draft } from '../draft.ts';
import { findMember } from '../identity.ts';
import type { RunRecord } from '../records.ts';
import { type Refusal, refuse } from '../refusal.ts';

export const ONLY_PROPOSED = 'At this stage the tool is only proposed, and never run.';

export const codeStageOf = (stage: Stage): CodeStage => (stage === 'mock' ? 'mock' : 'live');

/** `supported` is undefined for a tool that runs in a backend. Code that can be a mock is live only if policy says so. */
export const listedStage = (entry: ToolPolicy, supported: CodeStage[] | undefined): Stage =>
  entry.stage ?? (supported?.includes('mock') ? 'mock' : 'live');

export function stageFor(draft: Draft, run: RunRecord, entry: ToolPolicy, supported: CodeStage[] | undefined): Stage {
  const stage = listedStage(entry, supported);
  if (stage !== 'live' || !entry.live_for) return stage;
  const roles = (run.user_id !== null && findMember(draft, run.user_id)?.roles) || [];
  return entry.live_for.some((role) => roles.includes(role)) ? 'live' : 'propose_only';
}

export function checkStage(name: string, stage: Stage, supported: CodeStage[] | undefined): Refusal | undefined {
  if (!supported || supported.includes(codeStageOf(stage))) return undefined;
  return refuse('stage_mismatch', `Policy wants "${name}" to be ${stage}, but its code is ${supported.join()}.`);
}
