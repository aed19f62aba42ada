import { type Command, Option } from 'commander';
import type { Output, Policy } from '../../api/types.ts';
import { EXIT_NO } from './failure.ts';
import { defaultFlag, limitFlag, wholeNumber } from './flags.ts';
import { newest } from './pages.ts';
import type { PolicyFile } from './policy-file.ts';
import { type Session, remote } from './session.ts';
import { inline, moment } from './text.ts';

const readPolicy = async (session: Session, version?: number): Promise<Output<'getPolicy'>> =>
  session.isForPlatform
    ? session.bursar.getDefaultPolicy({ version })
    : (await session.inTenant()).bursar.getPolicy({ version });

async function showPolicy(
  session: Session,
  version: number | undefined,
  flags: { effective?: boolean },
): Promise<void> {
  const { toYaml } = await import('../../format/yaml.ts');
  const found = await readPolicy(session, version);
  const policy = flags.effective ? found.effective : found.policy;
  await session.print(policy, `# Version ${found.version}\n${toYaml(policy).trimEnd()}`);
}

/** `diff` is empty when they mean the same, whatever the file's layout, comments and order of keys. */
async function compare(session: Session, file: string): Promise<PolicyFile & { version: number; diff: string }> {
  const { createTwoFilesPatch } = await import('diff');
  const { readPolicyFile } = await import('./policy-file.ts');
  const { toYaml } = await import('../../format/yaml.ts');
  const wanted = await readPolicyFile(file);
  const { version, policy } = await readPolicy(session);
  const canonical = (document: Policy): string => toYaml(document, { sortKeys: true });
  const [before, after] = [canonical(policy), canonical(wanted.policy)];
  const patch = createTwoFilesPatch(`version ${version}`, inline(file), before, after);
  return { ...wanted, version, diff: before === after ? '' : patch.replace(/^=+\n/, '') };
}

async function diffPolicy(session: Session, file: string): Promise<void> {
  const { version, diff } = await compare(session, file);
  if (diff) process.exitCode = EXIT_NO;
  await session.print(
    { version, differs: diff !== '', diff },
    diff.trimEnd() || `No difference from version ${version}.`,
  );
}

async function applyPolicy(session: Session, file: string, flags: { baseVersion?: number }): Promise<void> {
  const { policy, rethrow, version: current, diff } = await compare(session, file);
  if (!diff) {
    const unchanged = { version: current, changed: false, diff };
    return session.print(unchanged, `No difference from version ${current}, so nothing was changed.`);
  }
  const base_version = flags.baseVersion ?? current;
  const saving = session.isForPlatform
    ? session.bursar.putDefaultPolicy(policy)
    : session.bursar.putPolicy({ ...policy, tenant: (await session.inTenant()).tenant, base_version });
  const { version } = await saving.catch(rethrow);
  return session.print({ version, changed: true, diff }, `${diff}\nApplied as version ${version}.`);
}

async function readVersions(session: Session, limit: number): Promise<Output<'listPolicyVersions'>['items']> {
  if (!session.isForPlatform) return newest((await session.inTenant()).bursar.listPolicyVersions, limit);
  const changes = await newest(
    (paging) => session.bursar.listPlatformEvents({ ...paging, type: 'policy.changed', order: 'desc' }),
    limit,
  );
  return changes.map(({ data, actor, at }) => ({
    version: Number(data.policy_version),
    author: actor,
    created_at: at,
  }));
}

async function listVersions(session: Session, { limit }: { limit: number }): Promise<void> {
  await session.printList(
    await readVersions(session, limit),
    {
      VERSION: ({ version }) => version,
      AUTHOR: ({ author }) => author,
      CREATED: ({ created_at }) => moment(created_at),
    },
    'No versions.',
  );
}

export function addPolicyCommands(policy: Command): void {
  const inherited = defaultFlag('policy, which tenants inherit');
  policy
    .command('show')
    .description('print the policy as YAML')
    .argument('[version]', 'an earlier version', wholeNumber)
    .option('--effective', 'with what it inherits')
    .addOption(inherited)
    .action(remote(showPolicy));
  policy
    .command('diff <file>')
    .description('compare a YAML or JSON file with the policy; exit 1 if they differ')
    .addOption(inherited)
    .action(remote(diffPolicy));
  policy
    .command('apply <file>')
    .description('replace the policy with a YAML or JSON file, and show what changed')
    .addOption(
      new Option('--base-version <version>', 'refuse unless this is still the current version')
        .argParser(wholeNumber)
        .conflicts('default'),
    )
    .addOption(inherited)
    .action(remote(applyPolicy));
  policy
    .command('versions')
    .description('list versions, newest first')
    .addOption(limitFlag(50))
    .addOption(inherited)
    .action(remote(listVersions));
}
