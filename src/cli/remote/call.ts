// Plays an agent for one call, so that a tool and its policy can be tried before any agent uses them.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import type { Action } from '../../api/types.ts';
import type { JsonObject } from '../../api/values.ts';
import { tellOutcome } from '../../client/tell-model.ts';
import { latestAction } from '../../client/tools.ts';
import { EXIT_NO } from './failure.ts';
import { type Session, remote } from './session.ts';
import { warn } from './streams.ts';
import { inline } from './text.ts';

const POLL_INTERVAL_MS = 500;

function parseArguments(json: string): JsonObject {
  try {
    return JSON.parse(json) as JsonObject;
  } catch (error) {
    throw new Error(`The arguments must be JSON, such as '{"order_id":"o_1"}'. ${(error as Error).message}`);
  }
}

async function outcomeOf({ bursar, url, wantsJson }: Session, proposed: Action): Promise<Action> {
  let action = proposed;
  if (action.runs_in === 'backend') {
    throw new Error(`"${action.tool}" runs in your backend. This command calls only the tools in the server's config.`);
  }
  if (action.state === 'pending' && !wantsJson) {
    warn(`${inline(`${action.id} waits for approval by the role "${action.role}": ${url}/console`)}\n`);
  }
  while (action.waiting) {
    await sleep(POLL_INTERVAL_MS);
    action = await latestAction(bursar, action.id);
  }
  return action;
}

async function call(session: Session, tool: string, json: string): Promise<void> {
  const { bursar } = session;
  const request = { tool, arguments: parseArguments(json), idempotency_key: randomUUID() };
  const { id: run_id } = await bursar.startRun({ agent: 'command-line' });
  let status: 'succeeded' | 'failed' = 'failed';
  try {
    const action = await outcomeOf(session, await bursar.propose({ run_id, ...request }));
    if (action.state === 'succeeded' || action.state === 'submitted') status = 'succeeded';
    else process.exitCode = EXIT_NO;
    await session.print(action, inline(tellOutcome(action)));
  } finally {
    // A run that could not be told still expires, and the call's own error matters more.
    await bursar.finishRun({ run_id, status }).catch(() => {});
  }
}

export function addCallCommand(command: Command): void {
  command
    .argument('<tool>', "a tool in the server's config")
    .argument('[arguments]', 'a JSON object', '{}')
    .action(remote(call));
}
