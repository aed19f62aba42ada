// `bursar/client`. It needs only `fetch` and Web Crypto, and imports no package.
export { BursarError } from '../api/problem.ts';
export type * from '../api/types.ts';
export { formatMoney } from '../format/money.ts';
export { revealHidden } from '../format/text.ts';
export { NothingHappened, findBursarError } from './errors.ts';
export { type EventFilter, type ExportChunk, type ExportFormat, exportEvents } from './export.ts';
export { type Cost, type Reserved, type Spending, withBudget } from './hold.ts';
export { type ClientOptions, createClient } from './http.ts';
export { type Attempt, type BackendTool, type ToolHooks, type ToolResult, callTool, resumeTool } from './tools.ts';
export { type Decision, type DecisionHandlerOptions, decisionHandler } from './webhooks.ts';
