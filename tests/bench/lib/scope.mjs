// One group's run: its size, its rounds, and what must be undone at its end.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { setImmediate as takeSignals } from 'node:timers/promises';
import { build } from '../../lib/index.mjs';

const QUICK_DIVISOR = 5;

/** Rotated, and reversed every other time, so that nobody always follows the same contender. */
function orderFor(round, names) {
  const shift = (round >> 1) % names.length;
  const rotated = [...names.slice(shift), ...names.slice(0, shift)];
  return round % 2 ? rotated.reverse() : rotated;
}

export class Scope {
  interrupted = false;
  #endings = [];

  constructor({ quick = false } = {}) {
    this.quick = quick;
  }

  /** As a test context's, so that the tests' fixtures take a Scope. */
  after(ending) {
    this.#endings.push(ending);
  }

  /** By default on the filesystem that the installations are on. */
  makeDirectory(parent = build) {
    const dir = fs.mkdtempSync(path.join(parent, 'bench-run-'));
    this.after(() => fs.rmSync(dir, { recursive: true }));
    return dir;
  }

  /** A count, made smaller for a quick run. */
  sized(count) {
    return this.quick ? Math.ceil(count / QUICK_DIVISOR) : count;
  }

  interrupt() {
    this.interrupted = true;
  }

  async checkInterruption() {
    await takeSignals();
    assert(!this.interrupted, 'interrupted');
  }

  /**
   * Lets the contenders, functions by name, take turns. Each gives a sample or a list of them.
   * Gives their samples by name, less those of the warm-up rounds.
   */
  async interleave(contenders, { rounds, warmUps = 1, settle }) {
    const names = Object.keys(contenders);
    const samples = Object.fromEntries(names.map((name) => [name, []]));
    for (let round = 0; round < warmUps + this.sized(rounds); round++) {
      for (const name of orderFor(round, names)) {
        await this.checkInterruption();
        await settle?.();
        const taken = await contenders[name]();
        if (round >= warmUps) samples[name].push(...[taken].flat());
      }
    }
    return samples;
  }

  /** One ending that fails does not keep the others from running. */
  async close() {
    const failures = [];
    for (const ending of this.#endings.splice(0).reverse()) {
      try {
        await ending();
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw new AggregateError(failures, 'could not clear up');
  }
}
