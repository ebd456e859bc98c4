// Volumes in the store and in a fleet.
import { Fleet, SHORT_LEASE, stopAndStore } from '../lib/fleet/index.mjs';
import assert from 'node:assert/strict';
import test, { describe } from 'node:test';
import { shOk } from '../lib/commands.mjs';
import { MiB, NO_CACHE, isPackUpload } from '../lib/fleet/backup.mjs';
import { eventsOf } from '../lib/lifecycle.mjs';
import { withoutNotices } from '../lib/scenario.mjs';
import { seconds } from '../lib/serving.mjs';
import { until } from '../lib/wait.mjs';

const ROUTE = '/v1/volumes/data';
const on = (name) => ({ volumes: [{ name, target: '/data', writable: true }] });
const untilVolumeStored = (api) => until(async () => (await api.call('GET', ROUTE)).stored, { what: 'the volume to be stored' });

describe('a volume', { concurrency: 2 }, () => {
  test('has its users placed with it, and moves with them in a drain', async (t) => {
    const fleet = await Fleet.start(t, { store: { collect_every: seconds(1) } });
    await fleet.members[1].api.call('POST', '/v1/volumes', { name: 'data' });
    const users = await Promise.all(fleet.members.map(({ api }) => api.create(on('data'))));
    const home = fleet.hostOf(users[0]);
    const [other] = fleet.members.filter((member) => member !== home);
    assert.deepEqual(users.map(({ host }) => host), Array(3).fill(home.url));
    for (const user of users) await shOk(other.api, user, 'echo line >>/data/log; head -c 4000000 /dev/urandom >/data/big');
    const { host, stored, sandboxes } = await other.api.call('GET', ROUTE);
    assert.deepEqual([host, stored, sandboxes.length], [home.url, false, 3]);
    await other.api.refuses(409, /mounts the volume/, 'DELETE', ROUTE);

    await home.installation.succeed(['drain']);
    const sums = await Promise.all(users.map((user) => shOk(other.api, user, 'wc -l </data/log')));
    assert.deepEqual(sums, Array(3).fill('3\n'));
    assert.notEqual((await other.api.call('GET', ROUTE)).host, home.url);
    await until(() => home.daemon.logs.some(({ msg }) => msg === 'volume moved'));
    assert.equal((await other.installation.json('volume', 'ls')).length, 1);

    const isLarge = ([name, size]) => name.endsWith('.pack') && size > 3_900_000;
    for (const { route } of users) await other.api.call('DELETE', route);
    assert(Object.entries(await fleet.objects()).some(isLarge));
    await other.api.call('DELETE', ROUTE);
    await until(async () => !Object.entries(await fleet.objects()).some(isLarge), { what: 'its pack to be collected' });
  });

  test('goes on from its stored copy when its host is lost, and that host loses nothing', async (t) => {
    const fleet = await Fleet.start(t, { count: 2, ...SHORT_LEASE });
    await fleet.members[0].api.call('POST', '/v1/volumes', { name: 'data' });
    const writer = await fleet.members[0].api.create(on('data'));
    const lost = fleet.hostOf(writer);
    const [heir] = fleet.members.filter((member) => member !== lost);
    await shOk(lost.api, writer, 'echo stored >/data/file');
    await stopAndStore(lost.api, writer);
    await untilVolumeStored(lost.api);
    await shOk(lost.api, writer, 'echo later >>/data/file; sync');

    await lost.crash();
    await heir.sees(lost, 'down');
    const reader = await heir.api.create(on('data'));
    assert.equal(await shOk(heir.api, reader, 'cat /data/file'), 'stored\n');
    assert.match((await eventsOf(heir.api, reader, 'warning'))[0].detail, /is its copy from .* later changes are missing/);

    await lost.start();
    const { name, host } = await until(async () => (await heir.installation.json('volume', 'ls')).find((it) => it.name.startsWith('superseded-data-')));
    assert.equal(host, lost.url);
    assert.equal(await shOk(heir.api, await heir.api.create(on(name)), 'cat /data/file'), 'stored\nlater\n');
    await heir.api.refuses(409, /in use on/, 'POST', `${writer.route}/start`);
    await heir.api.call('DELETE', reader.route);
    assert.equal(await shOk(heir.api, writer, 'cat /data/file'), 'stored\n');
  });

  test('sends only what changed, and comes back on a host that is restored from the store', async (t) => {
    const fleet = await Fleet.start(t, { count: 1, isAlone: true, ...NO_CACHE });
    const [first] = fleet.members;
    await first.api.call('POST', '/v1/volumes', { name: 'data' });
    const sandbox = await first.api.create(on('data'));
    const change = async (script) => {
      fleet.tap.requests.length = 0;
      const output = await shOk(first.api, sandbox, `cd /data; ${script}; md5sum *`);
      await stopAndStore(first.api, sandbox);
      await untilVolumeStored(first.api);
      return [output, fleet.tap.requests.filter(isPackUpload).reduce((sum, { size }) => sum + size, 0)];
    };
    assert((await change(`head -c ${8 * MiB} /dev/urandom >big`))[1] > 8 * MiB);
    const [sums, bytes] = await change('echo more >small');
    assert(bytes < MiB, `${bytes}`);

    await first.crash();
    const heir = fleet.configure(fleet.add());
    await heir.start();
    await heir.installation.succeed(['store', 'fetch']);
    await heir.daemon.stop();
    heir.installation.writeSettings({});
    await heir.launch();
    assert.equal(await shOk(heir.api, sandbox, 'cd /data; md5sum *'), sums);
  });

  test("of an environment's policy has all its sessions on one host", async (t) => {
    const fleet = await Fleet.start(t, { count: 2, hasQueue: true, policies: { default: { warm: 0, ...on('data') } } });
    await fleet.members[0].api.call('POST', '/v1/volumes', { name: 'data' });
    await Promise.all(fleet.members.map((member) => until(async () => (await member.api.ask('GET', ROUTE)).status === 200)));
    for (let count = 1; count <= 4; count++)
      assert.equal(withoutNotices(await fleet.queue.createSession().bash('echo >>/data/log; wc -l </data/log')), `${count}`);
  });
});
