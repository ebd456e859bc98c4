// Snapshots and forks share their blocks, on any host filesystem.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import test from 'node:test';
import { onOneDaemon, startBackground } from '../../../lib/commands.mjs';
import { POOL, diskFile, pooled, poolRoot } from '../../../lib/disks.mjs';
import { host, sh, shOk, startApi, until } from '../../../lib/index.mjs';
import { goes, show } from '../../../lib/lifecycle.mjs';
import { onOwnFilesystem } from '../../../lib/own-filesystem.mjs';
import { diff, fork, grow, restore, routeOf, take } from '../../../lib/snapshots.mjs';
import { apiFor } from '../../../lib/tenants.mjs';

const MiB = 1 << 20;
const EXT4 = 'mkfs.ext4 -q -m0';
const fill = (name, mebibytes) => `head -c ${mebibytes}M /dev/urandom >${name}; sync; md5sum ${name}`;

for (const [name, mkfs, hasPool] of [
  ['ext4', EXT4, true],
  ['XFS', 'mkfs.xfs -q -m reflink=1', false],
  ['XFS with no reflinks', 'mkfs.xfs -q -m reflink=0', true],
  ['Btrfs', 'mkfs.btrfs -q', false],
]) {
  test(`on ${name}, space follows the change, and returns`, (t) =>
    onOwnFilesystem(t, { mkfs, size: '2G' }, async ({ api, state, free }) => {
      const sandbox = await api.create();
      assert.equal(fs.existsSync(`${state}/${POOL}`), hasPool);
      const empty = free();
      const sum = await shOk(api, sandbox, fill('big', 150));
      const first = await take(api, sandbox, 'first');
      const filled = free();
      assert(empty - filled > 140 * MiB, 'the measure sees what is written');

      assert.equal((await take(api, sandbox)).added_bytes, 0);
      for (let round = 0; round < 5; round++) {
        await shOk(api, sandbox, `echo ${round} >>small`);
        const { added_bytes: added } = await take(api, sandbox);
        assert(added > 0 && added < MiB, `a line added ${added} bytes`);
      }
      const forks = await fork(api, sandbox, { count: 3 });
      await restore(api, sandbox, first.id);
      await grow(api, sandbox, '20GiB');
      for (const each of [sandbox, ...forks]) assert.equal(await shOk(api, each, 'md5sum big'), sum);
      assert(filled - free() < 30 * MiB, `the copies took ${filled - free()} bytes`);

      for (const each of [sandbox, ...forks]) await api.call('DELETE', routeOf(each));
      for (const { id } of (await api.call('GET', '/v1/snapshots')).snapshots) await api.ask('DELETE', `/v1/snapshots/${id}`);
      const isBack = () => (spawnSync('sync', ['-f', state]), empty - free() < 20 * MiB);
      await until(isBack, { what: () => `${empty - free()} bytes to return` });
    }));
}

test('a disk too small for a pool has all of it, with copies', (t) =>
  onOwnFilesystem(t, { mkfs: EXT4, size: '300M' }, async ({ api, state }) => {
    const sandbox = await api.create();
    assert(!fs.existsSync(`${state}/${POOL}`));
    const sum = await shOk(api, sandbox, fill('big', 50));
    await take(api, sandbox, 'first');
    await shOk(api, sandbox, 'rm big');
    assert.deepEqual(await diff(api, sandbox, { from: 'first' }), ['C /workspace', 'D /workspace/big']);
    await restore(api, sandbox, 'first');
    assert.equal(await shOk(api, sandbox, 'md5sum big'), sum);
    let reply;
    for (let count = 0; count < 6 && !(reply?.status >= 400); count++) reply = await api.ask('POST', '/v1/sandboxes', { json: { snapshot: 'first' } });
    assert.equal(reply.json.error?.code, 'host_full');
  }));

test('a full host damages nothing that was acknowledged', (t) =>
  onOwnFilesystem(t, { mkfs: EXT4, size: '900M' }, async ({ api, state, free, restart }) => {
    const fillHost = () => {
      spawnSync('sh', ['-c', `fallocate -l ${Math.max(free() - 4 * MiB, 4096)} "$0"; head -c 100M /dev/zero >>"$0"; sync "$0"`, `${state}/filler`]);
      assert(free() < MiB);
    };
    await api.call('POST', '/v1/volumes', { name: 'data' });
    const volumes = [{ name: 'data', target: '/data', writable: true }];
    const [sandbox, spare] = [await api.create({ volumes }), await api.create()];
    const sums = (await shOk(api, sandbox, fill('big', 40))) + (await shOk(api, sandbox, fill('/data/big', 20)));
    await shOk(api, spare, fill('big', 200));
    await api.call('POST', `${spare.route}/stop`);
    await take(api, sandbox, 'saved');
    await shOk(api, sandbox, 'head -c 1M /dev/zero >shared; sync');
    await take(api, sandbox, 'later');

    // Each of these needs blocks that the host lacks, and may be what has the sandbox stopped.
    await startBackground(api, sandbox, 'until [ -e /dev/shm/go ]; do sleep 0.05; done; for to in shared new /data/new; do dd if=/dev/urandom of=$to bs=1M count=30 conv=notrunc,fsync; done');
    fillHost();
    await api.ask('POST', `${sandbox.route}/commands`, { json: { command: 'touch /dev/shm/go; sleep 1' } });
    // Some may find the room that the pool gives up on a full host, and must then be whole.
    for (const [method, route, json] of [
      ['POST', `${sandbox.route}/snapshots`, { name: 'tight' }],
      ['POST', `${sandbox.route}/fork`, {}],
      ['POST', `${sandbox.route}/restore`, { snapshot: 'saved' }],
      ['PATCH', `${sandbox.route}/policy`, { resources: { disk: '20GiB' } }],
      ['POST', '/v1/volumes', { name: 'more' }],
    ])
      assert.match((await api.ask(method, route, { json })).json.error?.code ?? 'done', /^(host_full|no_space|done)$/);
    await api.call('POST', `${sandbox.route}/stop`);

    // The pool is mounted again while the host is full, and a deletion makes room.
    await restart(fillHost);
    await api.call('DELETE', spare.route);
    await until(() => free() > 100 * MiB, { what: 'the deleted disk to make room' });
    assert.equal(await shOk(api, sandbox, 'md5sum big /data/big'), sums);
    fs.rmSync(`${state}/filler`);
    const doubtful = (await api.call('GET', '/v1/snapshots')).snapshots.slice(2).map(({ id }) => id);
    for (const snapshot of [...doubtful, 'saved', 'later']) {
      await restore(api, sandbox, snapshot);
      assert.equal(await shOk(api, sandbox, 'md5sum big /data/big'), sums);
    }
    await shOk(api, sandbox, 'cmp -n 1M shared /dev/zero');
    for (const { id } of (await api.call('GET', '/v1/sandboxes')).sandboxes) await api.call('DELETE', routeOf({ id }));
    await restart(() => execFileSync('xfs_repair', ['-n', '-f', `${state}/${POOL}`], { stdio: 'pipe' }));
  }));

test('overwriting shared blocks counts against the reserve, as writing to a volume does', (t) =>
  onOwnFilesystem(t, { mkfs: EXT4, size: '1500M', settings: { disk_reserve: '400MiB' } }, async ({ api, state, free }) => {
    await api.call('POST', '/v1/volumes', { name: 'data' });
    const source = await api.create();
    await shOk(api, source, fill('big', 250));
    const [[copy], user] = [await fork(api, source), await api.create({ volumes: [{ name: 'data', target: '/data', writable: true }] })];
    execFileSync('fallocate', ['-l', `${free() - 390 * MiB}`, `${state}/filler`]);
    const writing = (to) => `for at in $(seq 0 24); do dd if=/dev/urandom of=${to} bs=10M seek=$at count=1 conv=notrunc,fsync; sleep 0.05; done`;
    for (const [sandbox, to] of [[copy, 'big'], [user, '/data/big']]) {
      assert.equal((await sh(api, sandbox, 'echo little >note')).exit_code, 0);
      assert.match((await sh(api, sandbox, writing(to))).message, /kept writing while the host's disk/);
    }
    assert(free() > 200 * MiB);
  }));

onOneDaemon('forks', { settings: { tenants: { acme: { disk: '400MiB' } } } }, {
  async 'own their files: hard links hold, and a deletion makes room'({ api }) {
    const source = await api.create({ resources: { disk: '64MiB' } });
    await shOk(api, source, `echo one >a; ln a b; ${fill('big', 35)}`);
    const [copy] = await fork(api, source);
    assert.equal(await shOk(api, copy, `echo two >>a; cat b; rm big; ${fill('other', 35)} >/dev/null`), 'one\ntwo\n');
    assert.equal(await shOk(api, source, 'cat b; ls'), 'one\na\nb\nbig\n');
  },

  async 'add no layer, however many generations there are'({ api }) {
    let sandbox = await api.create();
    for (let generation = 0; generation < 12; generation++) {
      await shOk(api, sandbox, `echo ${generation} >>file`);
      const [parent, [child]] = [sandbox, await fork(api, sandbox)];
      await api.call('DELETE', routeOf(parent));
      sandbox = child;
    }
    assert.equal(await shOk(api, sandbox, 'wc -l <file'), '12\n');
    assert.equal((await take(api, sandbox)).layers, 1);
  },

  async 'can have a larger disk, or a smaller one than their files'({ api }) {
    const source = await api.create({ resources: { disk: '128MiB' } });
    const sum = await shOk(api, source, fill('big', 40));
    const sizes = [];
    for (const disk of ['16MiB', '40GiB']) {
      const [copy] = await fork(api, source, { resources: { disk } });
      assert.equal(await shOk(api, copy, 'md5sum big'), sum);
      sizes.push(Number(await shOk(api, copy, 'df -m --output=size / | tail -1')));
    }
    assert(sizes[0] <= 16 && sizes[1] > 35_000, `${sizes}`);
  },

  async 'know their parent and snapshot, inherit labels and the deadline, and can be named'({ api, installation }) {
    const source = await api.create({ labels: { team: 'a', step: '1', own: 'x' }, timeout: '1h', on_timeout: 'stop' });
    const forks = await fork(api, source, { count: 2, name: 'try', labels: { step: '2', own: null } });
    for (const [index, { name, parent, labels, deadline, on_timeout: action }] of forks.entries())
      assert.deepEqual([name, parent, labels, deadline, action], [`try-${index + 1}`, source.id, { step: '2', team: 'a' }, source.deadline, 'stop']);
    assert.equal(source.parent, null);
    await api.refuses(409, /already named "try-1"/, 'POST', `${source.route}/fork`, { count: 3, name: 'try' });
    await api.refuses(400, /too long/, 'POST', `${source.route}/fork`, { count: 2, name: 'n'.repeat(63) });
    const [alone] = await installation.json('fork', source.id, '--name', 'alone', '--timeout', 'none');
    assert.deepEqual([alone.name, alone.deadline], ['alone', null]);
    assert.equal((await installation.json('fork', source.id))[0].deadline, source.deadline);

    // It stays for as long as one of them does, and is not listed.
    const snapshot = { route: `/v1/snapshots/${forks[0].snapshot}` };
    await shOk(api, forks[1], 'touch new');
    await api.call('DELETE', routeOf(forks[0]));
    assert.deepEqual(await diff(api, forks[1], { from: forks[1].snapshot }), ['C /workspace', 'A /workspace/new']);
    assert.equal((await show(api, snapshot)).kind, 'fork');
    assert.deepEqual(await installation.json('snapshot', 'ls', source.id), []);
    await api.call('DELETE', routeOf(forks[1]));
    await goes(api, snapshot);
  },

  async 'of a busy sandbox have its files as they were at one moment'({ api, installation }) {
    const source = await api.create();
    // Nothing is synced, and each file is whole before the next begins.
    await startBackground(api, source, 'for ((n = 1; ; n++)); do seq $n 3000 >next; mv next $((n % 50)); echo $n >>log; done');
    await until(async () => (await sh(api, source, 'test -s 0')).exit_code === 0);
    for (let round = 0; round < 5; round++) {
      const { id } = await take(api, source);
      const copy = await api.create({ snapshot: id, resources: { disk: ['10GiB', '30GiB', '1GiB'][round % 3] } });
      await shOk(api, copy, 'set -e; last=$(tail -1 log); seq $last | cmp - log; for n in $(seq $((last - 48)) $last); do seq $n 3000 | cmp - $((n % 50)); done');
      await api.call('POST', `${copy.route}/stop`);
      const { status, stdout } = spawnSync('e2fsck', ['-fn', diskFile(installation.state, `sandboxes/${copy.id}`)]);
      assert.equal(status, 0, `round ${round}: ${stdout}`);
    }
    await api.call('DELETE', source.route);
  },

  async "count against a ceiling by what they add, whichever is removed"({ api: root }) {
    const api = await apiFor(root, 'acme');
    const held = async () => Math.round((await api.call('GET', '/v1/tenants')).tenants[0].disk_bytes / MiB / 10) * 10;
    const sandbox = await api.create({ resources: { disk: '200MiB' } });
    await shOk(api, sandbox, fill('a', 60));
    for (let round = 0; round < 5; round++) {
      await shOk(api, sandbox, `echo ${round} >note`);
      await take(api, sandbox, `s${round}`);
    }
    assert.equal(await held(), 260);
    for (const name of ['s0', 's2']) await api.call('DELETE', `/v1/snapshots/${name}`);
    assert.equal(await held(), 260);
    for (const expected of [320, 380]) {
      await shOk(api, sandbox, 'dd if=/dev/urandom of=a bs=1M count=60 conv=notrunc');
      await take(api, sandbox);
      assert.equal(await held(), expected);
    }
    await shOk(api, sandbox, 'dd if=/dev/urandom of=a bs=1M count=60 conv=notrunc');
    await api.refuses(429, /disk ceiling/, 'POST', `${sandbox.route}/snapshots`, {});
    await until(async () => (await held()) === 380);
  },
});

test('the pool is in no mount table, outlasts the daemon, and drops what a crash has left', async (t) => {
  const { installation, daemon, api } = await startApi(t);
  const sandbox = await api.create();
  const stray = `layer.${'0'.repeat(20)}`;
  fs.writeFileSync(`${poolRoot(installation.state)}/${stray}`, 'left');
  await startBackground(api, sandbox, 'for ((n = 0; ; n++)); do echo $n >>log; sync log; sleep 0.02; done');
  for (const pid of ['self', daemon.pid]) assert.doesNotMatch(host.contents(`/proc/${pid}/mountinfo`), /nouuid/);
  assert(pooled(installation.state).includes(stray));

  await daemon.stop();
  await installation.serve();
  const count = Number(await shOk(api, sandbox, 'wc -l <log'));
  await until(async () => Number(await shOk(api, sandbox, 'wc -l <log')) > count);
  assert(!pooled(installation.state).includes(stray));
  assert.equal(fs.readFileSync(`${installation.state}/format`, 'utf8'), '2\n');
});
