// `sandboxd run` borrows from a running daemon's pool, and is otherwise what it is without one.
import assert from 'node:assert/strict';
import test from 'node:test';
import { host, scaled, startApi, until } from '../../../lib/index.mjs';
import { processesOfWarm, untilWarm } from '../../../lib/pool.mjs';
import { programOf } from '../../../lib/scenario.mjs';

const ONE_WARM = { policies: { default: { warm: 1 } } };

/** A run that waits for a line before its script. On a busy host it may take more than one try. */
async function borrow(installation, script, options) {
  return until(async () => {
    const [id] = await untilWarm(installation, 1);
    const run = installation.spawnRun(`echo ready; read; ${script}`, { ...options, flags: ['-i', ...(options?.flags ?? [])] });
    await run.output(/ready/);
    const groups = host.cgroups([id]);
    if (host.processesIn(groups).length > 1) return { run, id, groups };
    await run.stop();
  });
}

test('it has its own limits and status, and is no sandbox of the daemon', async (t) => {
  const { installation } = await startApi(t, ONE_WARM);
  const flags = ['--memory', '128M'];
  const { run, id } = await borrow(installation, 'grep MemTotal /proc/meminfo; exit 7', { flags });
  assert.deepEqual(await installation.json('ls'), []);
  const refusal = await installation.sandboxd(['image', 'rm', 'debian']);
  assert.match(refusal.stderr, /in use by 1 sandbox/);
  run.endInput('\n');
  const { status, stdout } = await run.wait();
  assert.deepEqual([status, stdout], [7, 'ready\nMemTotal:            131072 kB\n']);
  await installation.succeed(['image', 'rm', 'debian']);
  await untilWarm(installation, 0);
  assert.deepEqual(host.cgroups([id]), []);
});

test('what the command left running has ended when it returns', async (t) => {
  const { installation } = await startApi(t, ONE_WARM);
  const { run, groups } = await borrow(installation, 'setsid sleep 600 >&- 2>&- &');
  run.endInput('\n');
  assert.equal((await run.wait()).status, 0);
  assert.deepEqual(host.processesIn(groups), []);
});

test('a budget ends it', async (t) => {
  const { installation } = await startApi(t, ONE_WARM);
  const policy = { budget: { cpu_time: `${scaled(500)}ms` } };
  const { run } = await borrow(installation, 'while :; do :; done', { policy });
  run.endInput('\n');
  const { status, stderr } = await run.wait();
  assert.deepEqual([status, /cpu_time budget/.test(stderr)], [137, true]);
});

test('it outlives the daemon, and dies with its caller', async (t) => {
  const { daemon, installation } = await startApi(t, ONE_WARM);
  const { run, id } = await borrow(installation, 'echo still; sleep 600');
  await daemon.kill();
  const next = await installation.serve();
  await untilWarm(installation, 1, { lent: 1 });
  await next.stop();
  assert.deepEqual(installation.warmIds(), [id]);
  run.write('\n');
  await run.output(/still/);
  await run.kill();
  await installation.assertNothingLeft();
});

test('it starts its own if the daemon hangs, or its policy wants no warm one', async (t) => {
  const { daemon, installation } = await startApi(t, ONE_WARM);
  const ready = await untilWarm(installation, 1);
  assert.equal((await installation.run('echo cold', { policy: { warm: 0 } })).stdout, 'cold\n');
  const control = programOf(daemon, 'control');
  process.kill(control, 'SIGSTOP');
  try {
    assert.equal((await installation.run('echo alone')).stdout, 'alone\n');
  } finally {
    process.kill(control, 'SIGCONT');
  }
  assert.deepEqual(await untilWarm(installation, 1), ready);
});

test('it starts its own if the warm one cannot be claimed', async (t) => {
  const { installation } = await startApi(t, ONE_WARM);
  const run = await until(async () => {
    const [id] = await untilWarm(installation, 1);
    const { worker } = processesOfWarm(installation, id);
    process.kill(worker, 'SIGSTOP');
    const started = installation.spawnRun('echo alone');
    await until(() => !started.running || installation.warmIds().length > 1);
    const isClaiming = started.running;
    process.kill(worker, 'SIGKILL');
    await until(() => !installation.warmIds().includes(id));
    return isClaiming && started;
  });
  const { status, stdout } = await run.wait();
  assert.deepEqual([status, stdout], [0, 'alone\n']);
});
