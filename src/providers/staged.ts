import type { ToolContext } from '../api/definitions.ts';
import type { CodeStage } from '../api/policy.ts';

/** A mock, and the real provider if the operator has configured one. Each tenant's policy chooses between them. */
export interface Staged<Provider> {
  mock: Provider;
  live?: Provider | undefined;
}

export const stagesOf = ({ live }: Staged<unknown>): CodeStage[] => (live ? ['mock', 'live'] : ['mock']);

/** Throws for a live action in a process that has no live provider, which leaves the action as it is. */
export function providerFor<Provider>(staged: Staged<Provider>, { stage }: Pick<ToolContext, 'stage'>): Provider {
  const provider = staged[stage];
  if (!provider) throw new Error('This process has no live provider.');
  return provider;
}
