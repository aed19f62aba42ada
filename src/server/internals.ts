import type { BursarRuntime } from '../runtime/create-bursar.ts';

/** What the server may use of the runtime. */
export type Internals = BursarRuntime['internals'];
