// sandboxd image build, and tenants' own images.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Api, Installation, shOk, startApi } from '../../../lib/index.mjs';
import { addBusybox, assertRefused, imageNamed, inImage, layersOf, untilNoLayers } from '../../../lib/oci.mjs';
import { apiFor, keyFor } from '../../../lib/tenants.mjs';

async function importBusybox(box, name, version, ...flags) {
  const tree = `${box.dir}/tree-${version}`;
  addBusybox(tree);
  box.writeFile(`tree-${version}/version`, version);
  await box.succeed(['image', 'import', name, tree, ...flags]);
}

async function withBase(t) {
  const box = Installation.for(t, { image: false });
  await importBusybox(box, 'base', 'one');
  return box;
}

test('a script runs as root on a base, and what it leaves is the new image', async (t) => {
  const box = await withBase(t);
  box.writePolicy('prepared', { user: 'root', env: { ONLY: 'now' }, startup: { command: 'echo >/started' } });
  const script = '#!/bin/sh\nid -u\ncat\necho "$MODE $ONLY" >/made\nrm /version\nmv /root /renamed\nsleep 999 &\n';
  const flags = ['--from=base', '--policy=prepared', '-e', 'MODE=a b', '-w', '/app'];
  assert.equal(await box.succeed(['image', 'build', 'first', ...flags], { input: script }), '0\n');

  const check = 'id -un; pwd; echo "$MODE,$ONLY"; cat /made; cd /; echo r* s* v*; echo >/app/a >/workspace/a';
  assert.equal(await inImage(box, 'first', check), 'user\n/app\na b,\na b now\nrenamed root sys v*\n');
  assert.equal(await inImage(box, 'base', 'cat /version'), 'one');

  const file = box.writeFile('a "script".sh', 'echo "$PWD $MODE" >>/made');
  await box.succeed(['image', 'build', 'second', '--from=first', file]);
  await box.succeed(['image', 'build', 'second', '--from=second', '-c', 'echo last >>/made']);
  assert.notEqual((await imageNamed(box, 'second')).digest, (await imageNamed(box, 'first')).digest);

  const sandbox = box.spawn(['run', '-i', '--image=second', '--', 'sh', '-c', 'echo ready; read line; cat /made']);
  await sandbox.output(/ready/);
  await box.succeed(['image', 'rm', 'base', 'first']);
  await assertRefused(box, ['rm', 'second'], /"second" is in use by 1 sandbox/);
  sandbox.endInput('\n');
  assert.equal((await sandbox.wait()).stdout, 'ready\na b now\n/app a b\nlast\n');
  await box.succeed(['image', 'rm', 'second']);
  await untilNoLayers(box);
});

test('a script with a byte order mark and other line ends builds what the clean one does', async (t) => {
  const box = await withBase(t);
  const script = '#!/bin/sh\nmkdir -p \\\n  /opt/x\ncat >/opt/x/note <<END\nline\nEND\n';
  for (const lineEnd of ['\r\n', '\r']) {
    const file = box.writeFile('saved.sh', `\ufeff${script.replaceAll('\n', lineEnd)}`);
    await box.succeed(['image', 'build', 'made', '--from=base', file]);
    assert.equal(await inImage(box, 'made', 'echo /opt/*; cat /opt/x/note'), '/opt/x\nline\n');
  }
  const input = Buffer.from(`\ufeff${script}`, 'utf16le');
  await assertRefused(box, ['build', 'made', '--from=base'], /UTF-16.*save it as UTF-8/, { input });
});

test('a build that fails, times out or is killed leaves nothing', async (t) => {
  const box = await withBase(t);
  const build = ['build', 'base', '--from=base'];
  const before = [await box.json('image', 'ls'), layersOf(box)];

  await assertRefused(box, [...build, '-c', 'rm /version; (exit 7); echo on'], /script ended with status 7/);
  await assertRefused(box, build, /the script is empty/);
  await assertRefused(box, build, /more than 120KiB/, { input: '#'.repeat(200_000) });
  await assertRefused(box, [...build, `${box.dir}/absent`], /cannot read .*absent: No such file/);
  await assertRefused(box, ['build', 'x', '--from=absent', '-c', ':'], /no image "absent"/);
  const late = await box.sandboxd(['image', ...build, '--timeout=1s', '-c', 'sleep 999']);
  assert.match(late.stderr, /timed out after 1s.*\n.*status 124/);

  const killed = box.spawn(['image', ...build, '-c', 'rm /version; echo ready; sleep 999']);
  await killed.output(/ready/);
  await killed.kill();
  await box.assertNothingLeft();
  assert.deepEqual([await box.json('image', 'ls'), layersOf(box)], before);
});

test("a tenant's image hides the shared one from it, and no other tenant sees it", async (t) => {
  const settings = { listen: '127.0.0.1:0', tenants: { acme: {}, other: {} } };
  const { installation: box, api, port } = await startApi(t, { settings });
  const [acme, other] = [await apiFor(api, 'acme'), await apiFor(api, 'other')];
  const owners = (images) => images.map(({ name, tenant }) => `${tenant ?? ''}@${name}`);
  const listed = async (caller) => owners((await caller.call('GET', '/v1/images')).images);
  await importBusybox(box, 'base', 'shared');
  await box.succeed(['image', 'share', 'base']);
  await importBusybox(box, 'base', 'own', '--tenant=acme');
  await box.succeed(['image', 'build', 'private', '--tenant=acme', '--from=base', '-c', 'echo + >>/version']);

  assert.deepEqual(await listed(acme), ['acme@base', '@debian', 'acme@private']);
  assert.deepEqual(await listed(other), ['@base', '@debian']);
  assert.deepEqual(await box.json('image', 'ls', '--tenant=acme'), (await acme.call('GET', '/v1/images')).images);
  assert.deepEqual(owners(await box.json('image', 'ls', '--all-tenants')), ['acme@base', '@base', '@debian', 'acme@private']);
  assert.equal(await inImage(box, 'base', 'cat /version', '--tenant=other'), 'shared');

  const env = { SANDBOXD_URL: `http://127.0.0.1:${port}`, SANDBOXD_KEY: await keyFor(api, 'acme') };
  assert.match(await box.succeed(['image', 'ls'], { env }), /^private +\w{20} +sha256:\w{12} .* acme$/m);
  await assertRefused(box, ['unshare', 'base'], /this host's images, not those at SANDBOXD_URL/, { env });

  const sandbox = await acme.create({ image: 'private' });
  assert.equal(await shOk(acme, sandbox, 'cat /version'), 'own+\n');
  const refusal = async (image) => (await other.ask('POST', '/v1/sandboxes', { json: { image } })).text;
  assert.match(await refusal('private'), /no image/);
  assert.equal(await refusal('private'), (await refusal('absent')).replaceAll('absent', 'private'));
  assert.equal((await other.ask('POST', '/v1/sandboxes', { json: { image: 'acme@private' } })).status, 400);
  await assertRefused(box, ['build', 'x', '--tenant=other', '--from=private', '-c', ':'], /no image "private"/);
  await assertRefused(box, ['rm', 'base', '--tenant=other'], /"other" has no image "base" of its own/);
  await assertRefused(box, ['rm', 'private'], /no image "private".*--tenant/);

  await acme.call('POST', `${sandbox.route}/stop`);
  await assertRefused(box, ['rm', 'private', '--tenant=acme'], /in use by 1 sandbox.*ls --tenant acme --image private/);
  await acme.call('POST', `${sandbox.route}/snapshots`, { name: 'kept' });
  await acme.call('DELETE', sandbox.route);
  await assertRefused(box, ['rm', 'private', '--tenant=acme'], /in use by snapshots; .*`sandboxd snapshot rm`/);
  await acme.call('DELETE', '/v1/snapshots/kept');
  await box.succeed(['image', 'rm', 'private', 'base', '--tenant=acme']);
  assert.deepEqual(await listed(acme), ['@base', '@debian']);
});

test('a package installed on the default image from a mount is there for its user', async (t) => {
  const box = Installation.for(t);
  const control = 'Package: hello\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n';
  box.writeFile('package/DEBIAN/control', control);
  box.writeFile('package/usr/bin/hello', '#!/bin/sh\necho hello\n', { mode: 0o755 });
  box.writePolicy('builder', { mounts: [{ source: `${box.dir}/package`, target: '/mnt' }] });
  const script = 'dpkg-deb -b /mnt /tmp/hello.deb; apt-get install -y /tmp/hello.deb';
  await box.succeed(['image', 'build', 'tools', '--policy=builder', '-c', script]);
  assert.equal(await inImage(box, 'tools', 'hello; sudo -n id -u; ls /mnt'), 'hello\n0\n');
});

test("a listed tenant has root's image only if it is shared, or one of its policies names it", async (t) => {
  const box = Installation.for(t);
  await importBusybox(box, 'base', 'one');
  const build = () => box.succeed(['image', 'build', 'tools', '--from=base', '-e', 'NPM_TOKEN=hush', '-c', ':']);
  await build();
  box.writeSettings({ tenants: { acme: {}, chosen: { policies: ['default', 'tools'] } } });
  box.writePolicy('tools', { image: 'tools', warm: 0 });
  const [daemon, api] = [await box.serve(), Api.local(box)];
  const keys = Object.fromEntries(await Promise.all(['acme', 'chosen', 'default'].map(async (name) => [name, await apiFor(api, name)])));
  const { acme } = keys;
  const names = async (caller) => (await caller.call('GET', '/v1/images')).images.map(({ name }) => name);
  const source = await api.create({ image: 'tools' });
  await api.call('POST', `${source.route}/snapshots`, { name: 'saved' });
  const archive = (await api.ask('GET', '/v1/snapshots/saved/archive')).bytes;
  const own = await acme.create();
  const uses = (image) => [
    ['POST', '/v1/sandboxes', { json: { image } }],
    ['POST', `${own.route}/migrate`, { json: { image } }],
    ['PUT', '/v1/snapshots/saved/archive', { body: archive, query: { image } }],
  ];
  async function assertHidden() {
    assert.deepEqual(await names(acme), ['debian']);
    assert.doesNotMatch(await box.succeed(['image', 'ls', '--tenant=acme']), /tools/);
    for (const [index, use] of uses('tools').entries()) {
      const [hidden, absent] = [await acme.ask(...use), await acme.ask(...uses('absent')[index])];
      assert.deepEqual([hidden.status, hidden.text], [404, absent.text.replaceAll('absent', 'tools')]);
    }
  }

  await assertHidden();
  assert.deepEqual([await names(keys.chosen), await names(keys.default)], [['debian', 'tools'], ['base', 'debian', 'tools']]);
  for (const caller of [keys.chosen, keys.default]) await caller.create({ image: 'tools' });
  assert.match(await box.succeed(['image', 'ls']), /^tools .* no +-$/m);

  await api.call('POST', '/v1/images/tools/share');
  await build();
  assert.match(await box.succeed(['image', 'ls']), /^tools .* yes +-$/m);
  for (const use of uses('tools')) assert((await acme.ask(...use)).status < 300);
  await acme.call('DELETE', '/v1/snapshots/saved');
  await box.succeed(['image', 'unshare', 'tools']);
  await assertHidden();
  const [fork] = (await acme.call('POST', `${own.route}/fork`)).sandboxes;
  assert.equal(fork.image, 'tools');

  await daemon.stop();
  await importBusybox(box, 'brief', 'two');
  await box.succeed(['image', 'share', 'brief']);
  await box.succeed(['image', 'rm', 'brief']);
  await importBusybox(box, 'brief', 'three');
  assert.match(await box.succeed(['image', 'ls']), /^brief .* no +-$/m);
  await assertRefused(box, ['share', 'absent'], /root has no image "absent"/);
  await assertRefused(box, ['share', 'base', '--tenant=acme'], /leave out --tenant/);
});
