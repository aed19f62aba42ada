// Puts an action or a refusal as an MCP tool result.
import type { CallToolResult, TextContent } from '@modelcontextprotocol/server';
import type { Action } from '../../api/actions.ts';
import { BursarError, type Problem } from '../../api/problem.ts';
import type { JsonObject } from '../../api/values.ts';
import { EDITED, tellOutcome, tellRefusal } from '../../client/tell-model.ts';
import { REPEATABLE } from '../../core/actions/gateway-call.ts';

/** The argument with which an agent asks for an approved call once more. The tool never sees it. */
export const AGAIN = 'bursar_again';

const AGAIN_SCHEMA = {
  type: 'string',
  description:
    'Leave this out, unless you mean to do an earlier identical call a second time: then give its action id.',
};

export const withAgain = (schema: JsonObject): JsonObject => ({
  ...schema,
  properties: { ...(schema.properties as JsonObject | undefined), [AGAIN]: AGAIN_SCHEMA },
});

const textOf = (text: string): TextContent => ({ type: 'text', text });

export function resultOfRefusal(refused: Problem): CallToolResult {
  const { code, status, detail } = refused;
  const told =
    status >= 500 ? `Unavailable: ${detail} You may call again later.` : tellRefusal(new BursarError(refused));
  return { isError: true, content: [textOf(told)], _meta: { 'bursar/code': code } };
}

function tell(action: Action): string {
  const { state, reason } = action;
  const callAgain = 'Call again later with the same arguments for its result: it will not run twice.';
  if (state === 'pending') return `Waiting: a person must approve this, and it has not run. ${callAgain}`;
  if (state === 'approved') return `Waiting: it is approved, but has not run yet. ${reason ?? ''} ${callAgain}`;
  return state === 'executing' ? `Running: it has not finished. ${callAgain}` : tellOutcome(action);
}

/** An agent must not take a kept result for a new effect, nor an edited call for its own. */
function notesOn({ id, state, role, edited_from, arguments: args, changed_at }: Action): string[] {
  const edit = edited_from === null ? [] : [args ? `${EDITED} They are now: ${JSON.stringify(args)}` : EDITED];
  if (role === null || !REPEATABLE.includes(state)) return state === 'succeeded' ? [] : [...edit, `Action: ${id}`];
  const again = `To ask for it anew, add the argument "${AGAIN}": "${id}".`;
  return [
    ...edit,
    `This is the answer of action ${id}, which ended at ${changed_at}. The same call only repeats this answer. ${again}`,
  ];
}

export function resultOf(action: Action, isUpstream: boolean): CallToolResult {
  const { id, state, result, error } = action;
  const given = state === 'succeeded' ? result : state === 'failed' ? error : undefined;
  const answer = (isUpstream && given ? given : { content: [textOf(tell(action))] }) as CallToolResult;
  // The protocol's own keys describe the exchange with the upstream, and not this one.
  const meta = Object.entries(answer._meta ?? {}).filter(([key]) => !key.startsWith('io.modelcontextprotocol/'));
  return {
    content: [...answer.content, ...notesOn(action).map(textOf)],
    structuredContent: answer.structuredContent,
    // Clients throw on a result that lacks a tool's structured output, unless it is marked as an error.
    isError: state !== 'succeeded' || (isUpstream && !given),
    _meta: { ...Object.fromEntries(meta), 'bursar/action_id': id, 'bursar/state': state },
  };
}
