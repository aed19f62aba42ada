// Mends the tool calls in a model's answer that would trip the SDK.
import type { ModelRequest, ModelResponse } from '@openai/agents';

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

export function tidyCalls(request: ModelRequest, response: ModelResponse): ModelResponse {
  const history = typeof request.input === 'string' ? [] : request.input;
  const used = new Set(history.flatMap((item) => (item.type === 'function_call' ? item.callId : [])));
  const output = response.output.map((item) => {
    if (item.type !== 'function_call') return item;
    // Some providers number each turn's calls from zero, and the SDK takes an id to mean one call for good.
    let { callId } = item;
    for (let repeat = 2; used.has(callId); repeat += 1) callId = `${item.callId}_${repeat}`;
    used.add(callId);
    return { ...item, callId, arguments: readable(item.arguments) };
  });
  return { ...response, output };
}
