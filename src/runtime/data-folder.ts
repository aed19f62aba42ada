// What a server keeps beside its embedded database. The remote commands read it too, so this loads nothing else.
import path from 'node:path';

export const DEFAULT_DATA_DIR = '.bursar';

/** The tenant that `bursar serve` sets up from a policy file. */
export const FIRST_TENANT = 'default';

export const secretsFileIn = (dataDir = DEFAULT_DATA_DIR): string => path.join(dataDir, 'secrets.json');

export const firstTenantFileIn = (dataDir = DEFAULT_DATA_DIR): string => path.join(dataDir, 'first-tenant.json');
