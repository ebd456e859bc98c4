// Times a fork of a snapshot that holds 2 GiB beside one that holds 1 MiB, up to its first command.
// Usage: node tests/bench/fork.mjs [ROUNDS]
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import os from 'node:os';
import { Api, Installation, shOk } from '../lib/index.mjs';
import { take } from '../lib/snapshots.mjs';

const WARM_UP_ROUNDS = 5;
const TARGET = 1.25;

/** A file for each MiB. */
async function prepare(api, label, mebibytes) {
  const source = await api.create();
  const fill = `head -c ${mebibytes}M /dev/urandom | split -a 4 -b 1M`;
  await shOk(api, source, fill, { timeout: '10m' });
  const start = performance.now();
  const snapshot = await take(api, source);
  const takingMs = performance.now() - start;
  assert(snapshot.disk_bytes >= mebibytes * 2 ** 20, `it has ${snapshot.disk_bytes} bytes`);
  await api.call('DELETE', source.route);
  return { label, snapshot: snapshot.id, takingMs, times: [] };
}

async function timeOnce(api, snapshot) {
  const start = performance.now();
  const sandbox = await api.create({ snapshot });
  await shOk(api, sandbox, ['test', '-s', 'xaaaa']);
  const ms = performance.now() - start;
  await api.call('DELETE', sandbox.route);
  return ms;
}

/** They take turns at going first, so that neither always pays for the other's clean-up. */
async function measure(api, contenders, rounds) {
  for (let round = -WARM_UP_ROUNDS; round < rounds; round++) {
    for (const { snapshot, times } of round % 2 ? contenders : [...contenders].reverse()) {
      const ms = await timeOnce(api, snapshot);
      if (round >= 0) times.push(ms);
    }
  }
}

const percentile = (times, share) =>
  [...times].sort((a, b) => a - b)[Math.ceil(times.length * share) - 1];

function report(contenders, rounds) {
  const row = (label, cells) =>
    console.log(label.padEnd(24) + cells.map((cell) => cell.padStart(10)).join(''));
  const [large, small] = contenders.map(({ times }) => percentile(times, 0.5));

  console.log(`Linux ${os.release()}, ${os.cpus().length} x ${os.cpus()[0].model}\n`);
  row(`ms, ${rounds} forks each`, ['median', 'p95', 'worst', 'snapshot']);
  for (const { label, times, takingMs } of contenders) {
    const figures = [...[0.5, 0.95, 1].map((share) => percentile(times, share)), takingMs];
    row(label, figures.map((ms) => ms.toFixed(1)));
  }
  console.log(`\nthe large fork takes ${(large / small).toFixed(2)} times the small one's median` +
    ` (target: ${TARGET})`);
}

const [roundsText = '100'] = process.argv.slice(2);
assert(/^[1-9]\d*$/.test(roundsText), 'usage: fork.mjs [ROUNDS]');

const installation = new Installation();
try {
  await installation.serve();
  const api = Api.local(installation);
  const contenders = [await prepare(api, 'from 2 GiB', 2048), await prepare(api, 'from 1 MiB', 1)];
  execFileSync('sync', ['-f', installation.state]);
  await measure(api, contenders, Number(roundsText));
  report(contenders, Number(roundsText));
} finally {
  await installation.close();
}
