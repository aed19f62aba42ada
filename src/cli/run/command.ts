// The flags of `bursar run`.
import { type Command, InvalidArgumentError } from 'commander';
import { wholeNumber } from '../remote/flags.ts';

export interface RunFlags {
  usd?: string;
  tokens?: number;
  modelCalls?: number;
  toolCalls?: number;
  activeSeconds?: number;
  price?: Record<string, { input: string; output: string }>;
  prices?: string;
  hostedTool?: Record<string, string>;
}

function addPrice(text: string, earlier: RunFlags['price']): RunFlags['price'] {
  const [, model, input, output] = /^(.+)=([^,]+),([^,]+)$/.exec(text) ?? [];
  if (!model || !input || !output) throw new InvalidArgumentError('It must look like house-model=0.50,2.');
  return { ...earlier, [model]: { input, output } };
}

function addFee(text: string, earlier: RunFlags['hostedTool']): RunFlags['hostedTool'] {
  const [, name, usd] = /^(.+)=(.+)$/.exec(text) ?? [];
  if (!name || !usd) throw new InvalidArgumentError('It must look like code_interpreter=0.03.');
  return { ...earlier, [name]: usd };
}

export function defineRunCommand(command: Command): void {
  command
    .usage('[options] -- <command...>')
    .argument('<command...>', 'the program and its arguments')
    .showHelpAfterError('For example: bursar run --usd 2 -- python agent.py')
    .optionsGroup('Limits (name at least one; no others apply):')
    .option('--usd <dollars>', 'the most to spend')
    .option('--tokens <count>', 'input and output together', wholeNumber)
    .option('--model-calls <count>', 'calls to models, with retries', wholeNumber)
    .option('--tool-calls <count>', 'calls to tools that the provider runs, such as web search', wholeNumber)
    .option('--active-seconds <count>', 'refuse calls after this long', wholeNumber)
    .optionsGroup('Prices that the built-in list lacks:')
    .option('--price <model=input,output>', 'dollars per million tokens; may be repeated', addPrice)
    .option('--prices <file>', "YAML or JSON, in the form of a policy's prices")
    .option('--hosted-tool <name=dollars>', 'the most that one call costs; may be repeated', addFee)
    .action(async (words: [string, ...string[]], flags: RunFlags) => (await import('./run.ts')).run(words, flags));
}
