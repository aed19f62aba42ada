import fs from 'node:fs/promises';
import { Policy } from '../../api/policy.ts';
import { BursarError, type FieldError } from '../../api/problem.ts';
import { fieldErrors } from '../../core/validation.ts';
import { type Flaw, readPolicyText } from '../../format/policy-text.ts';

export interface PolicyFile {
  policy: Policy;
  /** Throws the server's refusal of this policy, with the lines of the fields that it names. */
  rethrow: (error: unknown) => never;
}

async function readText(file: string): Promise<string> {
  const bytes = await fs.readFile(file).catch(({ code, message }: NodeJS.ErrnoException) => {
    throw new Error(`${file}: ${code === 'ENOENT' ? 'there is no such file' : message}`);
  });
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file}: is not UTF-8 text. Save it as UTF-8.`);
  }
}

export async function readPolicyFile(file: string): Promise<PolicyFile> {
  const { policy, flaws, isBlank, locate } = readPolicyText(await readText(file));
  const refuse = (found: Flaw[]): Error => {
    const lines = found.map(({ line, message }) => `${file}:${line}: ${message}`);
    return new AggregateError(lines, lines.join('; '));
  };
  const blame = (errors: FieldError[]): Error => refuse(locate(errors));

  if (isBlank)
    throw new Error(`${file}: holds no policy. Expected settings such as "tools:", or {} to clear the policy.`);
  if (!policy) throw refuse(flaws);
  // Checked here too, so that `diff` finds mistakes.
  const { error } = Policy.safeParse(policy);
  if (error) throw blame(fieldErrors(error));
  return {
    policy,
    rethrow(refused) {
      throw refused instanceof BursarError && refused.problem.errors ? blame(refused.problem.errors) : refused;
    },
  };
}
