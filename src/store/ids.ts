import { randomBytes, randomUUID } from 'node:crypto';
import type { Environment } from '../core/draft.ts';
import type { Platform } from '../core/platform.ts';

const SEQUENCE_SIZE = 0x10000;
let lastMs = 0;
let sequence = 0;

/** Every id made at this moment starts with it. */
export const idPrefixAt = (prefix: string, atMs: number): string =>
  `${prefix}_${Math.max(0, atMs).toString(16).padStart(12, '0')}`;

/** Ids sort by age, which keeps indexes compact and gives lists their order. */
function newId(prefix: string, nowMs: number): string {
  sequence = nowMs === lastMs ? (sequence + 1) % SEQUENCE_SIZE : 0;
  lastMs = nowMs;
  return `${idPrefixAt(prefix, nowMs)}${sequence.toString(16).padStart(4, '0')}${randomUUID().slice(-12)}`;
}

export const environmentAt = (nowMs: number, platform: Platform): Environment => ({
  platform,
  nowMs,
  newId: (prefix) => newId(prefix, nowMs),
  newSecret: () => randomBytes(32).toString('base64url'),
});
