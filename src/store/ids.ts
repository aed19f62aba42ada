import { randomBytes, randomUUID } from 'node:crypto';
import type { Environment } from '../core/draft.ts';

const SEQUENCE_SIZE = 0x10000;
let lastMs = 0;
let sequence = 0;

/** Ids sort by age, which keeps indexes compact and gives lists their order. */
function newId(prefix: string, nowMs: number): string {
  sequence = nowMs === lastMs ? (sequence + 1) % SEQUENCE_SIZE : 0;
  lastMs = nowMs;
  const order = nowMs.toString(16).padStart(12, '0') + sequence.toString(16).padStart(4, '0');
  return `${prefix}_${order}${randomUUID().slice(-12)}`;
}

export const environmentAt = (nowMs: number): Environment => ({
  nowMs,
  newId: (prefix) => newId(prefix, nowMs),
  newSecret: () => randomBytes(32).toString('base64url'),
});
