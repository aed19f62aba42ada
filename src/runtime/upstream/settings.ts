// Checks the config's `mcpServers`.
import { z } from 'zod';
import type { McpServerDefinition } from '../../api/definitions.ts';
import { CodeStage, Seconds } from '../../api/policy.ts';
import { isRefusal } from '../../core/refusal.ts';
import { parse } from '../../core/validation.ts';

/** Stands between a server's name and its tool's. No server's name holds it, so no two tools share a name. */
export const SEPARATOR = '__';

const ServerName = z
  .string()
  .max(64)
  .regex(/^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*$/, 'must be letters and digits, joined by single "-" or "_"');

const Strings = z.record(z.string(), z.string());
const shared = { stage: CodeStage.optional(), timeoutSeconds: Seconds.optional() };

const Program = z.strictObject({
  ...shared,
  command: z.string().min(1),
  args: z.array(z.string()).optional(),
  env: Strings.optional(),
  cwd: z.string().optional(),
});

const Remote = z.strictObject({
  ...shared,
  url: z
    .url({ protocol: /^https?$/, abort: true, error: 'must be an http:// or https:// address' })
    .refine((url) => !new URL(url).username && !new URL(url).password, 'must not hold credentials: use headers'),
  headers: Strings.optional(),
});

function checked<Value>(schema: z.ZodType<Value>, value: unknown, path: string[]): Value {
  const parsed = parse(schema, value, ['mcpServers', ...path]);
  if (isRefusal(parsed)) throw new Error(parsed.problem.detail);
  return parsed;
}

export function checkServers(servers: unknown): [string, McpServerDefinition][] {
  return Object.entries(checked(z.record(ServerName, z.looseObject({})), servers, [])).map(([name, server]) => {
    if ('url' in server === 'command' in server) throw new Error(`mcpServers.${name}: needs either command or url`);
    return [name, checked<McpServerDefinition>('url' in server ? Remote : Program, server, [name])];
  });
}
