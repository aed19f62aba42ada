// Loading undici replaces the dispatcher of the program's own `fetch`, unless Node has already set that up.
new Headers();

export const { Agent, EnvHttpProxyAgent, request } = await import('undici');
