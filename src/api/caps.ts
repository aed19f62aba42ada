// Adapters share this file, so it imports nothing.

/** What policy asks of a call once a budget runs low. */
export interface Caps {
  /** The budgets that are past their share. */
  budgets: string[];
  max_output_tokens?: number | undefined;
  /** How many more model calls the run may make after this one. */
  max_steps_remaining?: number | undefined;
  /** The only tools that may be used. */
  tools?: string[] | undefined;
  deny_tools?: string[] | undefined;
}

export const capsAllow = (caps: Caps, tool: string): boolean =>
  (caps.tools?.includes(tool) ?? true) && !caps.deny_tools?.includes(tool);
