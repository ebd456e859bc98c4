// The installation under measurement, with or without a daemon.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import path from 'node:path';
import { entries } from '../../lib/host.mjs';
import { Api, Installation, command, shOk, until } from '../../lib/index.mjs';
import { routeOf } from '../../lib/snapshots.mjs';
import { requestLaps, timeCommand } from './stopwatch.mjs';

/** A request for a sandbox that is never taken from the pool. */
export const COLD = { policy: 'cold' };

const MAX_SANDBOXES = 2000;
const AT_ONCE = 4;

/** Whether a lap that ends with a command went well. */
export const exitedWell = ({ succeeded, text }) => succeeded && JSON.parse(text).exit_code === 0;

export const creatingAndRunning = (request, words) => [
  ['POST', '/v1/sandboxes', request],
  ['POST', '/v1/sandboxes/@/commands', { command: words }],
];

/** Writes out every filesystem, the sandboxes' disks too. The second pass takes what those wrote. */
export const flushDisks = () => execFileSync('sh', ['-c', 'sync && sync']);

export class Subject {
  #scope;
  #poolSize = 0;
  #restingCount = 0;

  /** Takes the options of Installation too. */
  constructor(scope, options) {
    this.#scope = scope;
    this.installation = Installation.for(scope, options);
    this.socket = path.join(this.installation.state, 'api.sock');
    this.api = Api.local(this.installation);
  }

  /** `policies` extend the default one. `standIn` is a queue to serve. */
  async serve({ policies, settings, standIn } = {}) {
    this.installation.writeSettings({ max_sandboxes: MAX_SANDBOXES, ...settings });
    const own = { cold: { warm: 0 }, ...policies };
    for (const [name, policy] of Object.entries(own))
      this.installation.writePolicy(name, { extends: 'default', ...policy });
    this.daemon = await this.installation.serve({ api: standIn });
    this.#poolSize = await this.#countWanted(['default', ...Object.keys(own)]);
    await this.noteRest();
    return this;
  }

  /** Policies with the same image share a pool. */
  async #countWanted(policyNames) {
    const pools = new Map();
    for (const name of policyNames) {
      const { image, warm } = JSON.parse(await this.installation.succeed(['policy', 'show', name]));
      pools.set(image, Math.max(warm, pools.get(image) ?? 0));
    }
    return [...pools.values()].reduce((sum, size) => sum + size);
  }

  async #isPoolFull() {
    if (!this.daemon) return true;
    const { text } = await this.api.ask('GET', '/metrics');
    return Number(/^sandboxd_warm_sandboxes (\d+)/m.exec(text)[1]) >= this.#poolSize;
  }

  #untilPoolFull() {
    return until(() => this.#isPoolFull(), { what: `a pool of ${this.#poolSize}` });
  }

  #countOnDisk() {
    return ['sandboxes', 'warm', 'scratch'].flatMap((dir) => entries(path.join(this.installation.state, dir))).length;
  }

  /** What exists now is there to stay: `settle` does not wait for it to go. */
  async noteRest() {
    await this.#untilPoolFull();
    this.#restingCount = this.#countOnDisk();
  }

  /** Waits until the pool is full again, and the samples' sandboxes have been cleared away. */
  settle = async () => {
    await this.#untilPoolFull();
    await until(() => this.#countOnDisk() <= this.#restingCount, { what: 'sandboxes to be cleared away' });
  };

  /** For samples that write much, so that none waits for another's writes. */
  settleDisks = async () => {
    await this.settle();
    flushDisks();
  };

  /** Makes sandboxes that have each run one command, and stay. */
  async populate(count, request = COLD) {
    const sandboxes = [];
    await this.#repeat(count, async () => {
      const sandbox = await this.api.create(request);
      sandboxes.push(sandbox);
      await shOk(this.api, sandbox, ['true']);
    });
    await this.noteRest();
    return sandboxes;
  }

  /** Undoes `populate`. */
  async dismiss(sandboxes) {
    await this.remove(sandboxes);
    this.#restingCount -= sandboxes.length;
    await this.settle();
  }

  remove(sandboxes) {
    return this.#repeat(sandboxes.length, (index) => this.api.call('DELETE', routeOf(sandboxes[index])));
  }

  async #repeat(count, act) {
    let next = 0;
    const work = async () => {
      while (next < count) {
        const index = next++;
        await this.#scope.checkInterruption();
        await act(index);
      }
    };
    const outcomes = await Promise.allSettled(Array.from({ length: AT_ONCE }, work));
    for (const { reason } of outcomes) assert.ifError(reason);
  }

  #timeToExit(requests, options) {
    const [lap] = requestLaps(this.socket, requests, options);
    assert(exitedWell(lap), `${JSON.stringify(requests)} gave ${lap.text}`);
    return lap;
  }

  /** From the request for a sandbox until its first command has ended. */
  async timeCreate(request, words = ['true']) {
    const lap = this.#timeToExit(creatingAndRunning(request, words));
    await this.api.call('DELETE', routeOf(lap));
    return lap.ms;
  }

  timeExec(sandbox, words = ['true'], options = {}) {
    return this.#timeToExit([['POST', `${routeOf(sandbox)}/commands`, { command: words }]], options).ms;
  }

  timeRun() {
    return timeCommand([command, 'run', '--', 'true'], { env: this.installation.env });
  }
}
