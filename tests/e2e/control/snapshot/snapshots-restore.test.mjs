// Restoring a snapshot in place, and growing a disk.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import test from 'node:test';
import { onOneDaemon } from '../../../lib/commands.mjs';
import { diskFile } from '../../../lib/disks.mjs';
import { makeTree } from '../../../lib/image-tree.mjs';
import { sh, shOk, startApi, until } from '../../../lib/index.mjs';
import { eventsOf, goes, show } from '../../../lib/lifecycle.mjs';
import { AS_ROOT, CHANGED_DIRS, CHANGES, grow, listed, restore, snapshotsOf, take } from '../../../lib/snapshots.mjs';
import { apiFor } from '../../../lib/tenants.mjs';
import { sleep } from '../../../lib/wait.mjs';

const settings = { listen: '127.0.0.1:0', tenants: { acme: { disk: '300MiB' }, other: {} } };

onOneDaemon('a restore', { settings }, {
  async 'brings the files back, keeps the rest, and can be undone'({ api, installation }) {
    const sandbox = await api.create({ name: 'dev', labels: { a: 'b' }, timeout: '1h', entry: 'echo >>/dev/shm/starts; sleep 600' });
    await api.call('POST', `${sandbox.route}/previews`, { port: 8000 });
    const before = await listed(api, sandbox, CHANGED_DIRS);
    const { id } = await take(api, sandbox, 'clean');
    await shOk(api, sandbox, `${CHANGES}; setsid sleep 601 >/dev/null 2>&1 &`, AS_ROOT);
    const after = await listed(api, sandbox, CHANGED_DIRS);

    const backup = (await installation.succeed(['restore', 'dev', 'clean'])).trim();
    assert.equal(await listed(api, sandbox, CHANGED_DIRS), before);
    await until(async () => (await sh(api, sandbox, 'pgrep -cxf "sleep 600"; pgrep -cxf "sleep 601"')).stdout === '1\n0\n');
    const now = await show(api, sandbox);
    for (const key of ['id', 'name', 'labels', 'policy', 'deadline', 'created_at', 'limits']) assert.deepEqual(now[key], sandbox[key]);
    assert.equal((await api.call('GET', `${sandbox.route}/previews`)).previews.length, 1);
    assert.deepEqual((await eventsOf(api, sandbox, 'sandbox.restored')).map(({ snapshot }) => snapshot), [id]);
    assert.equal((await eventsOf(api, sandbox, 'sandbox.created')).length, 1);

    const kept = await api.call('GET', `/v1/snapshots/${backup}`);
    assert.deepEqual([kept.kind, Date.parse(kept.expires_at) - Date.parse(kept.created_at)], ['backup', 24 * 3600_000]);
    await installation.succeed(['restore', 'dev', backup]);
    await api.call('DELETE', '/v1/snapshots/clean');
    assert.equal(await listed(api, sandbox, CHANGED_DIRS), after);
    await api.call('DELETE', sandbox.route);
    await goes(api, { route: `/v1/snapshots/${backup}` });
  },

  async 'says so if the sandbox does not start again'({ api }) {
    const plain = await api.create();
    await shOk(api, plain, 'touch /workspace/data');
    const { id } = await take(api, plain);
    await api.call('POST', '/v1/volumes', { name: 'blocked' });
    const sandbox = await api.create({ volumes: [{ name: 'blocked', target: '/workspace/data' }] });
    const { json } = await api.ask('POST', `${sandbox.route}/restore`, { json: { snapshot: id } });
    const [, backup] = /the snapshot (before-restore-\S+), but does not start again: .*directory/.exec(json.error.message);
    await restore(api, sandbox, backup);
    await shOk(api, sandbox, 'test -d data');
  },

  async 'does not undo a stop that follows at once'({ api }) {
    const sandbox = await api.create();
    const { id } = await take(api, sandbox);
    for (let round = 0; round < 5; round++) {
      await api.call('POST', `${sandbox.route}/start`);
      await restore(api, sandbox, id);
      await api.call('POST', `${sandbox.route}/stop`);
      await sleep(100);
      assert.equal((await show(api, sandbox)).state, 'stopped');
    }
  },

  async 'leaves a stopped sandbox stopped, and keeps the last ten backups'({ api }) {
    const sandbox = await api.create();
    const { id } = await take(api, sandbox);
    await api.call('POST', `${sandbox.route}/stop`);
    const replies = [];
    for (let count = 0; count < 12; count++) replies.push(await restore(api, sandbox, id));
    assert.deepEqual(replies.filter(({ state }) => state !== 'stopped'), []);
    assert.deepEqual((await snapshotsOf(api, sandbox, 'backup')).map(({ name }) => name), replies.slice(2).map((reply) => reply.backup_snapshot));
  },

  async "takes another sandbox's snapshot, an imported one, and one from before a migration"({ api, installation }) {
    const [sandbox, large] = [await api.create({ resources: { disk: '64MiB' } }), await api.create()];
    await shOk(api, large, 'echo large >file');
    const { id } = await take(api, large);
    const input = (await api.ask('GET', `/v1/snapshots/${id}/archive`)).bytes;
    await installation.succeed(['snapshot', 'import', 'imported', '-'], { input });
    for (const snapshot of [id, 'imported']) {
      await shOk(api, sandbox, 'rm -f file');
      assert.equal((await restore(api, sandbox, snapshot)).limits.disk_bytes, 64 << 20);
      assert.equal(await shOk(api, sandbox, 'cat file; test $(df -m --output=size / | tail -1) -le 64'), 'large\n');
    }
    await installation.succeed(['image', 'import', 'tiny', makeTree(installation, 'tiny')]);
    const { backup_snapshot: old } = await api.call('POST', `${sandbox.route}/migrate`, { image: 'tiny' });
    assert.equal((await restore(api, sandbox, old)).image, 'debian');
    assert.equal(await shOk(api, sandbox, 'cat file; test -e /etc/debian_version'), 'large\n');
  },

  async 'keeps the mounts that root has permitted'({ api, installation }) {
    const file = installation.writeFile('shared/file', 'from the host');
    fs.chmodSync(`${installation.dir}/shared`, 0o755);
    const policy = installation.writeFile('mounting.json', { mounts: [{ source: file, target: '/given' }] });
    const sandbox = await installation.json('create', '--policy', policy);
    await restore(api, sandbox, (await take(api, sandbox)).id);
    assert.equal(await shOk(api, sandbox, 'cat /given'), 'from the host');
  },

  async 'that cannot work says why, and disturbs nothing'({ api: root }) {
    const [api, other] = [await apiFor(root, 'other'), await root.create()];
    const sandbox = await api.create();
    await shOk(api, sandbox, 'touch /dev/shm/run');
    const route = `${sandbox.route}/restore`;
    await api.refuses(404, /no snapshot/, 'POST', route, { snapshot: (await take(root, other)).id });
    await api.refuses(400, /either/, 'POST', route, {});
    await api.refuses(404, /has no checkpoint/, 'POST', route, { before_call: 'x' });
    await shOk(api, sandbox, 'test -e /dev/shm/run');
    const { id } = await take(api, sandbox);
    const replies = await Promise.all([1, 2].map(() => api.ask('POST', route, { json: { snapshot: id } })));
    assert.deepEqual(replies.map(({ status }) => status).sort(), [200, 409]);
  },

  async 'a full disk grows, with its files, and stays grown through a restore'({ api, installation }) {
    const sandbox = await api.create({ resources: { disk: '32MiB' } });
    const { id } = await take(api, sandbox);
    await shOk(api, sandbox, CHANGES, AS_ROOT);
    assert.match((await sh(api, sandbox, 'head -c 99M /dev/urandom >/tmp/big', AS_ROOT)).stderr, /No space/);
    const files = await listed(api, sandbox, [...CHANGED_DIRS, '/tmp']);
    for (const [size, bytes] of [['100MiB', 100 * 2 ** 20], ['200GiB', 200 * 2 ** 30]]) {
      await installation.succeed(['update', sandbox.id, '--disk', size]);
      assert.equal((await show(api, sandbox)).limits.disk_bytes, bytes);
      assert.equal(await listed(api, sandbox, [...CHANGED_DIRS, '/tmp']), files);
      await shOk(api, sandbox, 'head -c 40M /dev/zero >/var/more; sync; rm /var/more', AS_ROOT);
    }
    await api.call('POST', `${sandbox.route}/stop`);
    execFileSync('e2fsck', ['-fn', diskFile(installation.state, `sandboxes/${diskIdOf(installation, 200 * 2 ** 30)}`)], { stdio: 'pipe' });
    assert((await show(api, sandbox)).disk_bytes < 200 << 20);
    await restore(api, sandbox, id);
    await shOk(api, sandbox, 'head -c 120M /dev/zero >more');
    assert.deepEqual((await snapshotsOf(api, sandbox)).map(({ kind }) => kind), ['manual', 'backup']);
  },

  async 'a disk grows only, and within the limits of a key'({ api: root }) {
    const [api, bare] = [await apiFor(root, 'acme'), await apiFor(root, 'other')];
    const sandbox = await api.create({ resources: { disk: '100MiB' } });
    const refuses = (who, target, status, message, disk) => who.refuses(status, message, 'PATCH', `${target.route}/policy`, { resources: { disk } });
    await shOk(api, sandbox, 'touch /dev/shm/run');
    await refuses(api, sandbox, 400, /can only grow.*100MiB/, '50MiB');
    await refuses(api, sandbox, 429, /disk ceiling/, '400MiB');
    await refuses(bare, await bare.create(), 403, /resources.disk may be 10GiB/, '11GiB');
    await grow(api, sandbox, '100MiB');
    await shOk(api, sandbox, 'test -e /dev/shm/run');
    assert.equal((await grow(api, sandbox, '250MiB')).sandbox.limits.disk_bytes, 250 << 20);
    await shOk(api, sandbox, 'head -c 150M /dev/zero >file');
    await api.call('POST', `${sandbox.route}/stop`);
    await refuses(api, sandbox, 429, /disk ceiling/, '4TiB');
    await grow(api, sandbox, '280MiB');
  },
});

/** A new disk has a new id, which the API does not show. */
function diskIdOf(installation, size) {
  const sizeOf = (id) => fs.statSync(diskFile(installation.state, `sandboxes/${id}`), { throwIfNoEntry: false })?.size;
  return fs.readdirSync(`${installation.state}/sandboxes`).find((id) => sizeOf(id) === size);
}

test('a backup goes after a day', async (t) => {
  const { installation, daemon, api } = await startApi(t);
  const sandbox = await api.create();
  const { id } = await take(api, sandbox);
  const [old, recent] = [await restore(api, sandbox, id), await restore(api, sandbox, id)].map((reply) => reply.backup_snapshot);
  await daemon.stop();
  const aging = `import sqlite3, sys
with sqlite3.connect(sys.argv[1]) as db: db.execute("UPDATE snapshots SET created_us = created_us - 86401000000 WHERE name IS NOT ?", sys.argv[2:])`;
  execFileSync('python3', ['-c', aging, `${installation.state}/control/sandboxd.db`, recent]);
  await installation.serve();
  await goes(api, { route: `/v1/snapshots/${old}` });
  assert.deepEqual((await snapshotsOf(api, sandbox)).map(({ name }) => name), [null, recent]);
});
