// Lets `bursar serve` turn an empty embedded database and a policy file into a tenant that is ready to use.
import fs from 'node:fs';
import type { Bursar } from '../api/operations.ts';
import { digest } from '../core/hashing.ts';
import type { BursarRuntime } from '../runtime/create-bursar.ts';
import { FIRST_TENANT as tenant, firstTenantFileIn } from '../runtime/data-folder.ts';
import { EXAMPLE_ARGUMENTS, EXAMPLE_TOOL, POLICY_FILE } from './init.ts';
import { type PolicyFile, readPolicyFile } from './remote/policy-file.ts';
import { DEFAULT_URL } from './remote/session.ts';
import { writeWholeFile } from './remote/whole-file.ts';

const member = 'approver';

/** Kept in the data folder. That it exists says that the tenant is this module's to look after. */
interface Progress {
  /** Of the file as it was last applied, so that a restart does not undo a change made in the console. */
  policyDigest?: string;
  wasWelcomed?: boolean;
}

class FirstTenant {
  readonly #admin: Bursar;
  readonly #file: string;
  #progress: Progress;
  #policyNote = '';

  constructor(admin: Bursar, file: string, progress: Progress) {
    this.#admin = admin;
    this.#file = file;
    this.#progress = progress;
  }

  async apply({ policy, rethrow }: PolicyFile): Promise<void> {
    await this.#record({});
    await this.#admin.createTenant({ id: tenant, idempotency_key: POLICY_FILE });
    const [current, policyDigest] = [await this.#admin.getPolicy(), digest(policy)];
    if (digest(current.policy) === policyDigest) {
      this.#policyNote = `The tenant "${tenant}" has the policy in ${POLICY_FILE}.`;
    } else if (this.#progress.policyDigest === policyDigest) {
      this.#policyNote = `The policy of the tenant "${tenant}" was changed after ${POLICY_FILE}, and is kept. Compare: npx bursar policy diff ${POLICY_FILE}`;
    } else {
      const { version } = await this.#admin.putPolicy({ ...policy, tenant }).catch(rethrow);
      this.#policyNote = `Applied ${POLICY_FILE} to the tenant "${tenant}", as version ${version}.`;
    }
    await this.#record({ policyDigest });
  }

  /** What to tell the user. It holds credentials only the first time, since a server's output often ends up in a log. */
  async welcome(url: string): Promise<string> {
    const command = url === DEFAULT_URL ? 'npx bursar' : `npx bursar --url ${url}`;
    if (this.#progress.wasWelcomed) {
      return `${this.#policyNote}\nFor a sign-in link: ${command} members link ${member}\nFor a service key: ${command} keys create service`;
    }
    const { tools = {} } = (await this.#admin.getPolicy()).policy;
    const roles = ['admin', 'operator', ...Object.values(tools).flatMap(({ role }) => role ?? [])];
    await this.#admin.putMember({ tenant, member, roles: [...new Set(roles)] });
    const link = await this.#admin.createSignInLink({ tenant, member });
    const { token } = await this.#admin.createKey({ tenant, kind: 'service', name: 'first key' });
    await this.#record({ wasWelcomed: true });
    const call =
      EXAMPLE_TOOL in tools ? `${EXAMPLE_TOOL} '${JSON.stringify(EXAMPLE_ARGUMENTS)}'` : '<tool> <arguments>';
    return [
      this.#policyNote,
      `Sign in as "${member}". The link works once, within an hour:\n  ${url}${link.path}`,
      `Your backend's service key, shown only this once:\n  ${token}`,
      `In another terminal, propose a call as an agent would. Then approve it in the console:\n  BURSAR_TOKEN=${token} ${command} call ${call}`,
    ].join('\n\n');
  }

  #record(change: Progress): Promise<void> {
    this.#progress = { ...this.#progress, ...change };
    return writeWholeFile(this.#file, [JSON.stringify(this.#progress)]);
  }
}

export const readFirstPolicy = async (): Promise<PolicyFile | undefined> =>
  fs.existsSync(POLICY_FILE) ? readPolicyFile(POLICY_FILE) : undefined;

/** Undefined for a database whose tenants were set up in another way. */
export async function findFirstTenant(runtime: BursarRuntime, dataDir?: string): Promise<FirstTenant | undefined> {
  const [admin, file] = [runtime.internals.dispatcher.adminIn(tenant), firstTenantFileIn(dataDir)];
  if ((await runtime.admin.listTenants({ limit: 1 })).items.length === 0) return new FirstTenant(admin, file, {});
  if (!fs.existsSync(file)) return undefined;
  return new FirstTenant(admin, file, JSON.parse(fs.readFileSync(file, 'utf8')) as Progress);
}
