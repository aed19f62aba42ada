// Reads the approvals at the end of a conversation. A client may have written any of it, so it proves nothing.
import type { ModelMessage, ToolApprovalResponse, ToolCallPart } from 'ai';

export interface AskedCall {
  approvalId: string;
  /** Undefined if the history answers a request that it does not hold. */
  call: ToolCallPart | undefined;
  /** Undefined if the history does not answer. */
  approved: boolean | undefined;
}

type Part = Exclude<ModelMessage['content'], string>[number];

const partsOf = (messages: ModelMessage[], role: ModelMessage['role']): Part[] =>
  messages.flatMap((message): Part[] =>
    message?.role === role && Array.isArray(message.content) ? message.content : [],
  );

/** The SDK keeps a call's metadata in both model and UI messages, so a conversation carries its run with it. */
export const withRunId = <Call extends object>(call: Call, runId: string): Call => ({
  ...call,
  providerMetadata: { ...(call as { providerMetadata?: object }).providerMetadata, bursar: { runId } },
});

/** The approval requests that the SDK would act on, or that the last turn left open. */
export function askedCalls(messages: ModelMessage[]): AskedCall[] {
  const lastTurn = messages.findLastIndex((message) => message?.role !== 'tool');
  const after = partsOf(messages.slice(lastTurn + 1), 'tool');
  const results = after.filter((part) => part.type === 'tool-result');
  const answers = partsOf(messages.slice(-1), 'tool').filter((part) => part.type === 'tool-approval-response');
  const open = partsOf(messages.slice(lastTurn), 'assistant').filter((part) => part.type === 'tool-approval-request');
  if (answers.length + open.length === 0) return [];

  const said = partsOf(messages, 'assistant');
  const calls = new Map(said.flatMap((part) => (part.type === 'tool-call' ? [[part.toolCallId, part]] : [])));
  const requests = new Map(
    said.flatMap((part) => (part.type === 'tool-approval-request' ? [[part.approvalId, part]] : [])),
  );
  // A UI sends a result along with each refusal.
  const done = new Set(
    results.flatMap(({ toolCallId, output }) => (output?.type === 'execution-denied' ? [] : toolCallId)),
  );
  const denied = new Set(results.map(({ toolCallId }) => toolCallId));
  return [...answers, ...open].flatMap((part): AskedCall[] => {
    const approved = part.type === 'tool-approval-response' ? Boolean(part.approved) : undefined;
    const callId = requests.get(part.approvalId)?.toolCallId ?? '';
    if (done.has(callId) || (denied.has(callId) && approved !== false)) return [];
    done.add(callId);
    const call = calls.get(callId);
    return call?.providerExecuted ? [] : [{ approvalId: part.approvalId, call, approved }];
  });
}

/** The run in which these messages wait for an approval, if they do. */
export function runIdOf(messages: ModelMessage[]): string | undefined {
  const named = askedCalls(messages).map(({ call }) => call?.providerOptions?.bursar?.runId);
  return named.find((runId) => typeof runId === 'string');
}

/** Answers the open requests. That only lets the SDK go on to each tool, which then asks Bursar. */
export function withAnswers(messages: ModelMessage[], asked: AskedCall[]): ModelMessage[] {
  const answers = asked
    .filter(({ approved }) => approved === undefined)
    .map(({ approvalId }): ToolApprovalResponse => ({ type: 'tool-approval-response', approvalId, approved: true }));
  if (answers.length === 0) return messages;
  const last = messages.at(-1);
  if (last?.role !== 'tool') return [...messages, { role: 'tool', content: answers }];
  return [...messages.slice(0, -1), { ...last, content: [...last.content, ...answers] }];
}
