// Finds the providers in the user's variables, and makes the variables that the program gets instead.
import type { Upstreams } from '../../server/gateway/index.ts';

type Variables = NodeJS.ProcessEnv;

/** Of each list, the first that is set wins. The later URLs are what LiteLLM, LangChain and old SDKs read. */
const PROVIDERS = {
  openai: {
    path: '/gateway/openai/v1',
    urls: ['BURSAR_OPENAI_URL', 'OPENAI_BASE_URL', 'OPENAI_API_BASE'],
    keys: ['BURSAR_OPENAI_KEY', 'OPENAI_API_KEY'],
  },
  anthropic: {
    path: '/gateway/anthropic',
    urls: ['BURSAR_ANTHROPIC_URL', 'ANTHROPIC_BASE_URL', 'ANTHROPIC_API_BASE', 'ANTHROPIC_API_URL'],
    keys: ['BURSAR_ANTHROPIC_KEY', 'ANTHROPIC_API_KEY', 'ANTHROPIC_AUTH_TOKEN'],
  },
} as const;

const OPENAI_HEADERS = {
  'openai-organization': ['OPENAI_ORG_ID', 'OPENAI_ORGANIZATION'],
  'openai-project': ['OPENAI_PROJECT_ID', 'OPENAI_PROJECT'],
};

const OTHER_SECRETS = /^(BURSAR_\w*(TOKEN|SECRET|KEY|SMTP_URL)|(OPENAI|ANTHROPIC)_ADMIN_(API_)?KEY)$/;

/** Local servers take a word such as "ollama" for a key, and another variable may hold that word by chance. */
const MIN_SECRET_LENGTH = 7;
const MIN_EMBEDDED_SECRET_LENGTH = 20;

const firstSet = (variables: Variables, names: readonly string[]): string | undefined =>
  names.find((name) => variables[name]?.trim());

function valueOf(variables: Variables, names: readonly string[]): string | undefined {
  const name = firstSet(variables, names);
  return name && variables[name]?.trim();
}

function urlOf(variables: Variables, names: readonly string[]): string | undefined {
  const url = valueOf(variables, names);
  if (url !== undefined && !(/^https?:\/\//i.test(url) && URL.canParse(url))) {
    throw new Error(`${firstSet(variables, names)} must be a URL that starts with https:// or http://.`);
  }
  return url?.replace(/\/+$/, '');
}

function openAiFrom(variables: Variables): Upstreams['openai'] {
  const key = valueOf(variables, PROVIDERS.openai.keys);
  if (!key) return undefined;
  const headers: Record<string, string> = {};
  for (const [header, names] of Object.entries(OPENAI_HEADERS)) {
    const value = valueOf(variables, names);
    if (value) headers[header] = value;
  }
  return { url: urlOf(variables, PROVIDERS.openai.urls), key, headers };
}

function anthropicFrom(variables: Variables): Upstreams['anthropic'] {
  const key = valueOf(variables, PROVIDERS.anthropic.keys);
  if (!key) return undefined;
  const bearer = !firstSet(variables, ['BURSAR_ANTHROPIC_KEY']) && valueOf(variables, ['ANTHROPIC_AUTH_TOKEN']);
  // The Vercel AI SDK wants /v1 in this variable, and Anthropic's own SDKs do not.
  const url = urlOf(variables, PROVIDERS.anthropic.urls)?.replace(/\/v1$/, '');
  if (!bearer) return { url, key };
  return { url, key, headers: { authorization: `Bearer ${bearer}`, 'x-api-key': key === bearer ? undefined : key } };
}

export const upstreamsFrom = (variables: Variables): Upstreams => ({
  openai: openAiFrom(variables),
  anthropic: anthropicFrom(variables),
});

function holds(value: string, secret: string): boolean {
  if (secret.length >= MIN_EMBEDDED_SECRET_LENGTH) return value.includes(secret);
  return secret.length >= MIN_SECRET_LENGTH && value.trim() === secret;
}

/** A copy of a provider's key becomes the token, so that a program which reads it from there still works. */
function withoutSecrets(variables: Variables, token: string): Variables {
  const valuesOf = (names: string[]): string[] => names.flatMap((name) => valueOf(variables, [name]) ?? []);
  const keys = valuesOf(Object.values(PROVIDERS).flatMap((provider) => provider.keys));
  const secrets = valuesOf(Object.keys(variables).filter((name) => OTHER_SECRETS.test(name)));
  const kept: Variables = {};
  for (const [name, given = ''] of Object.entries(variables)) {
    const value = keys.reduce((text, key) => (holds(text, key) ? text.replaceAll(key, token) : text), given);
    if (!OTHER_SECRETS.test(name) && !secrets.some((secret) => holds(value, secret))) kept[name] = value;
  }
  return kept;
}

export function childEnvironment(variables: Variables, gatewayUrl: string, token: string): Variables {
  const child = withoutSecrets(variables, token);
  for (const { path, urls, keys } of Object.values(PROVIDERS)) {
    const [[ownUrl, ...usualUrls], [ownKey, usualKey, ...otherKeys]] = [urls, keys];
    // Left in, it would take a nested `bursar run` past this one.
    delete child[ownUrl];
    // Even with no key here: a key that the program finds for itself must not get round the limits.
    for (const name of usualUrls) child[name] = gatewayUrl + path;
    // No key is made up, since some programs choose their provider by which one is set.
    if (firstSet(variables, [ownKey, usualKey])) child[usualKey] = token;
    for (const name of otherKeys) if (child[name]) child[name] = token;
  }
  const { hostname } = new URL(gatewayUrl);
  for (const [name, twin] of [
    ['NO_PROXY', 'no_proxy'],
    ['no_proxy', 'NO_PROXY'],
  ] as const) {
    const hosts = valueOf(variables, [name, twin]);
    // "*" means every host only when it stands alone.
    child[name] = hosts === '*' ? hosts : [hosts, hostname].filter(Boolean).join(',');
  }
  return child;
}
