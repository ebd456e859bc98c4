// What earlier releases stored opens whole, and what a later one stored is refused by name.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import test from 'node:test';
import { diskFile } from '../lib/disks.mjs';
import { Files } from '../lib/files.mjs';
import { Api, Installation, StandIn, repository } from '../lib/index.mjs';
import { routeOf } from '../lib/snapshots.mjs';
import { LABELS, POLICY, SECRET, SESSION_FILE, SETTINGS } from './contents.mjs';

const archives = fs.readdirSync(`${repository}/tests/stored`).filter((name) => name.endsWith('.tar.zst'));

function unpack(t, archive) {
  const installation = Installation.for(t, { image: false });
  execFileSync('tar', ['--numeric-owner', '-C', installation.dir, '-xf', `${repository}/tests/stored/${archive}`]);
  installation.writeSettings(SETTINGS);
  for (const name of ['default', 'kept']) installation.writePolicy(name, { image: 'tiny', warm: 0 });
  return { installation, made: JSON.parse(fs.readFileSync(`${installation.dir}/made.json`)) };
}

for (const archive of archives) {
  test(`${archive} opens whole`, async (t) => {
    const { installation, made } = unpack(t, archive);
    const standIn = await StandIn.start();
    await installation.serve({ api: standIn });
    const root = Api.local(installation);
    const api = root.with({ key: made.key });
    async function filesOf(sandbox) {
      const files = new Files(api, { route: routeOf(sandbox) });
      assert.equal(await files.text('/etc/release'), 'from the image');
      return Object.fromEntries(await Promise.all((await files.names('.')).map(async (name) => [name, await files.text(name)])));
    }

    assert.deepEqual((await api.call('GET', '/v1/images')).images.map(({ name, shared }) => [name, shared]), [['tiny', true]]);

    const { since, until, sandboxes } = made.usage;
    assert.equal(sandboxes.length, 3);
    assert.deepEqual((await root.call('GET', '/v1/usage', undefined, { query: { since, until } })).sandboxes, sandboxes);

    const parent = await api.call('GET', '/v1/sandboxes/parent');
    const { env, resources, budget } = parent.resolved_policy;
    assert.deepEqual([parent.state, parent.labels, parent.policy], ['stopped', LABELS, 'kept']);
    assert.deepEqual([env, resources.memory, budget.lifetime], [POLICY.env, POLICY.resources.memory, POLICY.budget.lifetime]);
    assert.deepEqual(await filesOf(parent), { doomed: 'gone', first: 'changed' });
    assert.deepEqual(await filesOf({ id: made.child }), { first: 'one', second: 'two' });
    await installation.succeed(['snapshot', 'import', '--tenant', 'acme', 'imported', `${installation.dir}/base.tar`]);
    for (const snapshot of ['base', 'imported'])
      assert.deepEqual(await filesOf(await api.create({ snapshot })), { doomed: 'gone', first: 'one' });

    assert.deepEqual((await api.call('GET', `${routeOf(parent)}/previews`)).previews.map(({ id }) => id), [made.preview.id]);
    assert.deepEqual((await api.call('GET', '/v1/secrets')).secrets.map(({ name }) => name), ['token']);
    assert.equal(fs.readFileSync(`${installation.state}/secrets/acme:token`, 'utf8'), SECRET);
    assert.match(await installation.succeed(['logs', made.session]), /call\.ended/);
    const { text } = await standIn.createSession({ id: made.session }).call('read', { file_path: 'note' });
    assert(text.includes(SESSION_FILE), text);

    // It ends with its key. Before format 3 nothing says which that is, so any of its tenant's will do.
    const acme = root.with({ tenant: 'acme' });
    await acme.call('DELETE', `/v1/keys/${(await acme.call('GET', '/v1/keys')).keys[0].id}`);
    assert.deepEqual((await acme.call('GET', `${routeOf(parent)}/previews`)).previews, []);
  });
}

function overwrite(file, at, bytes) {
  const fd = fs.openSync(file, 'r+');
  const old = Buffer.alloc(bytes.length);
  fs.readSync(fd, old, 0, old.length, at);
  fs.writeSync(fd, bytes, 0, bytes.length, at);
  fs.closeSync(fd);
  return () => overwrite(file, at, old);
}

test('a newer format is refused by name, and is left as it is', async (t) => {
  const { installation } = unpack(t, 'format-1.tar.zst');
  const { state } = installation;
  const named = /format 9\b.*; (install the release that wrote it|upgrade)/;
  const daemon = await installation.serve();
  const api = Api.local(installation).with({ tenant: 'acme' });
  const parent = await api.call('GET', '/v1/sandboxes/parent');

  await t.test('a disk, and a layer of a snapshot', async () => {
    const LABEL_AT = 1024 + 120;
    for (const [disks, request] of [
      [[`sandboxes/${parent.id}`], ['POST', `${routeOf(parent)}/start`]],
      [fs.readdirSync(`${state}/layers`).map((id) => `layers/${id}`), ['POST', '/v1/sandboxes', { snapshot: 'base' }]],
    ]) {
      const relabel = (label) => disks.forEach((dir) => overwrite(diskFile(state, dir), LABEL_AT, Buffer.from(label)));
      relabel('sandboxd-9');
      await api.refuses(500, named, ...request);
      relabel('sandboxd-1');
      await api.call(...request);
    }
  });

  await t.test('an export', async () => {
    const file = `${installation.dir}/base.tar`;
    overwrite(file, fs.readFileSync(file, 'latin1').search(/(?<="format":\s*)1/), Buffer.from('9'));
    assert.match((await installation.sandboxd(['snapshot', 'import', 'new', file])).stderr, named);
  });

  await t.test('the database, and the state directory', async () => {
    await daemon.stop();
    const database = `${state}/control/sandboxd.db`;
    const setFormat = (format) => execFileSync('python3', ['-c', `import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute("PRAGMA user_version = ${format}")`, database]);
    for (const change of [
      () => (setFormat(9), () => setFormat(4)),
      () => overwrite(`${state}/format`, 0, Buffer.from('9')),
    ]) {
      const undo = change();
      const { status, stderr } = await installation.spawnServe().wait();
      assert.notEqual(status, 0);
      assert.match(stderr, named);
      undo();
    }
    await installation.serve();
    assert.deepEqual((await api.call('GET', routeOf(parent))).labels, LABELS);
  });
});
