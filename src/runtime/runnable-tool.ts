// What the runner needs of a tool that runs in Bursar, whether it is a `defineTool` or an MCP server's.
import type { AttemptContext, ToolContext, ToolOutcome } from '../api/definitions.ts';
import type { Json, JsonObject } from '../api/values.ts';
import type { Prepared } from '../core/actions/new-action.ts';
import type { ToolCode } from '../core/actions/tools.ts';

/** `error` is private, unlike a reason. */
export type Attempted = ToolOutcome & { error?: Json };

export interface RunnableTool {
  name: string;
  /** As it was last seen. */
  code: ToolCode;
  timeoutMs: number;
  prepare(given: JsonObject, context: ToolContext): Promise<Prepared>;
  /** What a claim must know: the tool's code as it is now, and why the call is not eligible, if so. */
  recheck(args: JsonObject, context: ToolContext): Promise<Pick<Prepared, 'code' | 'ineligible'>>;
  execute(args: JsonObject, context: AttemptContext): Promise<Attempted>;
  lookUp(args: JsonObject, context: AttemptContext): Promise<ToolOutcome | null>;
}

/** A tool as an agent is shown it, in MCP's terms. */
export interface Offer {
  name: string;
  code: ToolCode;
  definition: { description?: string | undefined; inputSchema: JsonObject };
}
