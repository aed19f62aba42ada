// Performs a validated call. Most go straight to the writer or to a read; a few need work outside the lock.
import type { Input, Output } from '../api/operations.ts';
import type { ToolReport } from '../api/reports.ts';
import type { Command } from '../core/decide.ts';
import { type Refusable, isRefusal } from '../core/refusal.ts';
import { RULES } from '../core/rules.ts';
import type { Accounts } from './accounts.ts';
import type { AgentHost } from './agent-host.ts';
import { READS, type ReadName, performRead, viewAs } from './reads.ts';
import { updateTotals } from './reports.ts';
import type { Services } from './services.ts';
import { withCode } from './tool-report.ts';
import type { ToolRunner } from './tool-runner.ts';

export type Call = Omit<Command, 'name' | 'input'> & { name: string; input: unknown };

export type Perform = (call: Call) => Promise<Refusable<unknown>>;

export interface Parts {
  tools: ToolRunner;
  agents: AgentHost;
  accounts: Accounts;
}

export function performerOf({ storage, writer }: Services, { tools, agents, accounts }: Parts): Perform {
  const read = (call: Call): Promise<Refusable<unknown>> =>
    performRead(storage, call as Call & { name: ReadName; input: never });

  async function report(call: Call): Promise<Refusable<unknown>> {
    const refusal = await viewAs(storage, call, READS[call.name as ReadName].by, () => undefined);
    if (refusal) return refusal;
    await storage.readers.inTurn(call.tenantId, () => updateTotals(storage, [call.tenantId]));
    return read(call);
  }

  const special = {
    async propose(command: Command<'propose'>): Promise<Refusable<unknown>> {
      const prepared = await tools.prepareProposal(command);
      if (isRefusal(prepared)) return prepared;
      const action = await writer.submit({ ...command, input: { ...command.input, prepared } });
      if (isRefusal(action) || action.runs_in === 'backend' || action.state !== 'approved') return action;
      // A tool that needs no person runs at once, so that its caller has the result in this answer.
      await tools.execute(command.tenantId, action.id);
      return read({
        tenantId: command.tenantId,
        caller: command.caller,
        name: 'getAction',
        input: { action_id: action.id },
      });
    },
    async editAction(command: Command<'editAction'>): Promise<Refusable<Output<'editAction'>>> {
      const prepared = await tools.prepareEdit(command);
      return isRefusal(prepared) ? prepared : writer.submit({ ...command, input: { ...command.input, prepared } });
    },
    async startRun(command: Command<'startRun'>): Promise<Refusable<Output<'startRun'>>> {
      const input: Input<'startRun'> = command.input;
      if (input.input === undefined) return writer.submit(command);
      // The agent's code runs only for a caller who may start runs. The command records a denial.
      const refusal = await viewAs(storage, command, RULES.startRun.by, () => undefined);
      if (refusal) return writer.submit({ ...command, input: { ...input, refusal } });
      const hosted = await agents.prepare(command.tenantId, input.agent, input.input);
      return isRefusal(hosted) ? hosted : writer.submit({ ...command, input: { ...input, hosted } });
    },
    dryRun: (command: Command<'dryRun'>) =>
      writer.submit({ ...command, input: { ...command.input, code: tools.codeOf(command.input.tool) } }),
    whoAmI: ({ tenantId, caller }: Call) => accounts.whoAmI(tenantId, caller),
    listAgents: async (call: Call) =>
      (await viewAs(storage, call, RULES.startRun.by, () => undefined)) ?? agents.describe(call.tenantId),
    getOverview: report,
    async getToolReport(call: Call): Promise<Refusable<ToolReport>> {
      const found = (await report(call)) as Refusable<ToolReport>;
      if (isRefusal(found)) return found;
      return { ...found, tools: found.tools.map((tool) => withCode(tool, tools.codeOf(tool.name))) };
    },
  };
  const performers = new Map(Object.entries(special) as [string, Perform][]);
  const submit: Perform = (call) => writer.submit(call as Command);
  return (call) => (performers.get(call.name) ?? (call.name in RULES ? submit : read))(call);
}
