// Whose a snapshot is, and sessions that begin from one.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { PassThrough } from 'node:stream';
import test from 'node:test';
import { gzipSync } from 'node:zlib';
import { Api, repository, shOk, startApi, until } from '../../../lib/index.mjs';
import { assertFailed } from '../../../lib/scenario.mjs';
import { startServing } from '../../../lib/serving.mjs';
import { fork, routeOf, take, untilKept } from '../../../lib/snapshots.mjs';
import { keyFor } from '../../../lib/tenants.mjs';

async function startTenants(t, tenants) {
  const started = await startApi(t, { settings: { tenants } });
  for (const name of Object.keys(tenants))
    started[name] = started.api.with({ key: await keyFor(started.api, name) });
  return started;
}

test("another tenant's snapshot looks absent", async (t) => {
  const { installation, api, acme, rival } = await startTenants(t, { acme: {}, rival: {} });
  const source = await acme.create();
  await shOk(acme, source, 'echo acme > file');
  const snapshot = await take(acme, source, 'base');

  for (const word of ['base', snapshot.id, 'absent']) {
    const message = new RegExp(`^there is no snapshot "${word}"; [^"]*$`);
    await rival.refuses(404, message, 'GET', `/v1/snapshots/${word}`);
    await rival.refuses(404, message, 'GET', `/v1/snapshots/${word}/archive`);
    await rival.refuses(404, message, 'DELETE', `/v1/snapshots/${word}`);
    await rival.refuses(404, message, 'POST', '/v1/sandboxes', { snapshot: word });
  }
  for (const action of ['snapshots', 'fork', 'migrate'])
    await rival.refuses(404, /no sandbox/, 'POST', `${source.route}/${action}`);
  assert.deepEqual((await rival.call('GET', '/v1/snapshots?all_tenants')).snapshots, []);

  await take(rival, await rival.create(), 'base');
  assert.equal(await shOk(rival, await rival.create({ snapshot: 'base' }), 'ls'), '');
  assert.equal(await shOk(acme, await acme.create({ snapshot: 'base' }), 'cat file'), 'acme\n');

  // What root makes of a tenant's sandbox is that tenant's.
  assert.equal((await fork(api, source))[0].tenant, 'acme');
  await take(api, source);
  assert.deepEqual(await installation.json('snapshot', 'ls'), []);
  assert.deepEqual(
    (await installation.json('snapshot', 'ls', '-A')).map(({ tenant }) => tenant),
    ['acme', 'rival', 'acme'],
  );
});

test("snapshots and imports count against the tenant's disk while they are used", async (t) => {
  const { installation, api, acme } = await startTenants(t, { acme: { disk: '112MiB' } });
  const full = /disk ceiling of 112MiB/;
  const source = await acme.create({ resources: { disk: '64MiB' } });
  await shOk(acme, source, 'yes | head -c 30M > file; sync');
  await take(acme, source, 'base');
  await shOk(acme, source, 'yes | head -c 20M > more; sync');
  await acme.refuses(429, full, 'POST', `${source.route}/snapshots`);
  await acme.refuses(429, full, 'POST', `${source.route}/fork`);
  await acme.refuses(429, full, 'POST', `${source.route}/migrate`, { image: 'debian' });
  await take(api, source, 'by-root');
  await acme.call('DELETE', '/v1/snapshots/by-root');

  const archive = (await acme.ask('GET', '/v1/snapshots/base/archive')).bytes;
  const put = (body) => acme.ask('PUT', '/v1/snapshots/copy/archive', { body });
  const shrunk = Buffer.concat([archive.subarray(0, 4096), gzipSync(archive.subarray(4096))]);
  await acme.call('DELETE', source.route);
  const child = await acme.create({ snapshot: 'base', resources: { disk: '56MiB' } });
  await acme.call('DELETE', '/v1/snapshots/base');
  for (const body of [archive, shrunk])
    assert.match((await put(body)).json.error.message, /cannot import.*ceiling/);
  await untilKept(installation, { records: 2, layers: 1 });

  await acme.call('DELETE', child.route);
  await untilKept(installation, { records: 0, layers: 0 });
  assert.equal((await put(archive)).status, 201);
});

test('removing a tenant takes its snapshots, and ends its exports', async (t) => {
  const { installation, acme, rival } = await startTenants(t, { acme: {}, rival: {} });
  const source = await acme.create();
  await shOk(acme, source, 'yes | head -c 30M > file; sync');
  await take(acme, source, 'base');
  await take(rival, await rival.create(), 'base');
  const download = await acme.open('GET', '/v1/snapshots/base/archive');

  await installation.succeed(['tenant', 'rm', 'acme']);
  await assert.rejects(download.read());
  await untilKept(installation, { records: 2, layers: 1 });
  const [left, ...others] = await installation.json('snapshot', 'ls', '-A');
  assert.deepEqual([left.tenant, others], ['rival', []]);
});

test('sessions begin from the snapshot that their policy names, as it is by then', async (t) => {
  const policy = { snapshot: 'prepared' };
  const { api: standIn, installation } = await startServing(t, { policy });
  const api = Api.local(installation);
  const source = await api.create({ image: 'debian' });
  const prepare = async (text) => {
    await shOk(api, source, `echo ${text} > file`);
    await take(api, source, 'prepared');
  };

  await prepare('first');
  const [one, two] = [standIn.createSession(), standIn.createSession()];
  assert.equal((await one.bash('echo own >> file; cat file')).text, 'first\nown');
  assert.equal((await two.bash('cat file')).text, 'first');

  await api.call('DELETE', '/v1/snapshots/prepared');
  const late = standIn.createSession();
  assertFailed(await late.bash('cat file'), /no snapshot "prepared"/);
  await prepare('second');
  assert.equal((await late.bash('cat file')).text, 'second');
  assert.equal((await two.bash('cat file')).text, 'first');
});

test('a snapshot gives a key no more than its policy does now', async (t) => {
  const { api, acme, installation } = await startTenants(t, { acme: { policies: ['strict'] } });
  const plain = await acme.create({ env: { MARK: 'kept' }, resources: { memory: '200MiB' } });
  const policy = (await api.call('GET', plain.route)).resolved_policy;
  const root = api.with({ tenant: 'acme' });
  const byRoot = (changes) =>
    root.create({ policy: { ...policy, ...changes }, policy_name: 'strict' });
  const mounts = [{ source: path.join(repository, 'tests/e2e/control/snapshot'), target: '/granted' }];
  // Root's own command permits the mount.
  await installation.succeed(['create', '--policy', installation.writeFile('granting.json', { mounts })]);
  const granted = await byRoot({ sudo: true, mounts, syscalls: { deny: [] } });
  const look = 'echo $MARK; [ ! -e /granted/snapshots.test.mjs ] || echo mounted';
  assert.equal(await shOk(api, (await fork(api, granted))[0], look), 'kept\nmounted\n');

  await take(acme, granted, 'base');
  for (const made of [...(await fork(acme, granted)), await acme.create({ snapshot: 'base' })]) {
    const { resolved_policy: got } = await api.call('GET', routeOf(made));
    assert.equal(await shOk(acme, made, look), 'kept\n');
    assert.deepEqual({ ...got, snapshot: null }, { ...policy, snapshot: null });
  }

  const large = await byRoot({ resources: { pids: 20000 } });
  await acme.refuses(403, /pids may be 1024 at most/, 'POST', `${large.route}/fork`);
  await fork(acme, large, { resources: { pids: 100 } });
});

test("a tenant's migrations count with its exports", async (t) => {
  const { acme, rival } = await startTenants(t, { acme: {}, rival: {} });
  const source = await acme.create();
  await shOk(acme, source, 'yes | head -c 30M > file');
  await take(acme, source, 'base');
  const open = () => acme.open('GET', '/v1/snapshots/base/archive');
  const stalled = await Promise.all(Array.from({ length: 8 }, open));
  const json = { image: 'debian' };

  await acme.refuses(429, /8 exports/, 'POST', `${source.route}/migrate`, json);
  await rival.call('POST', `${(await rival.create()).route}/migrate`, json);
  stalled.pop().close();
  const migrate = () => acme.ask('POST', `${source.route}/migrate`, { json });
  await until(async () => (await migrate()).status === 200);
  stalled.push(await open());
  assert.equal(stalled.at(-1).status, 200);
  for (const reply of stalled) reply.close();
});

test('the audit log tells what became of snapshots, keys and tenants', async (t) => {
  const { installation, api, acme } = await startTenants(t, { acme: {} });
  const [key] = (await api.call('GET', '/v1/keys')).keys;
  const source = await acme.create();
  const base = await take(acme, source, 'base');
  const [child] = await fork(acme, source);
  const body = (await acme.ask('GET', '/v1/snapshots/base/archive')).bytes;
  await acme.call('DELETE', '/v1/snapshots/base');
  const copy = await acme.call('PUT', '/v1/snapshots/copy/archive', undefined, { body });
  const { backup_snapshot } = await acme.call('POST', `${source.route}/migrate`, { image: 'debian' });
  const backup = [(await acme.call('GET', `/v1/snapshots/${backup_snapshot}`)).id, backup_snapshot];
  const { events } = await acme.call('GET', `${source.route}/logs`);
  assert.equal(events.find(({ event }) => event === 'snapshot.created').snapshot, base.id);
  await api.call('DELETE', '/v1/tenants/acme');

  const audit = () =>
    fs
      .readFileSync(path.join(installation.state, 'control/audit.log'), 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .filter(({ tenant, event }) => tenant === 'acme' && !/^sandbox.(created|running|stopped|deleted)/.test(event))
      .map((it) => [it.event, it.sandbox, it.snapshot, it.detail].filter(Boolean));
  await until(() => audit().at(-1)?.[0] === 'tenant.removed');
  assert.deepEqual(audit(), [
    ['key.created', key.id],
    ['snapshot.created', source.id, base.id, 'base'],
    ['sandbox.forked', source.id, child.snapshot],
    ['snapshot.exported', base.id, 'base'],
    ['snapshot.deleted', base.id, 'base'],
    ['snapshot.imported', copy.id, 'copy'],
    ['snapshot.created', source.id, ...backup],
    ['sandbox.migrated', source.id, backup[0], 'debian'],
    ['key.removed', key.id],
    ['snapshot.deleted', copy.id, 'copy'],
    ['snapshot.deleted', ...backup],
    ['tenant.removed'],
  ]);
});

test('imports under way do not each get all the room under a ceiling', async (t) => {
  const { installation, api, acme } = await startTenants(t, { acme: { disk: '33MiB' } });
  await take(api, await api.create(), 'base');
  const archive = (await api.ask('GET', '/v1/snapshots/base/archive')).bytes;
  const put = (name, body) => acme.ask('PUT', `/v1/snapshots/${name}/archive`, { body });
  await untilKept(installation, { records: 2, layers: 1 });

  const slow = new PassThrough();
  const first = put('first', slow);
  slow.write(archive.subarray(0, 4096));
  await untilKept(installation, { records: 3, layers: 1 });
  const { status } = await put('second', archive);
  slow.end(archive.subarray(4096));
  assert.deepEqual([status, (await first).status], [429, 201]);
  assert.equal((await put('second', archive)).status, 201);
});
