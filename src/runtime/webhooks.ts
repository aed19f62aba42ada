// Gives the config's webhook handlers the one thing that they may do: have an action looked up again.
import type { Definitions, WebhookContext } from '../api/definitions.ts';
import type { Services } from './services.ts';
import type { ToolRunner } from './tool-runner.ts';

export type Webhooks = Map<string, (request: Request) => Promise<Response>>;

export function bindWebhooks(services: Services, tools: ToolRunner, { webhooks = {} }: Definitions): Webhooks {
  const context: WebhookContext = { lookUp: (tenant, actionId) => tools.refresh(tenant, actionId) };
  return new Map(
    Object.entries(webhooks).map(([name, handle]) => [
      name,
      async (request) => {
        try {
          return await handle(request, context);
        } catch (error) {
          services.reportThrown(error, { webhook: name });
          return new Response(null, { status: 500 });
        }
      },
    ]),
  );
}
