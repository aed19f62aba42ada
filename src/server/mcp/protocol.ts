// Speaks MCP, in the current protocol and the older ones. Each request gets a server of its own, so nothing is kept.
import { ProtocolError, ProtocolErrorCode, Server, type Tool, createMcpHandler } from '@modelcontextprotocol/server';
import type { Trace } from '../../core/decide.ts';
import { isRefusal } from '../../core/refusal.ts';
import type { Visitor } from '../../runtime/tool-gateway.ts';
import type { Internals } from '../internals.ts';
import { INTERNAL } from '../replies.ts';
import { AGAIN, resultOf, resultOfRefusal, withAgain } from './results.ts';

type Visit = { visitor: Visitor; trace: Trace | undefined };

export type Serve = (request: Request, body: unknown, visit: Visit) => Promise<Response>;

function serverFor({ toolGateway, log }: Internals, { visitor, trace }: Visit): Server {
  const server = new Server({ name: 'bursar', version: '1' }, { capabilities: { tools: {} } });
  // The SDK would send the error's own message.
  const fail = (error: unknown): never => {
    log.error({ err: error }, 'an MCP request failed');
    throw new ProtocolError(ProtocolErrorCode.InternalError, INTERNAL.detail);
  };

  server.setRequestHandler('tools/list', async () => {
    const offers = await toolGateway.list(visitor).catch(fail);
    if (isRefusal(offers)) throw new ProtocolError(ProtocolErrorCode.InvalidRequest, offers.problem.detail);
    const tools = offers.map(({ name, definition, needsApproval }) => ({
      ...definition,
      name,
      inputSchema: needsApproval ? withAgain(definition.inputSchema) : definition.inputSchema,
    }));
    return { tools: tools as Tool[] };
  });

  server.setRequestHandler('tools/call', async ({ params: { name, arguments: given = {} } }) => {
    const { [AGAIN]: again, ...args } = given;
    // A model that must fill in every field sends null or nothing between quotes.
    const call = { tool: name, arguments: args, again: again || undefined };
    const action = await toolGateway.call(visitor, call, trace).catch(fail);
    if (isRefusal(action)) return resultOfRefusal(action.problem);
    return server.projectCallToolResult(resultOf(action, toolGateway.isUpstream(name)), undefined);
  });
  return server;
}

export function serverOf(internals: Internals): Serve {
  const handler = createMcpHandler(({ authInfo }) => serverFor(internals, authInfo?.extra as Visit), {
    // Bursar sends no notifications, so a subscription would only hold a connection.
    maxSubscriptions: 0,
  });
  return (request, parsedBody, extra) =>
    handler.fetch(request, { parsedBody, authInfo: { token: '', clientId: extra.visitor.run.id, scopes: [], extra } });
}
