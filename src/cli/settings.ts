// Reads the environment and the config module.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { z } from 'zod';
import type { Config } from '../api/definitions.ts';
import { isRefusal } from '../core/refusal.ts';
import { parse } from '../core/validation.ts';
import type { BursarOptions } from '../runtime/create-bursar.ts';

const wholeNumber = (min: number, max: number): z.ZodType<number> => {
  const message = `must be a whole number from ${min} to ${max}`;
  return z.coerce.number(message).int(message).min(min, message).max(max, message);
};

const listOf = (item: z.ZodType<string, string>): z.ZodType<string[]> =>
  z
    .string()
    .transform((list) => list.split(',').map((entry) => entry.trim()))
    .pipe(z.array(item));

const Environment = z.object({
  PORT: wholeNumber(0, 65_535).default(8787),
  HOST: z.string().default('127.0.0.1'),
  DATABASE_URL: z
    .string()
    .regex(/^postgres(ql)?:\/\//, 'must start with postgres://')
    .optional(),
  BURSAR_DATA_DIR: z.string().optional(),
  BURSAR_ADMIN_TOKEN: z.string().regex(/^\S+$/, 'must not contain spaces').optional(),
  BURSAR_SECRET: z.string().optional(),
  BURSAR_CONCURRENCY: wholeNumber(1, 10_000).optional(),
  BURSAR_LOG_LEVEL: z.enum(['debug', 'info', 'warn', 'error', 'silent']).optional(),
  BURSAR_PUBLIC_URL: z.url({ protocol: /^https?$/ }).optional(),
  BURSAR_SMTP_URL: z
    .string()
    .regex(/^smtps?:\/\//, 'must start with smtp:// or smtps://')
    .optional(),
  BURSAR_MAIL_FROM: z.string().optional(),
  BURSAR_OWNERS: listOf(z.email()).optional(),
  BURSAR_ALLOW_PRIVATE_WEBHOOKS: z.stringbool().optional(),
  BURSAR_OPENAI_URL: z.url().optional(),
  BURSAR_OPENAI_KEY: z.string().optional(),
  BURSAR_SUPPORT_MODEL: z.string().optional(),
});
export type Environment = z.infer<typeof Environment>;

export function readEnvironment(): Environment {
  const given = Object.fromEntries(Object.entries(process.env).filter(([, value]) => value !== ''));
  const environment = parse(Environment, given);
  if (isRefusal(environment)) throw new Error(environment.problem.detail);
  return environment;
}

function mailFrom({ BURSAR_SMTP_URL: smtpUrl, BURSAR_MAIL_FROM: from }: Environment): BursarOptions['mail'] {
  if (smtpUrl === undefined) return undefined;
  if (from === undefined) throw new Error('BURSAR_SMTP_URL needs BURSAR_MAIL_FROM.');
  return { smtpUrl, from };
}

export const optionsFrom = (environment: Environment): BursarOptions => ({
  databaseUrl: environment.DATABASE_URL,
  dataDir: environment.BURSAR_DATA_DIR,
  adminToken: environment.BURSAR_ADMIN_TOKEN,
  secret: environment.BURSAR_SECRET,
  concurrency: environment.BURSAR_CONCURRENCY,
  publicUrl: environment.BURSAR_PUBLIC_URL ?? `http://127.0.0.1:${environment.PORT}`,
  mail: mailFrom(environment),
  owners: environment.BURSAR_OWNERS,
  allowPrivateWebhooks: environment.BURSAR_ALLOW_PRIVATE_WEBHOOKS,
  log: { level: environment.BURSAR_LOG_LEVEL },
});

const DEFAULT_CONFIG_FILES = ['bursar.config.ts', 'bursar.config.js', 'bursar.config.mjs'];

export async function loadConfig(named: string | undefined): Promise<Config | undefined> {
  const file = named ?? DEFAULT_CONFIG_FILES.find((candidate) => existsSync(candidate));
  if (file === undefined) return undefined;
  if (!existsSync(file)) throw new Error(`The config module ${file} does not exist.`);
  const { createJiti } = await import('jiti');
  const loaded = await createJiti(import.meta.url, { interopDefault: false }).import<{ default?: Config }>(
    path.resolve(file),
  );
  if (!loaded.default) throw new Error(`${file} needs a default export: defineConfig({ tools, agents }).`);
  return loaded.default;
}
