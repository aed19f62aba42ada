// A mock provider. It lives in the test's process, so its record of effects outlasts every fault.
import { once } from 'node:events';
import http from 'node:http';
import { json } from 'node:stream/consumers';
import { TIMEOUT_SECONDS } from './bursar.config.mjs';

export async function startProvider() {
  const effects = [];
  const [honouredKeys, actedOn] = [new Set(), new Set()];
  const faults = [];
  let repeats = 0;

  function act(call) {
    if (call.isIdempotent && honouredKeys.has(call.key)) return void (repeats += 1);
    honouredKeys.add(call.key);
    actedOn.add(call.actionId);
    effects.push(call);
  }

  function answer(path, call, response) {
    if (path === '/lookup') return response.end(JSON.stringify(actedOn.has(call.actionId)));
    const succeed = () => {
      act(call);
      response.end('true');
    };
    return (faults.shift() ?? succeed)(call, response, succeed);
  }

  const server = http.createServer((request, response) => {
    // A worker can be killed halfway through its request.
    json(request).then(
      (call) => answer(request.url, call, response),
      () => response.destroy(),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  /** Resolves once the next call has been given this treatment. */
  const arm = (treat) => () => new Promise((resolve) => faults.push((...given) => resolve(void treat(...given))));
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    effects,
    repeats: () => repeats,
    hang: arm(() => {}),
    actLate: arm((_call, _response, succeed) => setTimeout(() => succeed(), 1500 * TIMEOUT_SECONDS)),
    actAndDrop: arm((call, response) => {
      act(call);
      response.destroy();
    }),
    close: () => server.close().closeAllConnections(),
  };
}
