export * from './api/definitions.ts';
export { BursarError } from './api/problem.ts';
export type * from './api/types.ts';
export { type BursarOptions, type BursarRuntime, createBursar } from './runtime/create-bursar.ts';
