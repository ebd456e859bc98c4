// Moving a sandbox to another image.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { makeTree } from '../../../lib/image-tree.mjs';
import { sh, shOk, startApi, until } from '../../../lib/index.mjs';
import { AS_ROOT, CHANGES, fork, listed, routeOf, untilKept } from '../../../lib/snapshots.mjs';

const TOOLS = ['bash', 'find', 'md5sum', 'sort', 'head'].map((name) => `/usr/bin/${name}`);

async function startWithImage(t) {
  const started = await startApi(t);
  const tree = makeTree(started.installation, 'new', TOOLS);
  fs.mkdirSync(`${tree}/home/other`, { recursive: true });
  fs.writeFileSync(`${tree}/home/other/file`, "the image's");
  await started.installation.succeed(['image', 'import', 'new', tree]);
  return started;
}

test('a sandbox keeps /workspace and /home, its id and its limits', async (t) => {
  const { installation, daemon, api } = await startWithImage(t);
  const carried = ['/workspace', '/home/user'];
  const source = await api.create({ resources: { disk: '64MiB' } });
  await shOk(api, source, CHANGES, AS_ROOT);
  const [sandbox] = await fork(api, source);
  await api.call('DELETE', source.route);
  await api.call('DELETE', `/v1/snapshots/${sandbox.snapshot}`);
  await shOk(api, sandbox, 'echo own > own; rm -f ~/.bashrc');
  const before = await listed(api, sandbox, carried);

  const backup = await installation.succeed(['migrate', sandbox.id, '--image', 'new']);
  await installation.succeed(['snapshot', 'rm', backup.trim()]);
  const stateOf = async () => (await api.call('GET', routeOf(sandbox))).state;
  await until(async () => (await stateOf()) === 'running');
  await untilKept(installation, { records: 1, layers: 0 });
  assert.equal(await listed(api, sandbox, carried), before);
  const look = 'cat /version /home/other/file; [ ! -e /etc/renamed ]';
  assert.equal(await shOk(api, sandbox, look), "newthe image's");
  assert.match((await sh(api, sandbox, 'head -c 70M /dev/zero > big')).stderr, /No space/);
  await shOk(api, sandbox, ': > big');

  await api.call('POST', `${routeOf(sandbox)}/stop`);
  await daemon.kill();
  await installation.serve();
  const found = await api.call('GET', routeOf(sandbox));
  assert.deepEqual([found.image, found.resolved_policy.image], ['new', 'new']);
  const { stderr } = await installation.sandboxd(['image', 'rm', 'new']);
  const [, finder] = stderr.match(/in use by 1 sandbox; .*`sandboxd (ls .*?)`/) ?? assert.fail(stderr);
  assert.equal(await installation.succeed([...finder.split(' '), '-q']), `${sandbox.id}\n`);
  const { backup_snapshot } = await api.call('POST', `${routeOf(sandbox)}/migrate`, { image: 'debian' });
  await api.call('DELETE', `/v1/snapshots/${backup_snapshot}`);
  assert.equal(await stateOf(), 'stopped');
  const [child] = await fork(api, sandbox);
  assert.equal(await shOk(api, child, 'cat own; [ ! -e /version ]'), 'own\n');
  await installation.succeed(['image', 'rm', 'new']);
});

test('the working directory and the homes are carried, and the old files stay as a snapshot', async (t) => {
  const { installation, api } = await startWithImage(t);
  for (const version of ['v1', 'v2']) {
    const script = `echo ${version} | tee /app/code /app/config /root/.profile; chown -R user /app
      useradd -r -m -d /var/lib/db -s /bin/sh db`;
    await installation.succeed(['image', 'build', version, '-w', '/app', '-c', `mkdir -p /app; ${script}`]);
  }
  const sandbox = await api.create({ image: 'v1' });
  await shOk(api, sandbox, 'mkdir -p a/b; echo mine | tee a/b/notes config; ln a/b/notes link');
  await shOk(api, sandbox, 'echo mine | tee /root/key /var/lib/db/data /etc/elsewhere', AS_ROOT);

  const { backup_snapshot } = await api.call('POST', `${sandbox.route}/migrate`, { image: 'v2' });
  const look = 'cat /app/{code,config,a/b/notes} /root/{.profile,key} /var/lib/db/data; stat -c "%U %h" /app/link';
  assert.equal(await shOk(api, sandbox, look, AS_ROOT), 'v2\nmine\nmine\nv2\nmine\nmine\nuser 2\n');
  assert.notEqual((await sh(api, sandbox, 'cat /etc/elsewhere')).exit_code, 0);
  const old = await api.create({ snapshot: backup_snapshot });
  assert.equal(await shOk(api, old, 'cat /etc/elsewhere /app/code'), 'mine\nv1\n');

  // An image that has no such directory gets all of it.
  await api.call('POST', `${sandbox.route}/migrate`, { image: 'debian' });
  assert.equal(await shOk(api, sandbox, 'cat /app/{code,config}'), 'v2\nmine\n');
});

test('a working directory of / is carried without the old system', async (t) => {
  const { installation, api } = await startApi(t);
  await installation.succeed(['image', 'build', 'rooted', '-w', '/', '-c', 'true']);
  const sandbox = await api.create({ image: 'rooted' });
  await shOk(api, sandbox, 'mkdir data; echo mine | tee notes data/set usr/bin/tool var/lib/dpkg/status', AS_ROOT);
  await api.call('POST', `${sandbox.route}/migrate`, { image: 'debian' });
  assert.equal(await shOk(api, sandbox, 'cat /notes /data/set'), 'mine\nmine\n');
  await shOk(api, sandbox, '[ ! -e /usr/bin/tool ] && grep -q ^Package /var/lib/dpkg/status');
});

test('a migration that fails changes nothing', async (t) => {
  const { installation, api } = await startWithImage(t);
  const source = await api.create();
  await shOk(api, source, 'head -c 24M /dev/urandom > big');
  const [sandbox] = await fork(api, source, { resources: { disk: '16MiB' } });
  const route = `${routeOf(sandbox)}/migrate`;
  await shOk(api, sandbox, 'echo elsewhere > /tmp/file');
  const before = await listed(api, sandbox, ['/workspace', '/tmp']);

  await api.refuses(400, /"image"/, 'POST', route, {});
  await api.refuses(404, /no image "absent"/, 'POST', route, { image: 'absent' });
  await api.refuses(507, /keeps its files.*big.*No space/, 'POST', route, { image: 'new' });
  assert.equal(await listed(api, sandbox, ['/workspace', '/tmp']), before);
  assert.equal((await api.call('GET', routeOf(sandbox))).image, 'debian');
  await untilKept(installation, { records: 3, layers: 1 });
});

test('a command waits for a migration, and a deletion ends one', async (t) => {
  const { installation, api } = await startWithImage(t);
  const sandbox = await api.create();
  await shOk(api, sandbox, 'head -c 64M /dev/urandom > big');
  const migrate = (image) => api.ask('POST', `${sandbox.route}/migrate`, { json: { image } });
  const stops = async () =>
    (await api.call('GET', `${sandbox.route}/logs`)).events.filter(({ detail }) =>
      /another image/.test(detail),
    ).length;

  const first = migrate('new');
  await until(async () => (await stops()) === 1);
  assert.equal(await shOk(api, sandbox, 'cat /version'), 'new');
  await api.call('DELETE', `/v1/snapshots/${(await first).json.backup_snapshot}`);

  const racers = [migrate('debian'), migrate('debian')];
  assert.match((await Promise.race(racers)).json.error.message, /already being migrated/);
  await api.call('DELETE', sandbox.route);
  await Promise.all(racers);
  await untilKept(installation, { records: 0, layers: 0 });
});
