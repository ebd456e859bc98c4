// Killing the daemon's processes in the middle of creations, snapshots, migrations, restores and deletions.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import test from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { startBackground } from '../../../lib/commands.mjs';
import { makeTree } from '../../../lib/image-tree.mjs';
import { host, shOk, sleep, startApi, until, within } from '../../../lib/index.mjs';
import { programOf } from '../../../lib/scenario.mjs';
import { isFrozen, restore, routeOf, take, untilKept } from '../../../lib/snapshots.mjs';

/** A runner is the launcher's child too, but has a PID namespace of its own. */
const workersOf = (launcher) =>
  host
    .childrenOf(launcher)
    .filter(({ NSpid }) => /^\d+$/.test(NSpid))
    .map(({ Pid }) => Number(Pid));

function signal(pid, name) {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}

/** Kills every process of the daemon, as an out-of-memory kill of its service would. */
async function killAll(daemon) {
  const launcher = programOf(daemon, 'launcher');
  const pids = [daemon.pid, programOf(daemon, 'control'), launcher];
  for (const pid of pids) signal(pid, 'SIGSTOP');
  for (const pid of [...workersOf(launcher), ...pids]) signal(pid, 'SIGKILL');
  await daemon.wait();
}

/** Begins a snapshot of a busy sandbox, whose worker strace stops once it has frozen the disk: {workers, reply}. */
async function catchFrozen({ installation, daemon, api }, sandbox) {
  const launcher = programOf(daemon, 'launcher');
  // One link is of the permits, and one of the clone that it tries without a freeze.
  const rules = ['--trace=linkat', '--inject=linkat:signal=STOP:when=3'];
  const tracer = spawn('strace', ['-f', ...rules, '-p', `${launcher}`]);
  const ended = once(tracer, 'close');
  let said = '';
  tracer.stderr.on('data', (text) => (said += text));
  const untilSaid = (words) =>
    until(() => said.includes(words), { what: () => `"${words}" from strace, not "${said}"` });

  try {
    await untilSaid('attached');
    const reply = api.ask('POST', `${sandbox.route}/snapshots`, { json: { name: 'half' } });
    reply.catch(() => {});
    await untilSaid('stopped by SIGSTOP');
    assert(isFrozen(installation, sandbox));
    return { workers: workersOf(launcher), reply };
  } finally {
    tracer.kill();
    await ended;
  }
}

test('a disk that a killed worker left frozen is thawed, with or without a restart', async (t) => {
  const started = await startApi(t, { policies: { default: { warm: 0 } } });
  const { installation, daemon, api } = started;
  const sandbox = await api.create();
  await startBackground(api, sandbox, 'while :; do echo >busy; done');

  const { workers, reply } = await catchFrozen(started, sandbox);
  let wrote = false;
  const writing = shOk(api, sandbox, 'echo one >> file').then(() => (wrote = true));
  await sleep(300);
  const wasHeld = !wrote;
  for (const pid of workers) signal(pid, 'SIGKILL');
  assert.match((await reply).json.error.message, /cannot take the snapshot/);
  await within(writing, { what: 'a write to the disk' });
  assert(wasHeld, 'the disk was not frozen');
  await untilKept(installation, { records: 1, layers: 0 });

  await catchFrozen(started, sandbox);
  await killAll(daemon);
  await installation.serve();
  assert.equal(await shOk(api, sandbox, 'echo two >> file; cat file'), 'one\ntwo\n');
  await untilKept(installation, { records: 1, layers: 0 });
  await take(api, sandbox, 'half');
});

test('kills in creation, snapshot and deletion lose no deadline and leave nothing', async (t) => {
  const started = await startApi(t);
  const { installation, api } = started;
  let { daemon } = started;
  const source = await api.create({ timeout: '1h' });
  await shOk(api, source, 'echo saved > file');
  await take(api, source, 'base');
  const { deadline } = await api.call('PATCH', source.route, { timeout: '2h' });
  const acknowledged = ['base'];

  for (const [round, delayMs] of [0, 4, 8, 15, 25, 40, 70, 120].entries()) {
    const doomed = await api.create({ snapshot: 'base' });
    await shOk(api, source, 'echo more >> writable');
    await take(api, source, `old${round}`);
    await shOk(api, source, `touch ${round}`);
    const requests = Promise.allSettled([
      api.create({ snapshot: 'base' }),
      api.call('POST', `${source.route}/fork`, { count: 2 }),
      take(api, source, `new${round}`).then(({ name }) => acknowledged.push(name)),
      api.call('DELETE', doomed.route),
      api.call('DELETE', `/v1/snapshots/old${round}`),
    ]);
    await sleep(delayMs);
    await (round % 2 ? killAll(daemon) : daemon.kill());
    await requests;
    daemon = await installation.serve();

    assert.equal((await api.call('GET', source.route)).deadline, deadline);
    await shOk(api, source, 'echo more >> writable');
    for (const { id } of await installation.json('ls'))
      if (id !== source.id) await api.ask('DELETE', routeOf({ id }));
  }

  const names = (await installation.json('snapshot', 'ls')).map(({ name }) => name);
  assert.deepEqual(acknowledged.filter((name) => !names.includes(name)), []);
  await untilKept(installation, { records: 1 + names.length, layers: names.length });
  for (const snapshot of names) {
    const sandbox = await api.create({ snapshot });
    assert.equal(await shOk(api, sandbox, 'cat file'), 'saved\n');
    await api.call('DELETE', sandbox.route);
  }
  await installation.succeed(['snapshot', 'rm', ...names]);
  await api.call('DELETE', source.route);
  await installation.assertNothingLeft();
  await untilKept(installation, { records: 0, layers: 0 });
});

test('a migration that is killed leaves the old disk or the new, and never both', async (t) => {
  const started = await startApi(t);
  const { installation, api } = started;
  let { daemon } = started;
  for (const name of ['one', 'two']) {
    const tree = makeTree(installation, name, ['/usr/bin/md5sum']);
    await installation.succeed(['image', 'import', name, tree]);
  }
  const sandbox = await api.create({ image: 'one' });
  const run = (script) => shOk(api, sandbox, ['sh', '-c', script]);
  const hash = await run('cat /lib/*/* /lib/*/* > file; md5sum file');
  const records = () => host.entries(path.join(installation.state, 'sandboxes'));
  const imageOf = async () => (await api.call('GET', sandbox.route)).image;

  // While the disk is copied, while the files are carried, and once the old disk begins to go.
  const moments = [() => records().length >= 2, () => records().length >= 3];
  for (const hasCome of [...moments, (old) => !records().includes(old)]) {
    for (const kill of [killAll, (it) => it.kill()]) {
      const [old] = records();
      const image = (await imageOf()) === 'one' ? 'two' : 'one';
      let status;
      const reply = api.ask('POST', `${sandbox.route}/migrate`, { json: { image } }).then(
        (answer) => (status = answer.status),
        () => {},
      );
      while (!status && !hasCome(old)) await nextTurn();
      await kill(daemon);
      await reply;
      daemon = await installation.serve();

      if (status) assert.deepEqual([status, await imageOf()], [200, image]);
      assert.equal(await run('cat /version; md5sum file'), (await imageOf()) + hash);
      for (const { id } of await installation.json('snapshot', 'ls')) await api.call('DELETE', `/v1/snapshots/${id}`);
      await untilKept(installation, { records: 1, layers: 0 });
    }
  }
});

test('a restore or a growth that is killed leaves the old files or the new, and one disk', async (t) => {
  const started = await startApi(t);
  const { installation, api } = started;
  let { daemon } = started;
  const sandbox = await api.create();
  await shOk(api, sandbox, 'echo old | tee a b');
  await take(api, sandbox, 'old');

  for (const [round, delayMs] of [0, 3, 6, 9, 12, 16, 20, 25, 32, 50].entries()) {
    await shOk(api, sandbox, 'echo new | tee a b; sync');
    const disk = (11 + round) * 2 ** 30;
    const done = [];
    const requests = restore(api, sandbox, 'old')
      .then(() => done.push('restore') && api.call('PATCH', `${sandbox.route}/policy`, { resources: { disk } }))
      .then(() => done.push('growth'), () => {});
    await sleep(delayMs * (1 + (round % 3)));
    await (round % 2 ? killAll(daemon) : daemon.kill());
    await requests;
    daemon = await installation.serve();

    const files = await shOk(api, sandbox, 'cat a b');
    assert.match(files, done.length ? /^old\nold\n$/ : /^(old|new)\n\1\n$/);
    const { limits } = await api.call('GET', sandbox.route);
    if (done.includes('growth')) assert.equal(limits.disk_bytes, disk);
    assert.equal(Math.ceil(Number(await shOk(api, sandbox, 'df -m --output=size / | tail -1')) / 1024), limits.disk_bytes / 2 ** 30);
    const backups = await installation.json('snapshot', 'ls', '--kind', 'backup');
    if (files.startsWith('old')) {
      await restore(api, sandbox, backups.at(-1).id);
      assert.equal(await shOk(api, sandbox, 'cat a b'), 'new\nnew\n');
    }
    for (const { id } of await installation.json('snapshot', 'ls', '--kind', 'backup')) await api.call('DELETE', `/v1/snapshots/${id}`);
    await untilKept(installation, { records: 2, layers: 1 });
  }
});
