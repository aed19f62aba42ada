import type { BursarOptions, BursarRuntime } from './runtime/create-bursar.ts';

// So that a config module needs no dependency of its own for its tools' schemas.
export { z } from 'zod';
export * from './api/definitions.ts';
export { BursarError } from './api/problem.ts';
export type * from './api/types.ts';
export { type ModelsOnly, type ModelsOnlyOptions, modelsOnly } from './runtime/models-only.ts';
export type { BursarOptions, BursarRuntime };

/** Opens the database, applies migrations, and starts Bursar in this process. */
export async function createBursar(options?: BursarOptions): Promise<BursarRuntime> {
  // Loaded on first use, so that importing the package does not slow a program's start.
  return (await import('./runtime/create-bursar.ts')).createBursar(options);
}
