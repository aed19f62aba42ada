import { SUPPORT_POLICY } from '../../src/support/index.ts';

const { tools } = SUPPORT_POLICY;

/** The support agent's policy, with payments read and refunded live. */
export const LIVE_REFUNDS = {
  ...SUPPORT_POLICY,
  tools: {
    ...tools,
    get_ticket: { ...tools.get_ticket, stage: 'live' },
    propose_refund: { ...tools.propose_refund, stage: 'live' },
  },
};

export const ticketAbout = ({ customer }, body = 'Please refund $12.00.') => ({
  id: 'T-1',
  customer_id: customer,
  customer_email: 'customer@example.com',
  subject: 'Billed twice',
  body,
});
