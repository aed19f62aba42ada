// One connection to an MCP server. This file alone loads the MCP client.
import {
  Client,
  ProtocolError,
  ProtocolErrorCode,
  StreamableHTTPClientTransport,
  type Tool,
  type Transport,
  isJSONRPCRequest,
} from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import type { McpServerDefinition } from '../../api/definitions.ts';
import type { JsonObject } from '../../api/values.ts';
import { SECOND_MS } from '../../core/time.ts';
import type { Attempted } from '../runnable-tool.ts';

/** Long enough for a package runner to fetch the server. */
const CONNECT_TIMEOUT_MS = 60 * SECOND_MS;
const LIST_TIMEOUT_MS = 10 * SECOND_MS;
/** How long after its timeout a call's answer can still end the doubt. */
const LATE_ANSWER_MS = 300 * SECOND_MS;
const MAX_MESSAGE_BYTES = 32 * 1024 * 1024;

/** The errors with which a server turns a request down before it acts. */
const REFUSALS: number[] = [
  ProtocolErrorCode.InvalidRequest,
  ProtocolErrorCode.MethodNotFound,
  ProtocolErrorCode.InvalidParams,
];

const SILENT = { debug(): void {}, info(): void {}, warn(): void {}, error(): void {} };

/** The SDK would leave a call whose stream was cut to its timeout. It ignores this error once a call is answered. */
class HttpTransport extends StreamableHTTPClientTransport {
  override send(...[message, options]: Parameters<StreamableHTTPClientTransport['send']>): Promise<void> {
    if (!isJSONRPCRequest(message) || !message.method.startsWith('tools/')) return super.send(message, options);
    const error = { code: ProtocolErrorCode.InternalError, message: 'The stream ended without an answer.' };
    const onRequestStreamEnd = (): void => this.onmessage?.({ jsonrpc: '2.0', id: message.id, error });
    return super.send(message, { ...options, onRequestStreamEnd });
  }
}

function transportTo(server: McpServerDefinition): Transport {
  if ('url' in server) {
    return new HttpTransport(new URL(server.url), { requestInit: { headers: server.headers } });
  }
  // The transport adds only HOME, PATH and the like to `env`. What a server prints may quote private data.
  const { command, args, env, cwd } = server;
  return new StdioClientTransport({ command, args, env, cwd, stderr: 'ignore', maxBufferSize: MAX_MESSAGE_BYTES });
}

export class Connection {
  readonly #client = new Client(
    { name: 'bursar', version: '1' },
    // Answering a request for input would send the call a second time.
    { versionNegotiation: { mode: 'auto' }, inputRequired: { autoFulfill: false }, logger: SILENT },
  );
  readonly #transport: Transport;
  readonly #ready: Promise<void>;
  readonly #calls = new Set<Promise<unknown>>();
  /** Whether it has ever listed tools. */
  hasWorked = false;

  constructor(server: McpServerDefinition) {
    this.#transport = transportTo(server);
    this.#ready = this.#client.connect(this.#transport, { timeout: CONNECT_TIMEOUT_MS });
  }

  async list(): Promise<Tool[]> {
    await this.#ready;
    const { tools } = await this.#client.listTools(undefined, { cacheMode: 'bypass', timeout: LIST_TIMEOUT_MS });
    this.hasWorked = true;
    return tools;
  }

  get isOpen(): boolean {
    return this.hasWorked && this.#client.transport !== undefined;
  }

  async call({ name, inputSchema }: Tool, args: JsonObject, timeoutMs: number): Promise<Attempted> {
    // With a definition the client never resends. Without its output schema, it never throws away an answer.
    const options = { toolDefinition: { name, inputSchema }, timeout: timeoutMs + LATE_ANSWER_MS };
    const call = this.#client.callTool({ name, arguments: args }, options);
    this.#calls.add(call);
    try {
      const result = (await call) as JsonObject;
      if (result.isError !== true) return { outcome: 'succeeded', result };
      return { outcome: 'failed', reason: 'The tool answered with an error.', error: result };
    } catch (error) {
      if (!(error instanceof ProtocolError && REFUSALS.includes(error.code))) throw error;
      const content = [{ type: 'text', text: error.message }];
      return { outcome: 'failed', reason: 'The MCP server refused the call.', error: { content } };
    } finally {
      this.#calls.delete(call);
    }
  }

  /** Resolves when the calls under way have ended. */
  idle(): Promise<unknown> {
    return Promise.allSettled(this.#calls);
  }

  async close(): Promise<void> {
    // The client does not own the transport until it has agreed on a version.
    await Promise.allSettled([this.#client.close(), this.#transport.close()]);
  }
}
