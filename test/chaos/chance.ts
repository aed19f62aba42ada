import { createHash } from 'node:crypto';

/** A stream of choices that follows from its name, so that no part of a run disturbs another's. */
export function chanceOf(...name) {
  let draws = 0;
  const next = () =>
    createHash('sha256')
      .update([...name, draws++].join())
      .digest()
      .readUInt32BE() /
    2 ** 32;
  const between = (least, most) => least + Math.floor(next() * (most - least + 1));
  return {
    between,
    oneIn: (count) => between(1, count) === 1,
    pick: (items) => items[between(0, items.length - 1)],
    /** Each key as many times as its value says, shuffled. */
    deck: (counts) =>
      Object.entries(counts)
        .flatMap(([card, count]) => Array.from({ length: count }, () => ({ card, place: next() })))
        .sort((one, other) => one.place - other.place)
        .map(({ card }) => card),
  };
}
