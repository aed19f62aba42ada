import { hash, timingSafeEqual } from 'node:crypto';
import { stringify } from 'safe-stable-stringify';

export const sha256 = (text: string): string => hash('sha256', text);

/** RFC 8785 JSON, for every value that RFC admits. */
export const canonical = (value: object): string => stringify(value) as string;

export const digest = (value: object): string => sha256(canonical(value));

/** In constant time. False if either is missing. */
export const isSameSecret = (given: string | undefined, known: string | undefined): boolean =>
  given !== undefined && known !== undefined && timingSafeEqual(Buffer.from(sha256(given)), Buffer.from(sha256(known)));
