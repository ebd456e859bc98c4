// What keeps tenants apart holds across hosts.
import { Fleet, SHORT_LEASE } from '../lib/fleet/index.mjs';
import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { shOk } from '../lib/commands.mjs';
import { tarOf } from '../lib/oci.mjs';
import { keyFor } from '../lib/tenants.mjs';
import { until } from '../lib/wait.mjs';

test('a listed tenant in a fleet', async (t) => {
  const fleet = await Fleet.start(t, { count: 2, settings: { max_sandboxes: 3, tenants: { acme: {}, other: {} } } });
  const [a, b] = fleet.members;
  const acme = b.withKey(await keyFor(a.api, 'acme'));

  await t.test("has another host's image only while that host shares it", async () => {
    const isListedFor = async (api) => (await api.call('GET', '/v1/images')).images.some(({ name }) => name === 'tools');
    await fleet.importImage(a, 'tools');
    await until(() => isListedFor(b.api));
    await acme.refuses(404, /no image "tools"/, 'POST', '/v1/sandboxes', { image: 'tools' });
    await b.api.refuses(404, /the host that imported it/, 'POST', '/v1/images/tools/share');
    await a.api.call('POST', '/v1/images/tools/share');
    await until(() => isListedFor(acme));
    await acme.call('DELETE', (await acme.create({ image: 'tools' })).route);
    await a.installation.succeed(['image', 'unshare', 'tools']);
    await until(async () => !(await isListedFor(acme)));
  });

  await t.test('loses a preview when another host removes its key', async () => {
    const { id, key } = await b.api.call('POST', '/v1/keys', { tenant: 'acme' });
    const sandbox = await acme.create();
    await shOk(acme, sandbox, 'echo served >page; httpd -p 8000');
    const { token } = await b.withKey(key).call('POST', `${sandbox.route}/previews`, { port: 8000 });
    const statuses = () => Promise.all([a, b].map(async (host) => (await host.visit(`/preview/${token}/page`)).status));
    assert.deepEqual(await statuses(), [200, 200]);
    await fleet.members.find((host) => host !== fleet.hostOf(sandbox)).api.call('DELETE', `/v1/keys/${id}`);
    await until(async () => `${await statuses()}` === '404,404');
    await acme.call('DELETE', sandbox.route);
  });

  await t.test("gets its share of all hosts' slots", async () => {
    for (let count = 0; count < 4; count++) await acme.create();
    await acme.refuses(429, /may run 4 sandboxes now/, 'POST', '/v1/sandboxes', {});
    await a.withKey(await keyFor(a.api, 'other')).create();
  });
});

test("a tenant's own image works on every host, whichever it asks, and outlasts its host", async (t) => {
  const fleet = await Fleet.start(t, { count: 2, ...SHORT_LEASE, settings: { max_sandboxes: 1, tenants: { acme: { max_sandboxes: 2 } } } });
  const [a, b] = fleet.members;
  const key = await keyFor(a.api, 'acme');
  const [onA, onB] = [a.withKey(key), b.withKey(key)];
  const build = (api, name, text) =>
    api.call('POST', `/v1/images/${name}/build`, undefined, { body: Buffer.concat([Buffer.from('{}\n'), tarOf({ name: 'Dockerfile', text: 'FROM debian\nCOPY mark /' }, { name: 'mark', text })]) });
  async function marks(api, count) {
    const sandboxes = [];
    while (sandboxes.length < count) sandboxes.push(await api.create({ image: 'app' }));
    const found = await Promise.all(sandboxes.map((sandbox) => shOk(api, sandbox, 'cat /mark')));
    for (const { route } of sandboxes) await api.call('DELETE', route);
    return [found, new Set(sandboxes.map(({ host }) => host)).size];
  }
  await (fleet.members.find(({ installation }) => fs.existsSync(`${installation.state}/images/debian.json`))).installation.succeed(['image', 'share', 'debian']);
  await until(async () => (await onB.ask('GET', '/v1/images/debian')).status === 200 && (await onA.ask('GET', '/v1/images/debian')).status === 200);

  assert.deepEqual(await build(onB, 'app', 'one'), await onA.call('GET', '/v1/images/app'));
  assert.deepEqual(await marks(onA, 2), [['one', 'one'], 2]);
  await until(async () => (await onA.call('GET', '/v1/tenants')).tenants[0].disk_bytes > 0);
  await build(onA, 'app', 'two');
  assert.deepEqual(await marks(onB, 2), [['two', 'two'], 2]);
  await build(onA, 'spare', 'two');
  assert((await onA.call('DELETE', '/v1/build-cache')).freed_bytes > 0);
  await onA.call('DELETE', '/v1/images/spare');
  await onB.refuses(404, /no image "spare"/, 'GET', '/v1/images/spare');

  await b.daemon.stop();
  await a.sees(b, 'down');
  await onA.refuses(503, /that image is on/, 'DELETE', '/v1/images/app');
  await build(onA, 'app', 'three');
  await b.start();
  await a.sees(b, 'up');
  assert.deepEqual(await marks(onB, 2), [['three', 'three'], 2]);
  await onB.call('DELETE', '/v1/images/app');
  assert.deepEqual(await marks(onA, 2), [['two', 'two'], 2]);

  await b.daemon.stop();
  await a.sees(b, 'down');
  await a.installation.succeed(['hosts', 'rm', b.url]);
  assert.deepEqual(await marks(onA, 1), [['two'], 1]);
  await onA.call('DELETE', '/v1/images/app');
  await onA.refuses(404, /no image "app"/, 'GET', '/v1/images/app');
});
