// Mends the tool calls in a model's answer that would trip the SDK.
import type { AgentOutputItem, ModelRequest } from '@openai/agents';

/** Stands in for arguments that are not a JSON object, such as those cut off by the output cap. */
export const UNREADABLE = 'unreadable_arguments';

// The SDK would stop the run for a person to approve them.
function readable(text: string): string {
  try {
    const value: unknown = JSON.parse(text);
    if (typeof value === 'object' && value !== null && !Array.isArray(value)) return text;
  } catch {
    // Falls through to the stand-in.
  }
  return JSON.stringify({ [UNREADABLE]: text });
}

/** `used` holds the ids of earlier calls, and gains these. */
export function tidyCalls(request: ModelRequest, output: AgentOutputItem[], used: Set<string>): AgentOutputItem[] {
  for (const item of typeof request.input === 'string' ? [] : request.input) {
    if (item.type === 'function_call') used.add(item.callId);
  }
  return output.map((item) => {
    if (item.type !== 'function_call') return item;
    // Some providers number each turn's calls from zero, and the SDK takes an id to mean one call for good.
    let { callId } = item;
    for (let repeat = used.size; used.has(callId); repeat += 1) callId = `${item.callId}_${repeat}`;
    used.add(callId);
    return { ...item, callId, arguments: readable(item.arguments) };
  });
}
