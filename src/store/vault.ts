// Encrypts private payloads with AES-256-GCM, each bound to its own row.
import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from 'node:crypto';
import type { JsonObject } from '../api/values.ts';
import type { PayloadRecord } from '../core/records.ts';

const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export type SealedPayload = Omit<PayloadRecord, 'value'> & { key_id: string; sealed: string };
type Place = Pick<PayloadRecord, 'tenant_id' | 'id'>;

const derive = (secret: string, purpose: string, bytes: number): Buffer =>
  Buffer.from(hkdfSync('sha256', secret, 'bursar', purpose, bytes));

const keyIdOf = (secret: string): string => derive(secret, 'payload key id', 6).toString('hex');

const placeOf = ({ tenant_id, id }: Place): Buffer => Buffer.from(`${tenant_id}/${id}`);

/** What callers are told. The log has the error's own message. */
export const LACKS_KEY =
  'This process lacks a payload key that is in use, and must be restarted with the new BURSAR_SECRET.';

export class MissingKey extends Error {
  override readonly name = 'MissingKey';
}

export class Vault {
  /** The key of `secret`. It seals once the database has made it the current one. */
  readonly keyId: string;
  readonly #keys: Map<string, Buffer>;

  constructor(secret: string, oldSecrets: string[] = []) {
    this.keyId = keyIdOf(secret);
    this.#keys = new Map([secret, ...oldSecrets].map((each) => [keyIdOf(each), derive(each, 'payload key', 32)]));
  }

  findMissing(keyIds: string[]): string | undefined {
    return keyIds.find((id) => !this.#keys.has(id));
  }

  /** Throws unless it has all of these keys. */
  require(keyIds: string[], whose = "this database's"): void {
    const missing = this.findMissing(keyIds);
    if (missing === undefined) return;
    const flaw = keyIds.includes(this.keyId)
      ? `Some of ${whose} private payloads are still encrypted with another secret (key ${missing}). Set BURSAR_OLD_SECRET to it, until \`bursar rekey\` has finished.`
      : `BURSAR_SECRET is not the one that ${whose} private payloads are encrypted with (key ${missing}). To change secrets, set BURSAR_OLD_SECRET to that one.`;
    throw new MissingKey(flaw);
  }

  #key(id: string): Buffer {
    this.require([id]);
    return this.#keys.get(id) as Buffer;
  }

  #encrypt(place: Place, keyId: string, text: Buffer): string {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.#key(keyId), nonce).setAAD(placeOf(place));
    return Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]).toString('base64');
  }

  #decrypt(payload: SealedPayload): Buffer {
    const bytes = Buffer.from(payload.sealed, 'base64');
    const decipher = createDecipheriv('aes-256-gcm', this.#key(payload.key_id), bytes.subarray(0, NONCE_BYTES));
    decipher.setAAD(placeOf(payload)).setAuthTag(bytes.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
  }

  seal({ value, ...row }: PayloadRecord, key_id: string): SealedPayload {
    return { ...row, key_id, sealed: this.#encrypt(row, key_id, Buffer.from(JSON.stringify(value))) };
  }

  /** The same bytes under this vault's own key. */
  reseal(payload: SealedPayload): SealedPayload {
    return { ...payload, key_id: this.keyId, sealed: this.#encrypt(payload, this.keyId, this.#decrypt(payload)) };
  }

  /** Decrypts when `value` is read, so that a damaged payload fails only the command that needs it. */
  open(payload: SealedPayload): PayloadRecord {
    const { key_id: _keyId, sealed: _sealed, ...row } = payload;
    const decrypt = (): JsonObject => JSON.parse(this.#decrypt(payload).toString()) as JsonObject;
    let value: JsonObject | undefined;
    return {
      ...row,
      get value() {
        return (value ??= decrypt());
      },
    };
  }
}
