import { exportEvents } from '../../src/client/index.ts';
import { ChainCheck } from '../../src/core/chain-check.ts';

export async function exportOf(bursar, filter) {
  let text = '';
  for await (const chunk of exportEvents(bursar, 'jsonl', filter)) text += chunk.text;
  return text;
}

export const eventsIn = (text) => text.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));

export function verdictOn(events, checkpoints, tenant) {
  const check = new ChainCheck(tenant, checkpoints ?? [], 'export');
  for (const [index, event] of events.entries()) check.add(event, index + 1);
  return check.finish();
}

export const checkpointAt = (tenant, { seq, hash }) => ({ tenant, seq, hash });
