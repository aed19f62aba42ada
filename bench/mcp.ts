// npm run bench mcp: the time that the MCP gateway adds to an allowed call of the real filesystem server.
// Each round calls the server directly over stdio, then through Bursar, then makes a bare proposal and outcome.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { deploy } from './deployment.ts';
import { median } from './load.ts';

const ROUNDS = Number(process.env.ROUNDS ?? 200);
const WARM_UP = ROUNDS / 4;

const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'bursar-bench-')));
process.on('exit', () => fs.rmSync(folder, { recursive: true }));
const program = path.resolve('node_modules/@modelcontextprotocol/server-filesystem/dist/index.js');
const files = { command: process.execPath, args: [program, folder] };
const config = path.join(folder, 'config.mjs');
fs.writeFileSync(config, `export default ${JSON.stringify({ mcpServers: { files } })}`);

const { admin, backendOf, urls } = await deploy({}, ['--config', config]);
await admin.createTenant({ id: 'mcp' });
await admin.putPolicy({
  tenant: 'mcp',
  tools: { files__read_text_file: { decision: 'allow' }, bare: { decision: 'allow' } },
});
const backend = backendOf('mcp');
const run = await backend.startRun({ agent: 'bench', limits: { tool_calls: null, active_seconds: null } });

async function connect(transport) {
  const client = new Client({ name: 'bench', version: '1' }, { versionNegotiation: { mode: 'auto' } });
  await client.connect(transport);
  return client;
}
const requestInit = { headers: { authorization: `Bearer ${run.token}` } };
const direct = await connect(new StdioClientTransport({ ...files, stderr: 'ignore' }));
const gateway = await connect(new StreamableHTTPClientTransport(new URL('/mcp', urls[0]), { requestInit }));

async function timeMs(work) {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

const rows = {};
for (const [size, bytes] of Object.entries({ '100 B': 100, '1 MB': 1e6 })) {
  const [file, text] = [path.join(folder, 'note.txt'), 'The lamp arrived broken. '.repeat(bytes / 25)];
  fs.writeFileSync(file, text);
  const read = async (client, name) =>
    assert.equal((await client.callTool({ name, arguments: { path: file } })).content[0].text, text);
  const steps = {
    'direct ms': () => read(direct, 'read_text_file'),
    'gateway ms': () => read(gateway, 'files__read_text_file'),
    'listing ms': () => direct.listTools(undefined, { cacheMode: 'bypass' }),
    async 'bare action ms'() {
      const call = { run_id: run.id, tool: 'bare', arguments: {}, claim: true, idempotency_key: crypto.randomUUID() };
      await backend.reportOutcome({ action_id: (await backend.propose(call)).id, attempt: 1, outcome: 'succeeded' });
    },
  };
  const rounds = [];
  for (let round = 0; round < WARM_UP + ROUNDS; round++) {
    const times = {};
    for (const [name, step] of Object.entries(steps)) times[name] = await timeMs(step);
    if (round >= WARM_UP) rounds.push({ ...times, 'added ms': times['gateway ms'] - times['direct ms'] });
  }
  const medianOf = (name) => +median(rounds.map((times) => times[name])).toFixed(2);
  rows[size] = Object.fromEntries(Object.keys(rounds[0]).map((name) => [name, medianOf(name)]));
}
console.table(rows);
await direct.close();
process.exit(0);
