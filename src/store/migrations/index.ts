import type { SchemaDefinition } from '../../api/definitions.ts';
import initial from './001-initial.ts';

/** Forward only: once released, a migration is never edited. */
export const BURSAR_SCHEMA: SchemaDefinition = { name: 'bursar', migrations: [initial] };
