import type { z } from 'zod';
import type { FieldError } from '../api/problem.ts';
import { type Refusable, invalidFields } from './refusal.ts';

export const UNKNOWN_FIELD = 'is not a known field';
export const REQUIRED_FIELD = 'is required';

const MAX_FIELD_NAME_LENGTH = 200;

export const fieldName = (path: PropertyKey[]): string => path.join('.').slice(0, MAX_FIELD_NAME_LENGTH) || 'body';

function describeIssue(issue: z.core.$ZodIssue, prefix: string[]): FieldError[] {
  const path = [...prefix, ...issue.path];
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => ({ field: fieldName([...path, key]), message: UNKNOWN_FIELD }));
  }
  const isMissing = issue.code === 'invalid_type' && issue.message.endsWith('received undefined');
  const { message } = (issue.code === 'invalid_key' && issue.issues[0]) || issue;
  return [{ field: fieldName(path), message: isMissing ? REQUIRED_FIELD : message }];
}

export const fieldErrors = (error: z.ZodError, prefix: string[] = []): FieldError[] =>
  error.issues.flatMap((issue) => describeIssue(issue, prefix));

export function parse<Value>(schema: z.ZodType<Value>, value: unknown, prefix?: string[]): Refusable<Value> {
  const parsed = schema.safeParse(value);
  return parsed.success ? parsed.data : invalidFields(fieldErrors(parsed.error, prefix));
}

/** Reads a key that came from outside, where "constructor" is a name like any other. */
export const own = <Value>(record: Record<string, Value> | undefined, key: string): Value | undefined =>
  record && Object.hasOwn(record, key) ? record[key] : undefined;
