// `bursar doctor` and `bursar prune`.
import { formatCount } from '../../format/money.ts';
import { DEFAULT_DATA_DIR } from '../../runtime/data-folder.ts';
import { type OpenDatabase, openDatabase } from '../../runtime/open.ts';
import { vaultOf } from '../../runtime/secrets.ts';
import { type Diagnosis, diagnose, prune } from '../../runtime/upkeep.ts';
import { hasDatabase } from '../../store/embedded-folder.ts';
import type { Pruned } from '../../store/retention/prune.ts';
import { fields, inline, paragraphs } from '../remote/text.ts';
import { optionsFrom, readEnvironment } from '../settings.ts';
import { readCheckpoints } from './json-lines.ts';
import type { Outcome, SharedFlags } from './outcome.ts';

type Options = ReturnType<typeof optionsFrom>;

async function withDatabase<Result>(
  work: (database: OpenDatabase, options: Options) => Promise<Result>,
): Promise<Result> {
  const options = optionsFrom(readEnvironment());
  const { databaseUrl, dataDir = DEFAULT_DATA_DIR } = options;
  if (databaseUrl === undefined && !hasDatabase(dataDir))
    throw new Error(`There is no database in ${dataDir}. Set DATABASE_URL or BURSAR_DATA_DIR.`);
  const database = await openDatabase(options);
  try {
    return await work(database, options);
  } finally {
    await database.close();
  }
}

function diagnosisText({ checked, problems, findings }: Diagnosis): string {
  const state = (check: keyof typeof problems, ...parts: (keyof typeof checked)[]): string => {
    const sizes = parts.map((part) => `${part}: ${formatCount(checked[part])}`).join(', ');
    return `${problems[check] === 0 ? 'ok' : `PROBLEMS: ${formatCount(problems[check])}`}${sizes && ` (${sizes})`}`;
  };
  const lines = findings.map(({ tenant, detail }) => inline(tenant === undefined ? detail : `${tenant}: ${detail}`));
  return paragraphs(
    lines.join('\n'),
    fields({
      Balances: state('balances', 'balances', 'reservations'),
      Chains: state('chain', 'tenants', 'events'),
      Payloads: state('payloads', 'payloads'),
      Privileges: state('privileges'),
      Durability: state('durability'),
    }),
  );
}

export async function doctor({ tenant, checkpoints: file }: SharedFlags & { checkpoints?: string }): Promise<Outcome> {
  const checkpoints = await readCheckpoints(file);
  const diagnosis = await withDatabase((database, options) => {
    const vault = vaultOf(options, options.secret ? undefined : database.keptSecrets?.());
    return diagnose({ database, vault }, { tenant, checkpoints });
  });
  const isGood = diagnosis.findings.length === 0;
  return { isGood, value: { ok: isGood, ...diagnosis }, text: diagnosisText(diagnosis) };
}

function prunedLines({ tenant, removed, held_back_by }: Pruned, verb: string): string[] {
  const counts = Object.entries(removed).map(([kind, count]) => `${kind} ${formatCount(count)}`);
  const lines = counts.length === 0 ? [] : [`${tenant}: ${verb} ${counts.join(', ')}.`];
  if (held_back_by === null) return lines;
  return [...lines, `${tenant}: the log stays from the start of ${held_back_by}, which is open or can still change.`];
}

export async function pruneHistory(flags: SharedFlags & { olderThan: string; dryRun?: boolean }): Promise<Outcome> {
  const { tenant, olderThan, dryRun: isDryRun = false } = flags;
  const days = /^\d+$/.test(olderThan) ? Number(olderThan) : NaN;
  const results = await withDatabase((database) => prune({ database }, { days, tenant, isDryRun }));
  const lines = results.flatMap((result) => prunedLines(result, isDryRun ? 'would remove' : 'removed'));
  if (results.every(({ removed }) => Object.keys(removed).length === 0)) lines.push('There is nothing to prune.');
  return { isGood: true, value: { dry_run: isDryRun, tenants: results }, text: lines.join('\n') };
}
