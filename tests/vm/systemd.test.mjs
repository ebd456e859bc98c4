// On a host with systemd, where root has every capability. It runs only in the guest.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import test from 'node:test';
import { Installation, host } from '../lib/index.mjs';
import { OpenSandbox } from '../lib/open-sandbox.mjs';

test('only a delegated unit holds sandboxes, so limits outlast a reload of systemd', async (t) => {
  const installation = Installation.for(t);
  const startIn = async (unit, delegate) => {
    const flags = ['--scope', '--quiet', `--unit=${unit}`, `--property=Delegate=${delegate}`];
    const sandbox = await OpenSandbox.start(installation, { through: ['systemd-run', ...flags] });
    return host.cgroups([sandbox.id])[0];
  };
  const groups = [await startIn('delegated', 'yes'), await startIn('plain', 'no')];
  assert.match(groups[0], /\/delegated\.scope\/sandboxd-\w+$/);
  assert.match(groups[1], /\/run-[^/]+\.scope\/sandboxd-\w+$/);

  execFileSync('systemctl', ['daemon-reload']);
  for (const group of groups)
    assert.equal(fs.readFileSync(`${group}/memory.max`, 'utf8'), `${2 ** 30}\n`);
});

test('a command that starts again in a scope keeps its arguments and its input', async (t) => {
  const installation = Installation.for(t);
  const command = ['sh', '-c', 'printf "[%s]" "$@"; cat', 'sh', '', '$HOME', '${A}', '%n', 'a\nb'];
  const { stdout, stderr } = await installation.run(command, { flags: ['-i'], input: 'input' });
  assert.equal(stdout + stderr, '[][$HOME][${A}][%n][a\nb]input');

  const lines = await installation.json('doctor');
  assert.match(lines.find((line) => line.check === 'cgroups').detail, /^v2/);
});

test("sandboxd's own priority and shelter from memory kills are not passed on", async (t) => {
  const favoured = ['choom', '-n', '-1000', '--', 'prlimit', '--rtprio=10', '--nice=40'];
  const sandbox = await OpenSandbox.start(Installation.for(t), { through: favoured });
  assert.equal(fs.readFileSync(`/proc/${sandbox.launcher}/oom_score_adj`, 'utf8'), '-1000\n');
  await sandbox.succeed('echo 0 > /proc/self/oom_score_adj');
  await sandbox.refuse('echo -1 > /proc/self/oom_score_adj', /Permission denied/);
  await sandbox.succeed('chrt --batch 0 true && renice 1 $$');
  await sandbox.refuse('chrt --fifo 1 true', /Operation not permitted/);
  await sandbox.refuse('renice -1 $$', /Permission denied/);
});

test("a sandbox that uses up its inotify instances leaves root's and its neighbour's", async (t) => {
  const installation = Installation.for(t);
  const limit = Number(fs.readFileSync('/proc/sys/fs/inotify/max_user_instances', 'utf8'));
  const take = `import ctypes, time
print(sum(ctypes.CDLL(None).inotify_init() >= 0 for _ in range(${limit + 1})), flush=True)
time.sleep(600)`;
  for (let neighbours = 0; neighbours < 2; neighbours++) {
    const [, taken] = await installation.spawnRun(['python3', '-c', take]).output(/(\d+)\n/);
    assert.equal(Number(taken), limit);
  }
  fs.watch(installation.dir).close();
});
