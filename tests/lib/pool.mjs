// The daemon's pool of warm sandboxes.
import fs from 'node:fs';
import path from 'node:path';
import { Api } from './api.mjs';
import { processStatus } from './host.mjs';
import { until } from './wait.mjs';

export async function countWarm(installation) {
  const { text } = await Api.local(installation).ask('GET', '/metrics');
  return Number(/^sandboxd_warm_sandboxes (\d+)$/m.exec(text)[1]);
}

/** Waits until just `count` are ready, and no more than `lent` others exist. Gives all their ids. */
export async function untilWarm(installation, count, { lent = 0 } = {}) {
  const settled = async () =>
    (await countWarm(installation)) === count && installation.warmIds().length === count + lent;
  await until(settled, { what: () => `${count} warm sandboxes, not ${installation.warmIds()}` });
  return installation.warmIds();
}

/** `home` is "warm" or "sandboxes". */
export function runnerOf(installation, home, id) {
  const PID_AT = 4;
  return fs.readFileSync(path.join(installation.state, home, id, 'run')).readInt32LE(PID_AT);
}

/** The pids of a warm sandbox's runner, and of the launcher's worker that holds its lock. */
export function processesOfWarm(installation, id) {
  const dir = path.join(installation.state, 'warm', id);
  const runner = runnerOf(installation, 'warm', id);
  const locks = fs.readFileSync('/proc/locks', 'utf8');
  const holders = locks.matchAll(new RegExp(`^\\d+: FLOCK.* (\\d+) \\S+:${fs.statSync(dir).ino} `, 'gm'));
  const worker = [...holders].find(([, pid]) => processStatus(pid).Name === 'sandboxd-warm')[1];
  return { runner, worker: Number(worker) };
}
