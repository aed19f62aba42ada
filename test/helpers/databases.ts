import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import pg from 'pg';
import { describe, inject } from 'vitest';

export const unique = (prefix) => `${prefix}_${randomUUID().slice(0, 8)}`;

export const scratchFolder = () => fs.mkdtempSync(path.join(inject('scratch'), 'case-'));

/** `describe`, skipped where the project needs PostgreSQL and the machine has none. */
export const suite = inject('database') === 'postgres' && !inject('postgresUrl') ? describe.skip : describe;

/** Runs `work` on a connection of its own, as the cluster's superuser. */
export async function withPostgres(url, work) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return await work(client);
  } finally {
    await client.end();
  }
}

/** A new database of this project's kind, as options for `createBursar`. */
export async function newDatabase() {
  if (inject('database') === 'embedded') {
    const dataDir = scratchFolder();
    fs.cpSync(path.join(inject('scratch'), 'template'), dataDir, { recursive: true });
    return { dataDir };
  }
  const name = unique('bursar');
  await withPostgres(inject('postgresUrl'), (client) => client.query(`create database ${name}`));
  return { databaseUrl: inject('postgresUrl').replace(/postgres$/, name) };
}
