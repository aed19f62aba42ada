// What a notification says. It names things and links to the console: opening it does nothing.
import type { DeliveryRecord } from '../core/records.ts';
import { toTimestamp } from '../core/time.ts';
import { isStage, stageName } from '../format/stage.ts';

export interface Message {
  /** One line, from names that cannot hold markup. */
  text: string;
  link: string;
  /** The body of a webhook. */
  payload: object;
}

const HEADLINES: Record<DeliveryRecord['topic'], (data: Record<string, string>) => string> = {
  'approval.needed': ({ tool, role }) => `${tool} is waiting for approval by ${role}`,
  // One that is only proposed is already canceled when its approval is told.
  'approval.decided': ({ tool, state }) => `${tool} was ${state === 'rejected' ? 'rejected' : 'approved'}`,
  'approval.lapsed': ({ tool }) => `${tool} expired before it was approved and run`,
  'action.ready': ({ tool, state }) => `${tool} is no longer waiting: its state is ${state}`,
  'action.failed': ({ tool }) => `${tool} failed`,
  'action.unknown': ({ tool, needs_person }) =>
    `The outcome of ${tool} is not known${needs_person ? ', and a person must resolve it' : ''}`,
  'budget.threshold': ({ budget, percent }) => `The budget ${budget} has reached ${percent}% of its limit`,
  test: () => 'This is a test',
};

const stageNote = (stage: unknown): string =>
  isStage(stage) ? ` (${stageName(stage)}${stage === 'propose_only' ? ': it will not run' : ''})` : '';

export function messageOf(
  { tenant_id: tenant, topic, data, created_at_ms }: DeliveryRecord,
  publicUrl: string,
): Message {
  const page = typeof data.action_id === 'string' ? `actions/${data.action_id}` : topic === 'test' ? '' : 'budgets';
  const link = `${publicUrl.replace(/\/$/, '')}/console/${page}?tenant=${tenant}`;
  const text = `[${tenant}] ${HEADLINES[topic](data as Record<string, string>)}${stageNote(data.stage)}`;
  return {
    text,
    link,
    payload: { type: topic, timestamp: toTimestamp(created_at_ms), data: { tenant, ...data, url: link } },
  };
}
