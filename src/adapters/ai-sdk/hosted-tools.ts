// Tools that the provider runs, by the names that policy gives them.
import { shareHostedCalls, sumOfCaps } from '../../metering/anthropic.ts';
import type { ModelHold } from '../../metering/model-call.ts';
import { type OfferedTool, type Params, type ProviderTool, cannotBound } from './sdk.ts';

/** Those whose calls the provider lets a request cap. */
const HOSTED = /^openai\.(web_search|file_search|code_interpreter|image_generation)|^anthropic\.(web_search|web_fetch)/;
/** The provider defines these, and the application runs them. */
const LOCAL = /^openai\.(apply_patch|computer|custom|local_shell)$|^anthropic\.(bash|computer|memory|text_editor)_/;

export function isLocal({ id, args }: Pick<ProviderTool, 'id' | 'args'>): boolean {
  const { type = 'local' } = (args.environment ?? {}) as { type?: string };
  return LOCAL.test(id) || (id === 'openai.shell' && type === 'local');
}

export function hostedKindOf(tool: OfferedTool): string | undefined {
  if (tool.type !== 'provider' || isLocal(tool)) return undefined;
  const [, openai, anthropic] = HOSTED.exec(tool.id) ?? [];
  if (!openai && !anthropic) throw cannotBound(`the provider's tool "${tool.id}"`);
  return openai ?? anthropic;
}

/** Anthropic caps each tool, where OpenAI caps them together. */
const hasOwnCap = (tool: OfferedTool): tool is ProviderTool =>
  tool.type === 'provider' && tool.id.startsWith('anthropic.') && !isLocal(tool);

const ownCapsOf = (tools: OfferedTool[]): (number | undefined)[] =>
  tools.filter(hasOwnCap).map(({ args }) => args.maxUses as number | undefined);

export const sumOfOwnCaps = ({ tools = [] }: Params): number | undefined => sumOfCaps(ownCapsOf(tools));

/** The tools that the hold lets the model use, with no more hosted calls between them than it pays for. */
export function toolsWithin(hold: ModelHold, params: Params): OfferedTool[] {
  const offered = (params.tools ?? []).filter((tool) => {
    const kind = hostedKindOf(tool);
    return kind === undefined ? hold.offersTool(tool.name) : hold.offersHostedTool(kind);
  });
  const shares = shareHostedCalls(ownCapsOf(offered), hold.maxHostedCalls);
  return offered.flatMap((tool): OfferedTool[] => {
    if (!hasOwnCap(tool)) return [tool];
    const maxUses = shares.shift() as number;
    return maxUses > 0 ? [{ ...tool, args: { ...tool.args, maxUses } }] : [];
  });
}
