// A TCP proxy in front of PostgreSQL. Each fault resolves once it has hit a connection.
import { once } from 'node:events';
import net from 'node:net';

export async function startProxy(databaseUrl) {
  const { port } = new URL(databaseUrl);
  const sockets = new Set();
  let armed;

  function relay(client) {
    const server = net.connect({ port, host: '127.0.0.1', noDelay: true });
    const link = { client, server, isInTransaction: false, hasWritten: false, isBroken: false };
    for (const [from, to] of [
      [client, server],
      [server, client],
    ]) {
      sockets.add(from);
      from.on('error', () => {}).on('close', () => sockets.delete(from) && !link.isBroken && to.end());
    }
    server.on('data', (bytes) => link.isBroken || client.write(bytes));
    client.on('data', (bytes) => {
      if (link.isBroken) return;
      const wasInTransaction = link.isInTransaction;
      const isWrite = bytes.includes('select bursar.write_');
      const isEnd = bytes.includes('commit\0') || bytes.includes('rollback\0');
      link.isInTransaction ||= bytes.includes('begin isolation');
      link.hasWritten ||= isWrite;
      const isCommit = link.hasWritten && (bytes.includes('commit\0') || !link.isInTransaction);
      if (isEnd || isCommit) Object.assign(link, { isInTransaction: false, hasWritten: false });
      if (!armed?.when({ bytes, isCommit, isLockedWrite: isWrite && wasInTransaction }))
        return void server.write(bytes);
      const { strike, resolve } = armed;
      armed = undefined;
      link.isBroken = true;
      resolve(strike(link, bytes));
    });
  }

  const listener = net.createServer({ noDelay: true }, relay);
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const arm = (when, strike) => new Promise((resolve) => (armed = { when, strike, resolve }));
  const half = (bytes) => bytes.subarray(0, bytes.length / 2);
  const cutAfter = ({ client, server }, bytes) => {
    server.end(bytes);
    client.destroy();
  };
  return {
    url: databaseUrl.replace(port, listener.address().port),
    /** In the middle of whatever is sent next. */
    cut: () =>
      arm(
        () => true,
        (link, bytes) => cutAfter(link, half(bytes)),
      ),
    /** The database gets the commit, and its answer is lost. */
    cutAfterCommit: () => arm(({ isCommit }) => isCommit, cutAfter),
    /** Half of a write arrives, under its tenant's lock, and then nothing more, as when its machine loses power. */
    silenceInWrite: () =>
      arm(
        ({ isLockedWrite }) => isLockedWrite,
        ({ server }, bytes) => server.write(half(bytes)),
      ),
    /** The statement that has this text arrives, and then nothing more, as when its process freezes. */
    silenceAfter: (text) =>
      arm(
        ({ bytes }) => bytes.includes(text),
        ({ server }, bytes) => server.write(bytes),
      ),
    /** The answer to the statement that has this text is held back. Resolves with the function that lets it go. */
    holdAnswerTo: (text) =>
      arm(
        ({ bytes }) => bytes.includes(text),
        (link, bytes) => {
          link.isBroken = false;
          link.server.pause().write(bytes);
          return () => link.server.resume();
        },
      ),
    close() {
      listener.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
