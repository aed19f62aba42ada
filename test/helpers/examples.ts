// What the examples run against: a real Bursar, and a mock of Supabase's sign-in.
import fs from 'node:fs';
import { afterAll, beforeAll } from 'vitest';
import { parse } from 'yaml';
import { supabaseSettings } from '../../src/server/jwt.ts';
import { startBursar } from './bursar.ts';
import { startIssuer } from './sign-in.ts';

const policy = parse(fs.readFileSync('examples/policy.yaml', 'utf8'));

/** A Bursar that accepts the mock project's JWTs, and whose tenants have the examples' policy. */
export function useExampleBursar(corsOrigins = () => undefined) {
  const bursar = {};
  beforeAll(async () => {
    const issuer = await startIssuer();
    const server = { jwt: supabaseSettings(issuer.url), corsOrigins: corsOrigins() };
    // A webhook's receiver compares its timestamp with the real time.
    const started = await startBursar({ server, allowPrivateWebhooks: true, clock: Date.now });
    Object.assign(bursar, started, { issuer, tenant: () => started.tenant({ policy }) });
  });
  afterAll(async () => {
    await bursar.close?.();
    bursar.issuer?.close();
  });
  return bursar;
}
