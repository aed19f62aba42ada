// Reads the environment and the config module.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { z } from 'zod';
import type { Config } from '../api/definitions.ts';
import { Name } from '../api/values.ts';
import { isRefusal } from '../core/refusal.ts';
import { MAX_RETENTION_DAYS } from '../core/retention.ts';
import { parse } from '../core/validation.ts';
import { toMinorUnits } from '../format/money.ts';
import type { BursarOptions } from '../runtime/create-bursar.ts';
import type { UpstreamSettings } from '../server/gateway/upstream.ts';
import { type JwtSettings, supabaseSettings } from '../server/jwt.ts';
import { isLoopback } from '../server/requests.ts';
import type { ServerOptions } from '../server/server.ts';
import { CONFIG_FILES } from './init.ts';

const wholeNumber = (min: number, max: number): z.ZodType<number> => {
  const message = `must be a whole number from ${min} to ${max}`;
  return z.coerce.number(message).int(message).min(min, message).max(max, message);
};

const listOf = (item: z.ZodType<string, string>): z.ZodType<string[]> =>
  z
    .string()
    .transform((list) => list.split(',').map((entry) => entry.trim()))
    .pipe(z.array(item));

const SmtpUrl = z.string().regex(/^smtps?:\/\//, 'must start with smtp:// or smtps://');
const HttpUrl = z.url({ protocol: /^https?$/ });

/** Whoever could alter the answers from such an address could sign in as anyone. */
const IssuerUrl = z
  .url({ protocol: /^https?$/, abort: true })
  .refine((url) => url.startsWith('https:') || isLoopback(new URL(url).hostname), 'must start with https://');

const Origin = z
  .string()
  .refine(
    (origin) => /^https?:[^*]+$/.test(origin) && URL.canParse(origin) && new URL(origin).origin === origin,
    'must be an exact origin with no path, such as https://app.example.com',
  );

const ProxyAddress = z
  .union([z.ipv4(), z.ipv6(), z.cidrv4(), z.cidrv6()], 'must be an IP address or a range, such as 10.0.0.0/8')
  .refine((range) => !range.endsWith('/0'), 'must not cover every address');

const RefundCaps = z.string().transform((list, context) => {
  const caps: Record<string, number> = {};
  for (const entry of list.split(',')) {
    const [, currency = '', amount = ''] = /^([A-Z]{3})=(.+)$/.exec(entry.trim()) ?? [];
    const cap = toMinorUnits(amount, currency);
    if (cap && !(currency in caps)) caps[currency] = cap;
    else context.addIssue(`must give each currency one amount, such as USD=50,JPY=7000, not "${entry}"`);
  }
  return caps;
});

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
  BURSAR_OLD_SECRET: z.string().optional(),
  BURSAR_METRICS_TOKEN: z
    .string()
    .regex(/^\S{32,}$/, 'must have 32 characters or more, and no spaces')
    .optional(),
  BURSAR_WORKER_PORT: wholeNumber(0, 65_535).optional(),
  BURSAR_CONCURRENCY: wholeNumber(1, 10_000).optional(),
  BURSAR_RATE_LIMIT: wholeNumber(1, 1_000_000_000).optional(),
  BURSAR_RETENTION_DAYS: wholeNumber(1, MAX_RETENTION_DAYS).optional(),
  BURSAR_LOG_LEVEL: z.enum(['debug', 'info', 'warn', 'error', 'silent']).optional(),
  BURSAR_PUBLIC_URL: HttpUrl.optional(),
  BURSAR_SMTP_URL: SmtpUrl.optional(),
  BURSAR_MAIL_FROM: z.string().optional(),
  BURSAR_SUPPORT_SMTP_URL: SmtpUrl.optional(),
  BURSAR_SUPPORT_MAIL_FROM: z.string().optional(),
  BURSAR_OWNERS: listOf(z.email()).optional(),
  BURSAR_ALLOW_PRIVATE_WEBHOOKS: z.stringbool().optional(),
  BURSAR_OIDC_ISSUER: IssuerUrl.optional(),
  BURSAR_OIDC_CLIENT_ID: z.string().optional(),
  BURSAR_OIDC_CLIENT_SECRET: z.string().optional(),
  BURSAR_OIDC_NAME: z.string().optional(),
  BURSAR_SUPABASE_URL: IssuerUrl.optional(),
  BURSAR_SUPABASE_PUBLISHABLE_KEY: z.string().optional(),
  BURSAR_JWT_ISSUER: z.string().optional(),
  BURSAR_JWT_AUDIENCE: z.string().optional(),
  BURSAR_JWT_JWKS_URL: IssuerUrl.optional(),
  BURSAR_CORS_ORIGINS: listOf(Origin).optional(),
  BURSAR_TRUSTED_PROXIES: listOf(ProxyAddress).optional(),
  BURSAR_OPENAI_URL: HttpUrl.optional(),
  BURSAR_OPENAI_KEY: z.string().trim().optional(),
  BURSAR_STRIPE_KEY: z
    .string()
    .trim()
    .regex(/^[sr]k_\w+$/, 'must be a secret or restricted key: sk_ or rk_')
    .optional(),
  BURSAR_STRIPE_WEBHOOK_SECRET: z
    .string()
    .trim()
    .regex(/^whsec_\S+$/, 'must start with whsec_')
    .optional(),
  BURSAR_STRIPE_TENANT: Name.optional(),
  BURSAR_STRIPE_URL: IssuerUrl.optional(),
  BURSAR_REFUND_CAPS: RefundCaps.optional(),
  BURSAR_ANTHROPIC_URL: HttpUrl.optional(),
  BURSAR_ANTHROPIC_KEY: z.string().trim().optional(),
  BURSAR_SUPPORT_MODEL: z.string().optional(),
});
export type Environment = z.infer<typeof Environment>;

type Variable = keyof Environment;

/** What each variable is of no use without. */
const NEEDS: Partial<Record<Variable, Variable[]>> = {
  BURSAR_SMTP_URL: ['BURSAR_MAIL_FROM'],
  // Without the webhook, a refund that fails later would stay a success.
  BURSAR_STRIPE_KEY: ['BURSAR_STRIPE_WEBHOOK_SECRET'],
  BURSAR_STRIPE_WEBHOOK_SECRET: ['BURSAR_STRIPE_KEY'],
  BURSAR_STRIPE_TENANT: ['BURSAR_STRIPE_KEY'],
  BURSAR_STRIPE_URL: ['BURSAR_STRIPE_KEY'],
  BURSAR_SUPPORT_SMTP_URL: ['BURSAR_SUPPORT_MAIL_FROM'],
  BURSAR_SUPPORT_MAIL_FROM: ['BURSAR_SUPPORT_SMTP_URL'],
  BURSAR_OIDC_ISSUER: ['BURSAR_OIDC_CLIENT_ID', 'BURSAR_OIDC_CLIENT_SECRET', 'BURSAR_PUBLIC_URL'],
  BURSAR_OIDC_CLIENT_ID: ['BURSAR_OIDC_ISSUER'],
  BURSAR_OIDC_CLIENT_SECRET: ['BURSAR_OIDC_ISSUER'],
  BURSAR_OIDC_NAME: ['BURSAR_OIDC_ISSUER'],
  BURSAR_SUPABASE_PUBLISHABLE_KEY: ['BURSAR_SUPABASE_URL'],
  BURSAR_JWT_ISSUER: ['BURSAR_JWT_AUDIENCE', 'BURSAR_JWT_JWKS_URL'],
  BURSAR_JWT_AUDIENCE: ['BURSAR_JWT_ISSUER'],
  BURSAR_JWT_JWKS_URL: ['BURSAR_JWT_ISSUER'],
};

function checkCombination(environment: Environment): void {
  const isSet = (name: string): boolean => environment[name as Variable] !== undefined;
  // Two issuers could each vouch for the same member id.
  if (isSet('BURSAR_SUPABASE_URL') && isSet('BURSAR_JWT_ISSUER')) {
    throw new Error('Set BURSAR_SUPABASE_URL or BURSAR_JWT_ISSUER, not both.');
  }
  for (const [name, needed] of Object.entries(NEEDS)) {
    const missing = needed.filter((other) => !isSet(other));
    if (isSet(name) && missing.length > 0) throw new Error(`${name} needs ${missing.join(' and ')}.`);
  }
}

export function readEnvironment(): Environment {
  const given = Object.fromEntries(Object.entries(process.env).filter(([, value]) => value !== ''));
  const environment = parse(Environment, given);
  if (isRefusal(environment)) throw new Error(environment.problem.detail);
  checkCombination(environment);
  return environment;
}

function mailFrom({ BURSAR_SMTP_URL: smtpUrl, BURSAR_MAIL_FROM: from }: Environment): BursarOptions['mail'] {
  return smtpUrl && from ? { smtpUrl, from } : undefined;
}

export const optionsFrom = (environment: Environment): BursarOptions => ({
  databaseUrl: environment.DATABASE_URL,
  dataDir: environment.BURSAR_DATA_DIR,
  adminToken: environment.BURSAR_ADMIN_TOKEN,
  secret: environment.BURSAR_SECRET,
  oldSecret: environment.BURSAR_OLD_SECRET,
  concurrency: environment.BURSAR_CONCURRENCY,
  rateLimit: environment.BURSAR_RATE_LIMIT,
  retentionDays: environment.BURSAR_RETENTION_DAYS,
  publicUrl: environment.BURSAR_PUBLIC_URL ?? `http://127.0.0.1:${environment.PORT}`,
  mail: mailFrom(environment),
  owners: environment.BURSAR_OWNERS,
  allowPrivateWebhooks: environment.BURSAR_ALLOW_PRIVATE_WEBHOOKS,
  log: { level: environment.BURSAR_LOG_LEVEL },
});

function oidcFrom(environment: Environment): ServerOptions['oidc'] {
  const {
    BURSAR_OIDC_ISSUER: issuer,
    BURSAR_OIDC_CLIENT_ID: clientId,
    BURSAR_OIDC_CLIENT_SECRET: clientSecret,
    BURSAR_OIDC_NAME: name,
  } = environment;
  return issuer && clientId && clientSecret ? { issuer, clientId, clientSecret, name } : undefined;
}

function jwtFrom(environment: Environment): JwtSettings | undefined {
  const { BURSAR_SUPABASE_URL: projectUrl, BURSAR_SUPABASE_PUBLISHABLE_KEY: publishableKey } = environment;
  if (projectUrl) return supabaseSettings(projectUrl, publishableKey);
  const { BURSAR_JWT_ISSUER: issuer, BURSAR_JWT_AUDIENCE: audience, BURSAR_JWT_JWKS_URL: jwksUrl } = environment;
  return issuer && audience && jwksUrl ? { issuer, audience, jwksUrl } : undefined;
}

/** A server of your own may need no key. */
const upstream = (url?: string, key?: string): UpstreamSettings | undefined =>
  (url ?? key) ? { url, key: key ?? 'no-key' } : undefined;

export const serverOptionsFrom = (environment: Environment): ServerOptions => ({
  oidc: oidcFrom(environment),
  jwt: jwtFrom(environment),
  metricsToken: environment.BURSAR_METRICS_TOKEN,
  corsOrigins: environment.BURSAR_CORS_ORIGINS,
  trustedProxies: environment.BURSAR_TRUSTED_PROXIES,
  upstreams: {
    openai: upstream(environment.BURSAR_OPENAI_URL, environment.BURSAR_OPENAI_KEY),
    anthropic: upstream(environment.BURSAR_ANTHROPIC_URL, environment.BURSAR_ANTHROPIC_KEY),
  },
});

async function loadModule(named: string | undefined): Promise<Config | undefined> {
  const file = named ?? CONFIG_FILES.find((candidate) => existsSync(candidate));
  if (file === undefined) return undefined;
  if (!existsSync(file)) throw new Error(`The config module ${file} does not exist.`);
  const { createJiti } = await import('jiti');
  const loaded = await createJiti(import.meta.url, { interopDefault: false }).import<{ default?: Config }>(
    path.resolve(file),
  );
  if (!loaded.default) throw new Error(`${file} needs a default export: defineConfig({ tools, agents }).`);
  return loaded.default;
}

/** The config module's tools and agents, and the support agent if it has been given a model. */
export async function loadConfig(named: string | undefined, environment: Environment): Promise<Config | undefined> {
  const config = await loadModule(named);
  if (environment.BURSAR_SUPPORT_MODEL === undefined) return config;
  return (await import('./support.ts')).withSupport(config, environment);
}
