// Writes a config and a policy to start from.
import fs from 'node:fs';
import { DEFAULT_DATA_DIR } from '../runtime/data-folder.ts';

export const CONFIG_FILES = ['bursar.config.ts', 'bursar.config.js', 'bursar.config.mjs'] as const;
export const POLICY_FILE = 'bursar.policy.yaml';

export const EXAMPLE_TOOL = 'refund_order';
export const EXAMPLE_ARGUMENTS = { order_id: 'o_1', cents: 500 };

const CONFIG = `// Tools that run in Bursar, so that no agent holds their secrets. ${POLICY_FILE} says who may use them.
import { defineConfig, defineTool, z } from 'bursar';

// Both tools are MOCKS: they reach nothing and move no money. Drop \`stage\` from a tool once it does real work.

const lookUpOrder = defineTool({
  name: 'look_up_order',
  description: 'Read an order.',
  stage: 'mock',
  schema: z.object({ order_id: z.string() }),
  execute: ({ order_id }) => ({ outcome: 'succeeded', result: { order_id, cents: 1999, mock: true } }),
});

const refundOrder = defineTool({
  name: '${EXAMPLE_TOOL}',
  description: 'Refund all or part of an order.',
  stage: 'mock',
  schema: z.object({ order_id: z.string(), cents: z.int().min(1) }),
  uniqueBy: ['order_id'], // One open refund for each order
  describe: ({ order_id, cents }) => ({ summary: \`Refund \${cents} cents of order \${order_id}\` }),
  execute: ({ cents }) => ({ outcome: 'succeeded', result: { refunded_cents: cents, mock: true } }),
});

export default defineConfig({ tools: [lookUpOrder, refundOrder] });
`;

const POLICY = `# What agents may spend and do. On the embedded database, \`bursar serve\` applies this file when it starts.
# To apply it to a running server: npx bursar policy apply ${POLICY_FILE}

# For each run. Dollars go in quotes.
limits:
  usd: "0.25"
  model_calls: 8
  tool_calls: 12

# A tool that is not listed is denied. These two are MOCKS, defined in ${CONFIG_FILES[0]}.
tools:
  look_up_order:
    decision: allow
  ${EXAMPLE_TOOL}:
    decision: approve # It waits for a person with this role
    role: finance
    schema: # JSON Schema, which tightens the tool's own
      properties:
        cents: { maximum: 5000 }
`;

/** Any of `names` counts as the file: a new bursar.config.ts would hide a bursar.config.js. */
function writeNew(names: readonly [string, ...string[]], text: string): string {
  const existing = names.find((name) => fs.existsSync(name));
  if (existing) return `Kept ${existing}, which already exists.`;
  fs.writeFileSync(names[0], text, { flag: 'wx' });
  return `Wrote ${names[0]}.`;
}

function ignoreDataFolder(): string[] {
  const rules = fs.existsSync('.gitignore') ? fs.readFileSync('.gitignore', 'utf8') : '';
  if (rules.split('\n').some((rule) => rule.trim().replace(/^\/|\/$/g, '') === DEFAULT_DATA_DIR)) return [];
  fs.appendFileSync('.gitignore', `${/[^\n]$/.test(rules) ? '\n' : ''}${DEFAULT_DATA_DIR}/\n`);
  return [`Added ${DEFAULT_DATA_DIR}/ to .gitignore: it will hold the database and its secrets.`];
}

/** Returns what to tell the user. */
export const init = (): string =>
  [
    writeNew(CONFIG_FILES, CONFIG),
    writeNew([POLICY_FILE], POLICY),
    ...ignoreDataFolder(),
    '',
    'Next, start the server. It prints a sign-in link, a service key and a first call to try:',
    '  npx bursar serve',
  ].join('\n');
