// Chooses the secrets that a process works with: those that it was given, or else the embedded database's own.
import type { Secrets } from '../store/embedded-folder.ts';
import { Vault } from '../store/vault.ts';

const MIN_SECRET_LENGTH = 32;

export interface SecretOptions {
  /** Encrypts private payloads. Required with PostgreSQL; the embedded database generates one. */
  secret?: string | undefined;
  /** The secret that `secret` replaces, until `bursar rekey` has finished. */
  oldSecret?: string | undefined;
  /** The admin credential. The embedded database generates one. */
  adminToken?: string | undefined;
}

export function checkSecrets({ secret, oldSecret, adminToken }: SecretOptions): void {
  const named = { BURSAR_SECRET: secret, BURSAR_OLD_SECRET: oldSecret, BURSAR_ADMIN_TOKEN: adminToken };
  for (const [name, value] of Object.entries(named)) {
    if (value !== undefined && value.length < MIN_SECRET_LENGTH) {
      throw new Error(`${name} must have at least ${MIN_SECRET_LENGTH} characters. Try: openssl rand -hex 32`);
    }
  }
}

export function vaultOf({ secret, oldSecret }: SecretOptions, kept: Secrets | undefined): Vault {
  const given = oldSecret === undefined ? [] : [oldSecret];
  if (secret !== undefined) return new Vault(secret, given);
  if (kept) return new Vault(kept.secret, [...given, ...(kept.oldSecrets ?? [])]);
  throw new Error('BURSAR_SECRET is required with PostgreSQL. Try: openssl rand -hex 32');
}
