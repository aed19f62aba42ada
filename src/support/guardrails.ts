// The SDK's own guardrails. They judge content, which Bursar does not.
import {
  type InputGuardrail,
  type OutputGuardrail,
  ToolGuardrailFunctionOutputFactory as Verdict,
  defineToolInputGuardrail,
} from '@openai/agents';

const CARD_NUMBER = /\b\d{4}(?:[ -]?\d{4}){3}\b/;

const hasCardNumber = (content: unknown): boolean => CARD_NUMBER.test(JSON.stringify(content));

const verdictOn = (content: unknown): Promise<{ tripwireTriggered: boolean; outputInfo: null }> =>
  Promise.resolve({ tripwireTriggered: hasCardNumber(content), outputInfo: null });

export const noCardInRequest: InputGuardrail = {
  name: 'no card number in the request',
  // By default it would race the model call, and the number would already be on its way.
  runInParallel: false,
  execute: ({ input }) => verdictOn(input),
};

export const noCardInAnswer: OutputGuardrail = {
  name: 'no card number in the answer',
  execute: ({ agentOutput }) => verdictOn(agentOutput),
};

export const noCardInReply = defineToolInputGuardrail({
  name: 'no card number in a reply',
  run: ({ toolCall }) =>
    Promise.resolve(
      hasCardNumber(toolCall.arguments)
        ? Verdict.rejectContent('A reply must not contain a card number.')
        : Verdict.allow(),
    ),
});
