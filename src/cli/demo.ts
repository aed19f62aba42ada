// Joins the support agent to the runtime, with made-up tickets and mock providers.
import { isRefusal } from '../core/refusal.ts';
import { createBursar } from '../runtime/create-bursar.ts';
import { DEMO_TICKETS, demoAddressOf, seedDemo } from '../support/demo-data.ts';
import { supportConfig } from '../support/index.ts';
import { listen } from './lifecycle.ts';
import { type Environment, optionsFrom } from './settings.ts';
import { chooseModel } from './support.ts';

/** Not the folder of `bursar serve`, so that made-up tenants never mix with real ones. */
const DEMO_DATA_DIR = '.bursar-demo';

export async function demo(environment: Environment): Promise<void> {
  const model = await chooseModel(environment);
  const dataDir = environment.BURSAR_DATA_DIR ?? DEMO_DATA_DIR;
  console.log('Starting the Bursar demo. The first start takes a few seconds.');
  const runtime = await createBursar({
    ...optionsFrom(environment),
    dataDir,
    owners: [demoAddressOf('approver')],
    config: supportConfig({ model }),
  });
  const url = await listen(runtime, environment);
  await seedDemo({ ...runtime, sql: runtime.internals.sql });
  // With the stand-in this takes a moment, and the inbox is full when the link is opened.
  if (!model) await runtime.drain();

  const linkFor = async (tenant: string, member: string): Promise<string> => {
    const link = await runtime.internals.accounts.createEmailLink({ tenant, member, email: demoAddressOf(member) });
    if (isRefusal(link))
      throw new Error(`The demo's member "${member}" has been changed. Delete ${dataDir} to start afresh.`);
    return url + link.path;
  };
  const modelNote = model ? `the model is ${model.name}` : 'the model is a scripted stand-in';
  const lines = ['', `Payments and mail are mocks, and ${modelNote}. Each link signs you in once.`];
  for (const [tenant, tickets] of Object.entries(DEMO_TICKETS)) {
    lines.push(
      '',
      `Sign in to ${tenant}: ${await linkFor(tenant, 'approver')}`,
      ...tickets.map(({ number, shows }) => `  T-${number}  ${shows}`),
    );
  }
  lines.push(
    '',
    `Nobody approves their own run or edit. For that, use another browser profile as a colleague: ${await linkFor('acme', 'colleague')}`,
  );
  const reset = environment.DATABASE_URL ? '' : ` To start afresh, delete ${dataDir}.`;
  console.log([...lines, '', `Ctrl-C stops the demo. Starting it again prints new links.${reset}`].join('\n'));
}
