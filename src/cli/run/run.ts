// `bursar run`: starts a program behind the model gateway, and says what it spent.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { type LocalPlan, namesNoLimit, planModelsOnly } from '../../runtime/models-only.ts';
import { CannotStart, exitAs, nextSignal, runChild } from './child.ts';
import type { RunFlags } from './command.ts';
import { childEnvironment, upstreamsFrom } from './environment.ts';
import { startMeter } from './meter.ts';
import { describeBill, say } from './report.ts';

async function readPrices(file: string): Promise<object> {
  const { parse } = await import('yaml');
  try {
    return (parse(fs.readFileSync(file, 'utf8')) as object | null) ?? {};
  } catch (error) {
    throw new Error(`Cannot read the prices in ${file}: ${(error as Error).message}`, { cause: error });
  }
}

async function planFrom(flags: RunFlags): Promise<LocalPlan> {
  const plan = planModelsOnly({
    usd: flags.usd,
    tokens: flags.tokens,
    model_calls: flags.modelCalls,
    tool_calls: flags.toolCalls,
    active_seconds: flags.activeSeconds,
    prices: { ...(flags.prices === undefined ? {} : await readPrices(flags.prices)), ...flags.price },
    hostedTools: flags.hostedTool,
  });
  if (Array.isArray(plan)) throw new AggregateError(plan.map(({ field, message }) => `${field}: ${message}`));
  if (namesNoLimit(plan)) throw new Error('Name at least one limit, as in: bursar run --usd 2 -- python agent.py');
  return plan;
}

export async function run([program, ...args]: [string, ...string[]], flags: RunFlags): Promise<never> {
  const plan = await planFrom(flags);
  const upstreams = upstreamsFrom(process.env);
  // The run's own token does not exist until the database is open, and the program does not wait for that.
  const token = `bursar-run-${randomBytes(24).toString('hex')}`;
  const meter = await startMeter({ plan, upstreams, token, program: path.basename(program) || 'command' });
  const ending = await runChild(program, args, childEnvironment(process.env, meter.url, token));
  if (ending instanceof CannotStart) {
    await meter.finish(false, nextSignal());
    await say(ending.message);
    process.exit(ending.exitCode);
  }
  const bill = await meter.finish(ending === 0, nextSignal());
  if (bill) await say(...describeBill(bill, plan.limits, upstreams));
  return exitAs(ending);
}
