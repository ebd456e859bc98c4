// Times `sandboxd run -- true` beside `runc run`, on the same files and with the same limits.
// Usage: node tests/bench/start.mjs IMAGE.tar [ROUNDS]
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { Installation, command } from '../lib/index.mjs';

const WARM_UP_ROUNDS = 5;
const CPU_PERIOD_US = 100_000;
const MEMORY = 2 ** 30;
const PIDS = 1024;

/** runc's own default spec, which has no system call filter and no writable root. */
function prepareRunc(dir, archive) {
  const bundle = path.join(dir, 'bundle');
  const name = `sandboxd-bench-${process.pid}`;
  fs.mkdirSync(`${bundle}/rootfs`, { recursive: true });
  execFileSync('tar', ['--numeric-owner', '-xf', archive, '-C', `${bundle}/rootfs`]);
  execFileSync('sync', ['-f', bundle]);
  execFileSync('runc', ['spec', '--bundle', bundle]);

  const spec = JSON.parse(fs.readFileSync(`${bundle}/config.json`, 'utf8'));
  Object.assign(spec.process, { terminal: false, args: ['true'] });
  // An absolute path would take the container out of the cgroup that this runs in.
  spec.linux.cgroupsPath = name;
  Object.assign(spec.linux.resources, {
    cpu: { quota: CPU_PERIOD_US, period: CPU_PERIOD_US },
    memory: { limit: MEMORY },
    pids: { limit: PIDS },
  });
  fs.writeFileSync(`${bundle}/config.json`, JSON.stringify(spec));
  return ['runc', '--root', path.join(dir, 'runc'), 'run', '--bundle', bundle, name];
}

function timeOnce([program, ...args], env) {
  const start = performance.now();
  execFileSync(program, args, { env, stdio: ['ignore', 'ignore', 'inherit'] });
  return performance.now() - start;
}

/** They take turns at going first, so that neither always pays for the other's clean-up. */
function measure(contenders, rounds, env) {
  for (let round = -WARM_UP_ROUNDS; round < rounds; round++) {
    for (const { words, times } of round % 2 ? contenders : [...contenders].reverse()) {
      const ms = timeOnce(words, env);
      if (round >= 0) times.push(ms);
    }
  }
}

const percentile = (times, share) =>
  [...times].sort((a, b) => a - b)[Math.ceil(times.length * share) - 1];

function report(contenders, rounds) {
  const row = (label, cells) =>
    console.log(label.padEnd(24) + cells.map((cell) => cell.padStart(9)).join(''));
  const runc = execFileSync('runc', ['--version'], { encoding: 'utf8' }).split('\n')[0];
  const [ours, theirs] = contenders.map(({ times }) => percentile(times, 0.5));

  console.log(`Linux ${os.release()}, ${os.cpus().length} x ${os.cpus()[0].model}, ${runc}\n`);
  row(`ms, ${rounds} runs each`, ['median', 'p95', 'worst']);
  for (const { label, times } of contenders)
    row(label, [0.5, 0.95, 1].map((share) => percentile(times, share).toFixed(1)));
  console.log(`\nsandboxd takes ${(ours / theirs).toFixed(2)} times runc's median`);
}

const [archive, roundsText = '100'] = process.argv.slice(2);
assert(archive && /^[1-9]\d*$/.test(roundsText), 'usage: start.mjs IMAGE.tar [ROUNDS]');

const installation = new Installation();
try {
  const limits = ['--cpu', '1', '--memory', String(MEMORY), '--pids', String(PIDS)];
  const contenders = [
    { label: 'sandboxd run -- true', words: [command, 'run', ...limits, '--', 'true'], times: [] },
    { label: 'runc run', words: prepareRunc(installation.dir, archive), times: [] },
  ];
  measure(contenders, Number(roundsText), { PATH: process.env.PATH, ...installation.env });
  report(contenders, Number(roundsText));
} finally {
  await installation.close();
}
