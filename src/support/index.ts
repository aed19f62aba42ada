// The support agent: its tools, its tables and the policy that it expects.
import { OpenAIProvider } from '@openai/agents';
import type { Definitions, Sql } from '../api/definitions.ts';
import type { Policy } from '../api/policy.ts';
import type { Mail } from '../providers/mail.ts';
import { mockMail } from '../providers/mock/mail.ts';
import { mockPayments } from '../providers/mock/payments.ts';
import { MOCK_SCHEMA } from '../providers/mock/schema.ts';
import type { Payments } from '../providers/payments.ts';
import { type SupportModel, supportAgent } from './agent.ts';
import { madeUpPayments } from './made-up-payment.ts';
import { type RefundOptions, proposeRefund } from './refund-tool.ts';
import { STAND_IN_NAME, standInModel } from './stand-in-model.ts';
import { draftReply, getTicket, sendReply } from './ticket-tools.ts';
import { SUPPORT_SCHEMA, ticketsIn } from './tickets.ts';

export const SUPPORT_POLICY: Policy = {
  tools: {
    get_ticket: { decision: 'allow' },
    draft_reply: { decision: 'allow' },
    send_reply: { decision: 'approve', role: 'support', usd: '0.001' },
    propose_refund: { decision: 'approve', role: 'finance', risk_points: 10 },
  },
  prices: { [STAND_IN_NAME]: { input: '1', output: '5' } },
};

export interface SupportOptions extends RefundOptions {
  /** The default is the scripted stand-in. */
  model?: SupportModel | undefined;
  /** Live providers. A tool still uses its mock until a tenant's policy gives it another stage. */
  payments?: Payments | undefined;
  mail?: Mail | undefined;
}

/** A model at OpenAI, or at any server that speaks Chat Completions. */
export async function openAiModel(name: string, apiKey: string, baseURL?: string): Promise<SupportModel> {
  const useResponses = baseURL === undefined || new URL(baseURL).hostname === 'api.openai.com';
  return { name, model: await new OpenAIProvider({ apiKey, baseURL, useResponses }).getModel(name) };
}

export const supportConfig =
  (options: SupportOptions = {}): ((database: { sql: Sql }) => Definitions) =>
  ({ sql }) => {
    const { model = { name: STAND_IN_NAME, model: standInModel } } = options;
    const tickets = ticketsIn(sql);
    const payments = { mock: mockPayments(sql), live: options.payments };
    const mail = { mock: mockMail(sql), live: options.mail };
    const tools = [
      getTicket(tickets, payments, madeUpPayments(sql)),
      draftReply(tickets),
      sendReply(tickets, mail),
      proposeRefund(tickets, payments, options),
    ];
    return {
      tools,
      agents: [supportAgent(tickets, tools, model)],
      schemas: [SUPPORT_SCHEMA, MOCK_SCHEMA],
      webhooks: options.payments?.webhooks ?? {},
    };
  };
