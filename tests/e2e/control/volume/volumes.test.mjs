// Volumes.
import assert from 'node:assert/strict';
import test from 'node:test';
import { onOneDaemon, startBackground } from '../../../lib/commands.mjs';
import { sh, shOk, sleep, startApi, until } from '../../../lib/index.mjs';
import { AS_ROOT, diff, fork, restore, take, untilKept } from '../../../lib/snapshots.mjs';
import { apiFor } from '../../../lib/tenants.mjs';

const MiB = 1 << 20;
const make = (api, name, size) => api.call('POST', '/v1/volumes', { name, size });
const on = (name, target = '/data', writable = true) => ({ volumes: [{ name, target, writable }] });
const settings = { tenants: { acme: { disk: '500MiB' }, other: {} } };

onOneDaemon('a volume', { settings, policies: { caching: on('cache', '/cache') } }, {
  async 'is made, shared, listed and removed by the commands'({ api, installation }) {
    const run = async (...args) => (await installation.succeed(args)).trim();
    const refused = async (pattern, ...args) => assert.match((await installation.sandboxd(args)).stderr, pattern);
    assert.equal(await run('volume', 'create', 'shared', '--size', '64MiB'), 'shared');
    await refused(/already named/, 'volume', 'create', 'shared');
    const writer = { id: await run('create', '--name', 'writer', '-v', 'shared:/data') };
    const reader = { id: await run('create', '-u', '1234', '-v', 'shared:/srv/in/side:ro') };
    await shOk(api, writer, 'echo one >/data/file; sudo install -o 42 -g 4 /dev/null /data/owned');
    assert.equal(await shOk(api, reader, 'cd /srv/in/side; cat file; stat -c %u:%g file owned'), 'one\n1000:1000\n42:4\n');
    assert.match((await sh(api, reader, 'touch /srv/in/side/x', AS_ROOT)).stderr, /Read-only/);
    assert.equal(await run('run', '-u', '77', '-v', 'shared:/v', '--', 'sh', '-c', 'touch /v/by-run; cat /v/file'), 'one');
    assert.match(await run('volume', 'ls'), /^shared +64MiB +2 /m);

    await api.call('DELETE', `/v1/sandboxes/${reader.id}`);
    await run('stop', 'writer');
    await refused(/sandbox writer mounts the volume/, 'volume', 'rm', 'shared');
    await run('rm', 'writer');
    assert.equal(await run('run', '-v', 'shared:/v', '--', 'ls', '/v'), 'by-run\nfile\nowned');
    await run('volume', 'rm', 'shared');
    await refused(/no volume "shared".*volume create/, 'create', '-v', 'shared:/data');
    await run('volume', 'create', 'shared');
    assert.equal(await run('run', '-v', 'shared:/v', '--', 'ls', '-A', '/v'), '');
    for (const [pattern, flag] of [[/policy's "mounts"/, '/srv:/data'], [/NAME:PATH/, 'shared'], [/NAME:PATH/, 'shared:data'], [/:ro or :rw/, 'shared:/a:z'], [/sandbox's own/, 'shared:/proc/x']])
      await refused(pattern, 'create', '-v', flag);
  },

  async 'is bounded, apart from its users, and gives no privilege'({ api }) {
    await make(api, 'small', '32MiB');
    const sandbox = await api.create(on('small'));
    assert.match((await sh(api, sandbox, 'head -c 40M /dev/zero >/data/big')).stderr, /No space/);
    await shOk(api, sandbox, 'head -c 40M /dev/zero >big; rm /data/big; echo fits >/data/file');
    await shOk(api, sandbox, 'for dir in /data /var; do install -m 4755 /usr/bin/id $dir; done', AS_ROOT);
    assert.equal(await shOk(api, sandbox, '/data/id -u; /var/id -u; ls -A /data'), '1000\n0\nfile\nid\n');
  },

  async 'serves many that start at once, with locks that hold between them'({ api }) {
    await make(api, 'counter');
    const sandboxes = await Promise.all([1, 2, 3, 4].map(() => api.create(on('counter'))));
    const counting = 'cd /data; for n in $(seq 25); do flock lock sh -c \'echo $(($(cat n 2>/dev/null) + 1)) >n\'; done';
    await Promise.all(sandboxes.map((sandbox) => shOk(api, sandbox, counting)));
    await Promise.all(sandboxes.map(({ route }) => api.call('POST', `${route}/stop`)));
    assert.equal(await shOk(api, sandboxes[0], 'cat /data/n'), '100\n');
  },

  async 'is shared with forks, and is no part of a snapshot'({ api }) {
    await make(api, 'apart');
    const sandbox = await api.create(on('apart'));
    const { id } = await take(api, sandbox);
    await shOk(api, sandbox, 'echo kept >/data/file');
    assert.deepEqual(await diff(api, sandbox, { from: id }), []);
    await restore(api, sandbox, id);
    const [[copy], [bare]] = [await fork(api, sandbox), await fork(api, sandbox, { volumes: [] })];
    await shOk(api, copy, 'echo fork >>/data/file');
    assert.equal(await shOk(api, sandbox, 'cat /data/file'), 'kept\nfork\n');
    assert.equal(await shOk(api, bare, 'ls /data'), '');
  },

  async "of a request comes beside its policy's, in any order"({ api }) {
    await api.refuses(404, /no volume "cache"/, 'POST', '/v1/sandboxes', { policy: 'caching' });
    for (const name of ['cache', 'inner', 'work']) await make(api, name, '16MiB');
    const sandbox = await api.create({ policy: 'caching', volumes: [...on('inner', '/workspace/inner').volumes, ...on('work', '/workspace').volumes] });
    await shOk(api, sandbox, 'touch /cache/c w inner/i');
    assert.equal(await shOk(api, await api.create(on('inner')), 'ls /data'), 'i\n');
    assert.equal(await shOk(api, await api.create({ policy: 'caching', ...on('work', '/cache') }), 'ls /cache'), 'inner\nw\n');
    await api.refuses(409, /another volumes/, 'PATCH', `${(await api.create()).route}/policy`, { policy: 'caching' });
    await api.create({ name: 'reused', ...on('work') });
    await api.refuses(409, /list of volumes/, 'POST', '/v1/sandboxes', { name: 'reused', reuse: true, ...on('inner') });
  },

  async "is one tenant's, and counts in its ceiling and its usage"({ api: root, installation }) {
    const [acme, other] = [await apiFor(root, 'acme'), await apiFor(root, 'other')];
    const { id } = await make(acme, 'own', '300MiB');
    await acme.refuses(429, /disk ceiling/, 'POST', '/v1/volumes', { name: 'more', size: '300MiB' });
    await acme.refuses(429, /disk ceiling/, 'POST', '/v1/sandboxes', { resources: { disk: '300MiB' } });
    await shOk(acme, await acme.create({ resources: { disk: '100MiB' }, ...on('own') }), 'echo secret >/data/file');
    const [{ volumes, disk_bytes: bytes }] = (await acme.call('GET', '/v1/tenants')).tenants;
    assert.deepEqual([volumes, bytes], [1, 400 * MiB]);
    await sleep(50);
    const [usage] = (await acme.call('GET', '/v1/usage')).tenants;
    assert(usage.volume_mib_ms >= 300 * 50 && usage.snapshot_mib_ms === 0, JSON.stringify(usage));

    for (const name of ['own', id]) await other.refuses(404, /no volume/, 'POST', '/v1/sandboxes', on(name));
    await other.refuses(403, /10GiB at most/, 'POST', '/v1/volumes', { name: 'huge', size: '1TiB' });
    await make(other, 'own');
    assert.equal(await shOk(other, await other.create(on('own')), 'ls /data'), '');
    await installation.succeed(['tenant', 'rm', 'acme']);
    assert.deepEqual((await installation.json('volume', 'ls', '-A')).filter(({ name }) => name === 'own').map(({ tenant }) => tenant), ['other']);
  },
});

test('a volume stays in use through a restart, and its space returns at the end', async (t) => {
  const { installation, daemon, api } = await startApi(t);
  await make(api, 'data');
  const first = await api.create(on('data'));
  await startBackground(api, first, 'while :; do echo >>/data/log; sleep 0.02; done');
  await daemon.kill();
  await installation.serve();
  const second = await api.create(on('data'));
  const lines = async () => Number(await shOk(api, second, 'cat /data/log | wc -l'));
  const count = await lines();
  await until(async () => (await lines()) > count);
  for (const { route } of [first, second]) await api.call('DELETE', route);
  await untilKept(installation, { records: 1, layers: 0 });
  await api.call('DELETE', '/v1/volumes/data');
  await installation.assertNothingLeft();
});
