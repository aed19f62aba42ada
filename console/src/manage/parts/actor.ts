const ACTORS = new Map([
  ['admin', 'the admin token'],
  ['system', 'Bursar'],
]);

export const actorInWords = (actor: string): string =>
  ACTORS.get(actor) ?? actor.replace(/^owner:/, 'the platform’s owner, ').replace(/^member:/, '');
