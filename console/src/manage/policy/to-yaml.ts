import { toYaml } from '../../../../src/format/yaml.ts';
import type { Policy } from '../../api/client.ts';

/** Sorted, so that a difference never comes from the order of keys. */
export const policyToYaml = (policy: Policy): string =>
  Object.keys(policy).length === 0 ? '' : toYaml(policy, { sortKeys: true });
