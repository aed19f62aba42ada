// Encrypts private payloads with AES-256-GCM, each bound to its own row.
import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from 'node:crypto';
import type { JsonObject } from '../api/values.ts';
import type { PayloadRecord } from '../core/records.ts';
import type { Database } from './database.ts';

const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export type SealedPayload = Omit<PayloadRecord, 'value'> & { key_id: string; sealed: string };

const derive = (secret: string, purpose: string, bytes: number): Buffer =>
  Buffer.from(hkdfSync('sha256', secret, 'bursar', purpose, bytes));

const placeOf = ({ tenant_id, id }: Pick<PayloadRecord, 'tenant_id' | 'id'>): Buffer =>
  Buffer.from(`${tenant_id}/${id}`);

export class Vault {
  readonly #key: Buffer;
  readonly #keyId: string;

  constructor(secret: string) {
    this.#key = derive(secret, 'payload key', 32);
    this.#keyId = derive(secret, 'payload key id', 6).toString('hex');
  }

  /** A process with another secret would write payloads that the rest cannot read. */
  async checkKey(database: Database): Promise<void> {
    const known = await database.connect((sql) =>
      sql<{ id: string }>(`
        begin;
        lock table bursar.payload_keys in exclusive mode;
        insert into bursar.payload_keys select '${this.#keyId}' where not exists (select from bursar.payload_keys);
        select id from bursar.payload_keys;
        commit`),
    );
    if (!known.some(({ id }) => id === this.#keyId)) {
      throw new Error("BURSAR_SECRET is not the one that this database's private payloads are encrypted with.");
    }
  }

  seal({ value, ...row }: PayloadRecord): SealedPayload {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv('aes-256-gcm', this.#key, nonce).setAAD(placeOf(row));
    const parts = [nonce, cipher.update(JSON.stringify(value), 'utf8'), cipher.final(), cipher.getAuthTag()];
    return { ...row, key_id: this.#keyId, sealed: Buffer.concat(parts).toString('base64') };
  }

  /** Decrypts when `value` is read, so that a damaged payload fails only the command that needs it. */
  open({ key_id: _keyId, sealed, ...row }: SealedPayload): PayloadRecord {
    const decrypt = (): JsonObject => {
      const bytes = Buffer.from(sealed, 'base64');
      const decipher = createDecipheriv('aes-256-gcm', this.#key, bytes.subarray(0, NONCE_BYTES));
      decipher.setAAD(placeOf(row)).setAuthTag(bytes.subarray(-TAG_BYTES));
      const text = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
      return JSON.parse(text.toString()) as JsonObject;
    };
    let value: JsonObject | undefined;
    return {
      ...row,
      get value() {
        return (value ??= decrypt());
      },
    };
  }
}
