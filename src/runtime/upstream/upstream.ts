// An MCP server from the config. It is connected on first use, and again after a failure.
import type { Tool } from '@modelcontextprotocol/client';
import type { Logger } from 'pino';
import type { McpServerDefinition } from '../../api/definitions.ts';
import type { JsonObject } from '../../api/values.ts';
import { DEFAULT_CLAIM_SECONDS, type ToolCode } from '../../core/actions/tools.ts';
import { digest } from '../../core/hashing.ts';
import { argumentErrors } from '../../core/json-schema.ts';
import { SECOND_MS } from '../../core/time.ts';
import { TIMED_OUT, within } from '../patience.ts';
import type { Offer, RunnableTool } from '../runnable-tool.ts';
import { type Shape, unknownFields } from '../unknown-fields.ts';
import type { Connection } from './connection.ts';
import { SEPARATOR } from './settings.ts';

/** How long a caller waits for a server. A slow start goes on, for the next caller. */
const PATIENCE_MS = 10 * SECOND_MS;

/** Its message is safe to show. */
export class UpstreamDown extends Error {
  override name = 'UpstreamDown';
}

interface Listing {
  tools: Tool[];
  connection: Connection;
}

export class Upstream {
  readonly #name: string;
  readonly #server: McpServerDefinition;
  readonly #log: Logger;
  /** Those that are being replaced too. */
  readonly #connections = new Set<Connection>();
  #current: Connection | undefined;
  #isClosed = false;

  constructor(name: string, server: McpServerDefinition, log: Logger) {
    this.#name = name;
    this.#server = server;
    this.#log = log;
  }

  owns(toolName: string): boolean {
    return toolName.startsWith(this.#name + SEPARATOR);
  }

  /** None, while the server is down. */
  async offers(): Promise<Offer[]> {
    const listing = await this.#listInTime().catch(() => undefined);
    return (listing?.tools ?? []).map((tool) => {
      const { title, description, inputSchema, outputSchema, annotations } = tool;
      const definition = { title, description, inputSchema: inputSchema as JsonObject, outputSchema, annotations };
      return { name: this.#name + SEPARATOR + tool.name, code: this.#codeOf(tool), definition };
    });
  }

  /** For one call. Every name under this server's prefix is its own, so an outage never makes one a backend's tool. */
  tool(name: string): RunnableTool {
    const ownName = name.slice(this.#name.length + SEPARATOR.length);
    let seen: Tool | undefined;
    // The call goes to the server that gave the definition, and not to one started since.
    let connection: Connection | undefined;
    const tool: RunnableTool = {
      name,
      code: this.#codeOf(undefined),
      timeoutMs: this.#timeoutSeconds * SECOND_MS,
      recheck: async () => {
        const listing = await this.#listInTime();
        connection = listing.connection;
        seen = listing.tools.find((listed) => listed.name === ownName);
        tool.code = this.#codeOf(seen);
        return { code: tool.code, ineligible: seen ? undefined : `The MCP server "${this.#name}" has no such tool.` };
      },
      async prepare(args, context) {
        const checked = await tool.recheck(args, context);
        if (!seen) return { ...checked, arguments: args, errors: [] };
        const schema = seen.inputSchema as JsonObject;
        const unknown = unknownFields({ properties: {}, ...schema } as Shape, args);
        const errors = unknown.length > 0 ? unknown : argumentErrors(schema, 'foreign', args);
        return { ...checked, arguments: args, errors: errors.length > 0 ? errors : undefined };
      },
      execute: async (args) =>
        seen && connection?.isOpen
          ? connection.call(seen, args, tool.timeoutMs)
          : { outcome: 'not_executed', reason: this.#down().message },
      lookUp: async () => null,
    };
    return tool;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#connections].map((connection) => connection.close()));
  }

  get #timeoutSeconds(): number {
    return this.#server.timeoutSeconds ?? DEFAULT_CLAIM_SECONDS;
  }

  // Annotations are the server's own claims. They are part of what was approved, and grant nothing.
  #codeOf(definition: Tool | undefined): ToolCode {
    return {
      hash: digest({ definition }),
      stages: [this.#server.stage ?? 'live'],
      uniqueBy: undefined,
      safeFields: undefined,
      money: undefined,
      idempotent: false,
      canLookUp: false,
      claimSeconds: this.#timeoutSeconds,
    };
  }

  #down(): UpstreamDown {
    return new UpstreamDown(`The MCP server "${this.#name}" does not answer.`);
  }

  async #listInTime(): Promise<Listing> {
    const listing = await within(PATIENCE_MS, this.#list());
    if (listing === TIMED_OUT) throw this.#down();
    return listing;
  }

  async #list(mayRetry = true): Promise<Listing> {
    const { Connection } = await import('./connection.ts');
    if (this.#isClosed) throw this.#down();
    const connection = (this.#current ??= new Connection(this.#server));
    this.#connections.add(connection);
    try {
      return { tools: await connection.list(), connection };
    } catch (error) {
      this.#retire(connection);
      // The server may have crashed or forgotten its session since the last call.
      if (mayRetry && connection.hasWorked) return this.#list(false);
      // The message may be the server's own text.
      const { name: type, code, status } = error as { name?: string; code?: unknown; status?: unknown };
      this.#log.warn({ server: this.#name, type, code, status }, 'an MCP server does not answer');
      throw this.#down();
    }
  }

  #retire(connection: Connection): void {
    if (this.#current !== connection) return;
    this.#current = undefined;
    void connection
      .idle()
      .then(() => connection.close())
      .then(() => this.#connections.delete(connection));
  }
}
