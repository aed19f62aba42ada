// One conversation, and the Bursar runs that pay for it: its own, and a child for each handoff not yet handed back.
import type { Agent, RunContext, Runner } from '@openai/agents';
import { BursarError } from '../../client/index.ts';
import { closeRun } from '../options.ts';
import { reachableFrom, toolNamesOf } from './graph.ts';
import type { Session } from './session.ts';

export interface Frame {
  agent: string;
  runId: string;
  /** Takes the new work of a run that an earlier try at this step had already finished. */
  successorId?: string;
}

/** The agent whose model call comes next. */
export interface Turn {
  agent: Agent;
  context: RunContext;
  /** Its function tools, each of them guarded. */
  toolNames: Set<string>;
}

export class Thread {
  readonly session: Session;
  readonly runner: Runner;
  /** Outermost first. A nested conversation begins with its caller's. */
  readonly frames: Frame[];
  readonly #inherited: number;
  turn: Turn | undefined;
  /** Kept until a model call succeeds, so that the runner's retries count against one allowance. */
  operationId: string | undefined;

  /** Those of `frames` past `inherited` are this conversation's to finish. */
  constructor(session: Session, runner: Runner, frames: Frame[], inherited: number) {
    this.session = session;
    this.runner = runner;
    this.frames = frames;
    this.#inherited = inherited;
  }

  get isRoot(): boolean {
    return this.frames === this.session.frames;
  }

  /** Makes the agent's run the current one: a new child, unless the agent is being handed back to. */
  async enter(turn: Turn): Promise<void> {
    const depth = this.frames.findLastIndex(({ agent }) => agent === turn.agent.name);
    if (depth >= (this.isRoot ? 0 : this.#inherited)) return this.#unwind(depth + 1, 'succeeded');
    const returnsTo = this.frames.slice(this.isRoot ? 0 : this.#inherited).map(({ agent }) => agent);
    const { modelsOnly, delegates } = this.session.options;
    const tools =
      delegates?.[turn.agent.name]?.tools ??
      (modelsOnly ? undefined : await toolNamesOf(reachableFrom(turn.agent, returnsTo), turn.context));
    const runId = await this.inRun((parentId) => this.session.startChild(parentId, turn.agent.name, tools));
    this.frames.push({ agent: turn.agent.name, runId });
  }

  /** Does new work in the current run. */
  async inRun<Result>(work: (runId: string) => Promise<Result>, frame = this.frames.at(-1) as Frame): Promise<Result> {
    const { bursar, stepId } = this.session.options;
    try {
      return await work(frame.runId);
    } catch (error) {
      const wasFinished =
        error instanceof BursarError && error.code === 'run_ended' && error.problem.state === 'succeeded';
      const parent = this.frames[this.frames.indexOf(frame) - 1];
      if (!wasFinished || stepId === undefined || !parent) throw error;
      if (frame.successorId === undefined) {
        const { agent, limits, tools } = await bursar.getRun({ run_id: frame.runId });
        const start = (parent_id: string): Promise<{ id: string }> =>
          bursar.startRun({ agent, limits, tools: tools ?? undefined, parent_id });
        frame.successorId ??= (await this.inRun(start, parent)).id;
      }
      return work(frame.successorId);
    }
  }

  finish(status: 'succeeded' | 'failed'): Promise<void> {
    return this.#unwind(this.#inherited, status);
  }

  async #unwind(depth: number, status: 'succeeded' | 'failed'): Promise<void> {
    for (const { runId, successorId } of this.frames.splice(depth).toReversed()) {
      await closeRun(this.session.options.bursar, successorId ?? runId, status);
    }
  }
}
