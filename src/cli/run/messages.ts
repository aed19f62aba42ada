// What the main thread and the meter's thread tell each other.
import type { MessagePort, Worker } from 'node:worker_threads';
import type { LocalPlan } from '../../runtime/models-only.ts';
import type { Upstreams } from '../../server/gateway/index.ts';
import type { Bill } from './bill.ts';

export const LOOPBACK = '127.0.0.1';

export interface MeterSettings {
  plan: LocalPlan;
  upstreams: Upstreams;
  /** The run's agent. Not its arguments, which may hold secrets. */
  program: string;
  /** What the program sends as its key. */
  token: string;
}

export type ToMeter = { type: 'finish'; succeeded: boolean } | { type: 'hurry' };

export type FromMeter =
  | { type: 'listening'; port: number }
  | { type: 'failed'; reason: string }
  | { type: 'waiting' }
  | { type: 'bill'; bill: Bill };

type Message = ToMeter | FromMeter;

export const nextMessage = <Type extends Message['type']>(
  source: Worker | MessagePort,
  type: Type,
): Promise<Extract<Message, { type: Type }>> =>
  new Promise((resolve) => {
    source.on('message', (message: Extract<Message, { type: Type }>) => message.type === type && resolve(message));
  });
