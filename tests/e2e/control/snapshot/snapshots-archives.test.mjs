// Exporting and importing snapshots.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { PassThrough } from 'node:stream';
import test from 'node:test';
import { gzipSync } from 'node:zlib';
import { makeTree } from '../../../lib/image-tree.mjs';
import { shOk, startApi, until } from '../../../lib/index.mjs';
import {
  AS_ROOT,
  CHANGED_DIRS,
  CHANGES,
  attributesOf,
  fork,
  listed,
  take,
  untilKept,
} from '../../../lib/snapshots.mjs';

const PREAMBLE = 4096;
const archiveOf = (name) => `/v1/snapshots/${name}/archive`;
const exported = async (api, name) => (await api.ask('GET', archiveOf(name))).bytes;
const tar = (input, ...args) =>
  execFileSync('tar', ['--warning=no-unknown-keyword', ...args], { input, encoding: 'utf8' });

test('an export holds just the changes, and another host makes the same files of it', async (t) => {
  const [here, there] = await Promise.all([startApi(t), startApi(t)]);
  const source = await here.api.create();
  await shOk(here.api, source, CHANGES, AS_ROOT);
  const [child] = await fork(here.api, source);
  await shOk(here.api, child, 'rm -r empty /etc/renamed/preferences.d; echo two > two', AS_ROOT);
  const snapshot = await take(here.api, child, 'base');

  const file = here.installation.writeFile('a $ "name".tar', 'an older file');
  await here.installation.succeed(['snapshot', 'export', 'base', file]);
  const archive = fs.readFileSync(file);
  assert.deepEqual(JSON.parse(tar(archive, '-xO', 'sandboxd-snapshot.json')), {
    format: 1,
    image: 'debian',
    image_digest: snapshot.image_digest,
  });
  const names = tar(archive, '-t').split('\n');
  for (const name of ['./etc/.wh.apt', './etc/.wh.issue.net', './etc/host.conf', './workspace/two'])
    assert(names.includes(name), `${name} is missing`);
  assert(!names.some((name) => /^\.\/(usr|etc\/passwd|workspace\/empty)/.test(name)), names.join());
  assert(archive.length < 1 << 20, `the archive has ${archive.length} bytes`);

  const id = await there.installation.succeed(['snapshot', 'import', 'copy', '-'], {
    input: archive,
  });
  const imported = await there.api.call('GET', '/v1/snapshots/copy');
  assert.deepEqual([`${imported.id}\n`, imported.sandbox, imported.layers], [id, null, 1]);
  const restored = await there.api.create({ snapshot: 'copy' });
  assert.equal(
    await listed(there.api, restored, CHANGED_DIRS),
    await listed(here.api, child, CHANGED_DIRS),
  );
  assert.equal(await attributesOf(there.api, restored), await attributesOf(here.api, child));
  const middle = 'dd if=tree/holes bs=1M skip=500 count=1 status=none | tr -d "\\0"';
  assert.equal(await shOk(there.api, restored, middle), 'middle\n');
  await untilKept(here.installation, { records: 4, layers: 2 });
});

test('a large snapshot streams both ways, and a client that leaves leaves nothing', async (t) => {
  const { installation, api } = await startApi(t);
  const source = await api.create();
  const hash = await shOk(api, source, 'head -c 96M /dev/urandom > big; md5sum big');
  await take(api, source, 'big');

  const download = await api.open('GET', archiveOf('big'));
  await api.call('DELETE', '/v1/snapshots/big');
  await api.call('PUT', archiveOf('copy'), undefined, { body: download.stream });
  assert.equal(await shOk(api, await api.create({ snapshot: 'copy' }), 'md5sum big'), hash);
  const settled = { records: 3, layers: 1 };
  await untilKept(installation, settled);

  const stalled = await Promise.all(
    Array.from({ length: 7 }, () => api.open('GET', archiveOf('copy'))),
  );
  const upload = installation.spawn(['snapshot', 'import', 'half', '-']);
  upload.write(await until(() => stalled[0].stream.read(2 * PREAMBLE)));
  await untilKept(installation, { records: 11, layers: 1 });
  await api.refuses(429, /8 exports, diffs, imports/, 'GET', archiveOf('copy'));
  await api.refuses(404, /no snapshot/, 'GET', '/v1/snapshots/half');
  await upload.kill();
  for (const reply of stalled) reply.close();
  await untilKept(installation, settled);
  await take(api, source, 'half');
});

test('an archive that is wrong, or for another image, is refused', async (t) => {
  const { installation, api } = await startApi(t);
  const importImage = (name, tree) => installation.succeed(['image', 'import', name, tree]);
  const tree = makeTree(installation, 'one');
  await importImage('small', tree);
  const source = await api.create({ image: 'small' });
  await shOk(api, source, ['sh', '-c', 'cat /bin/sh > copy']);
  const { image_digest: digest } = await take(api, source, 'base');
  const archive = await exported(api, 'base');
  const refused = (status, message, body, query) =>
    api.refuses(status, message, 'PUT', archiveOf('new'), undefined, { body, query });
  const edited = (from, to) => Buffer.from(archive.toString('latin1').replace(from, to), 'latin1');

  await refused(400, /no snapshot; give what/, '');
  await refused(400, /no snapshot; give what/, archive.subarray(PREAMBLE));
  await refused(400, /decompressed/, gzipSync(archive));
  await refused(400, /format 2.*upgrade/, edited('"format":1', '"format":2'));
  await refused(400, /cannot import.*empty/, archive.subarray(0, PREAMBLE));
  await refused(400, /cut short/, archive.subarray(0, archive.length / 2));
  await refused(404, new RegExp(`"other" \\(${digest}\\).*no image`), edited('"small"', '"other"'));
  await refused(409, /"debian" here is a different one/, archive, { image: 'debian' });
  await api.refuses(409, /already named/, 'PUT', archiveOf('base'), undefined, { body: archive });
  await api.refuses(400, /name/, 'PUT', archiveOf('a%20b'), undefined, { body: archive });

  await importImage('same', tree);
  await importImage('small', makeTree(installation, 'two'));
  await refused(409, new RegExp(`"small" \\(${digest}\\).*different one \\(sha256:`), archive);
  const file = installation.writeFile('base.tar', archive);
  await installation.succeed(['snapshot', 'import', 'new', file, '--image', 'same']);
  for (const snapshot of ['new', 'base']) {
    const sandbox = await api.create({ snapshot });
    assert.equal(await shOk(api, sandbox, ['cat', '/version']), 'one');
  }
  assert.equal((await installation.json('snapshot', 'ls')).length, 2);
});

test('a refusal reaches a client that has not sent all of its archive', async (t) => {
  const { installation, api } = await startApi(t);
  const source = await api.create();
  await take(api, source, 'base');
  const body = new PassThrough();
  const headers = { expect: '100-continue' };
  await api.refuses(409, /already named/, 'PUT', archiveOf('base'), undefined, { body, headers });

  const preamble = (await exported(api, 'base')).subarray(0, PREAMBLE);
  const input = Buffer.concat([preamble, Buffer.alloc(32 << 20, 'x')]);
  const args = ['snapshot', 'import', 'new', '-'];
  const { status, stderr } = await installation.sandboxd(args, { input });
  assert.equal(status, 1);
  assert.match(stderr, /not a tar archive/);
});

test('a file that an archive would lose fails the export, and the old file stays', async (t) => {
  const { installation, api } = await startApi(t);
  const source = await api.create();
  await shOk(api, source, 'touch precious .wh.precious');
  await take(api, source, 'base');
  const file = installation.writeFile('out/base.tar', 'an older file');
  const { status, stderr } = await installation.sandboxd(['snapshot', 'export', 'base', file]);
  assert.equal(status, 1);
  assert.match(stderr, /"\/workspace\/\.wh\.precious".*rename it/);
  assert.equal(fs.readFileSync(file, 'utf8'), 'an older file');
  assert.deepEqual(fs.readdirSync(path.dirname(file)), ['base.tar']);
});
