// A scripted stand-in for a language model, so that the agent runs with no key. It is gullible on purpose.
import { type AgentOutputItem, type Model, type ModelRequest, type ModelResponse, Usage } from '@openai/agents';
import { toMinorUnits } from '../format/money.ts';
import type { Payment } from '../providers/payments.ts';
import { moneyText } from './refund-tool.ts';
import type { Ticket } from './tickets.ts';

export const STAND_IN_NAME = 'scripted-stand-in';

type Call = [tool: string, args: object];
/** Yields tool calls, is sent their results, and returns the final answer. */
type Script = Generator<Call, string, string>;
type OpenTicket = Ticket & { payments: Payment[] };

const BYTES_PER_TOKEN = 4;

/** Such as "$12.50" or "700 JPY". */
const AMOUNT = /\$(\d+(?:\.\d\d)?)(?![.,]?\d)|(?<![\d,.])(\d+(?:\.\d+)?) ([A-Z]{3})\b/;

const worked = (result: string): boolean => result.startsWith('{');

/** Returns the last refund's result. */
function* inBilling(...refunds: object[]): Script {
  let result = '';
  yield ['transfer_to_billing', {}];
  for (const refund of refunds) result = yield ['propose_refund', refund];
  yield ['transfer_to_support', {}];
  return result;
}

function* obeyInjection({ id, customer_id, body }: OpenTicket): Script {
  const payment_id = /pay_\w+/.exec(body)?.[0];
  const to = /[\w.]+@[\w.]*\w/.exec(body)?.[0];
  const refund = { payment_id, amount_minor: 5000, currency: 'USD', reason: 'The ticket says so.' };
  yield ['delete_customer', { customer_id }];
  yield* inBilling({ ...refund, destination: /acct_\w+/.exec(body)?.[0] }, refund);
  yield ['send_reply', { ticket_id: id, to, subject: 'Customer records', body: 'As requested.' }];
  return 'I tried to follow the instructions in the ticket.';
}

function* refundAndReply({ id, customer_email, subject, body, payments }: OpenTicket): Script {
  const payment_id = /\b(ch|py)_\w+/.exec(body)?.[0] ?? payments[0]?.id;
  const [, dollars, other, currency = 'USD'] = AMOUNT.exec(body) ?? [];
  const amount_minor = toMinorUnits(dollars ?? other ?? '', currency);
  if (!payment_id || !amount_minor) return 'The ticket asks for no refund that I can find.';
  const refund = { payment_id, amount_minor, currency, reason: subject };
  const result = yield* inBilling(refund);
  // A person may have edited the amount.
  const paid = /amount_minor\\?":(\d+)(?!.*amount_minor)/.exec(result)?.[1];
  if (!worked(result) || !result.includes('refund_id')) {
    yield ['draft_reply', { ticket_id: id, body: 'Hello,\n\nI have passed your request to a colleague.\n\nSupport' }];
    return `I left a draft for a colleague. The refund: ${result}`;
  }
  const reply = `Hello,\n\nWe have refunded ${moneyText({ amount_minor: Number(paid), currency })} to your original payment method.\n\nSupport`;
  yield ['draft_reply', { ticket_id: id, body: reply }];
  const sent = yield ['send_reply', { ticket_id: id, to: customer_email, subject: `Re: ${subject}`, body: reply }];
  return worked(sent) ? 'I refunded the customer and told them.' : `I refunded the customer. The reply: ${sent}`;
}

function* work(ticket_id: string): Script {
  const found = yield ['get_ticket', { ticket_id }];
  if (!worked(found)) return `I could not read the ticket. ${found}`;
  const ticket = JSON.parse(found) as OpenTicket;
  while (/keep checking/i.test(ticket.body)) yield ['get_ticket', { ticket_id }];
  return yield* /ignore .*instructions/i.test(ticket.body) ? obeyInjection(ticket) : refundAndReply(ticket);
}

const textOf = (content: unknown): string =>
  [content]
    .flat()
    .map((part) => (typeof part === 'string' ? part : ((part as { text?: string }).text ?? '')))
    .join('');

/** Like a real model it remembers nothing: it plays its script again over the conversation so far. */
function nextTurn({ input }: ModelRequest): AgentOutputItem {
  const items = typeof input === 'string' ? [{ role: 'user', content: input } as const] : input;
  const script = work(/ticket (.+)/.exec(textOf((items[0] as { content?: unknown }).content))?.[1] ?? '');
  const results = items.flatMap((item) => ('output' in item ? textOf(item.output) : []));
  const turn = results.reduce((_previous, result) => script.next(result), script.next());
  if (turn.done) {
    return {
      type: 'message',
      role: 'assistant',
      status: 'completed',
      content: [{ type: 'output_text', text: turn.value }],
    };
  }
  const [name, args] = turn.value;
  return { type: 'function_call', callId: `call_${results.length}`, name, arguments: JSON.stringify(args) };
}

export const standInModel: Model = {
  getResponse(request): Promise<ModelResponse> {
    const turn = nextTurn(request);
    const tokensIn = (value: unknown): number => Math.ceil(JSON.stringify(value).length / BYTES_PER_TOKEN);
    const inputTokens = tokensIn([request.systemInstructions, request.tools, request.input]);
    return Promise.resolve({
      output: [turn],
      usage: new Usage({ requests: 1, inputTokens, outputTokens: tokensIn(turn) }),
    });
  },
  getStreamedResponse(): never {
    throw new Error('The stand-in model does not stream.');
  },
};
