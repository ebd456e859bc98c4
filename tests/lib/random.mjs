// Chance that can be repeated.
import { createHash } from 'node:crypto';

/** A series of numbers from 0 up to 1 that depends on the names alone. */
export function randomSeries(...names) {
  let drawn = 0;
  return () => createHash('sha256').update(`${names} ${drawn++}`).digest().readUInt32BE() / 2 ** 32;
}

export const pick = (random, items) => items[Math.floor(random() * items.length)];
