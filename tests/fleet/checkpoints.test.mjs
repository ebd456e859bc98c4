// Checkpoints and clones in the store.
import { Fleet, SHORT_LEASE, stopAndStore } from '../lib/fleet/index.mjs';
import assert from 'node:assert/strict';
import test, { describe } from 'node:test';
import { shOk } from '../lib/commands.mjs';
import { MiB, NO_CACHE, evict, fill, isPackUpload, startWith } from '../lib/fleet/backup.mjs';
import { seconds } from '../lib/serving.mjs';
import { diff, fork, restore, snapshotsOf, take } from '../lib/snapshots.mjs';
import { until } from '../lib/wait.mjs';

const untilSnapshotStored = (api, { id }) => until(async () => (await api.call('GET', `/v1/snapshots/${id}`)).stored, { what: 'a snapshot to be stored' });
const packBytes = async (fleet) => Object.entries(await fleet.objects()).reduce((sum, [name, size]) => sum + (name.endsWith('.pack') ? size : 0), 0);
const sent = (fleet) => fleet.tap.requests.splice(0).filter(isPackUpload).reduce((sum, { size }) => sum + size, 0);

describe('with a store', { concurrency: 2 }, () => {
  test('snapshots, forks and restores send only what changed, and outlast what they were based on', async (t) => {
    const started = await startWith(t, fill('big', 16), { store: { ...NO_CACHE.store, collect_every: seconds(1) } });
    const { fleet, api, sandbox } = started;
    const snapshots = [await take(api, sandbox)];
    await untilSnapshotStored(api, snapshots[0]);
    assert(sent(fleet) > 16 * MiB);

    // More than one manifest has room for packs.
    for (let round = 0; round < 20; round++) {
      await shOk(api, sandbox, `head -c 300000 /dev/urandom >small${round}`);
      snapshots.push(await take(api, sandbox));
      await untilSnapshotStored(api, snapshots.at(-1));
      assert(sent(fleet) < 8 * MiB, `in round ${round}`);
    }
    const sums = await shOk(api, sandbox, 'md5sum *');
    const [copy] = await fork(api, sandbox);
    await stopAndStore(api, copy);
    await shOk(api, sandbox, 'rm small*');
    await restore(api, sandbox, snapshots.at(-1).id);
    await stopAndStore(api, sandbox);
    assert(sent(fleet) < 8 * MiB);

    for (const { id } of [...snapshots.slice(0, -1), ...(await snapshotsOf(api, sandbox, 'backup'))]) await api.call('DELETE', `/v1/snapshots/${id}`);
    await until(async () => Object.keys(await fleet.objects()).filter((name) => name.endsWith('.manifest')).length <= 5);
    await evict({ ...started, sandbox: copy });
    for (const each of [copy, sandbox, await api.create({ snapshot: snapshots.at(-1).id })]) assert.equal(await shOk(api, each, 'md5sum *'), sums);
    for (const { id } of (await api.call('GET', '/v1/sandboxes')).sandboxes) await api.call('DELETE', `/v1/sandboxes/${id}`);
    await api.call('DELETE', `/v1/snapshots/${snapshots.at(-1).id}`);
    await until(async () => (await packBytes(fleet)) < 8 * MiB, { what: 'the packs to be collected' });
  });

  test('a running sandbox survives its host from its latest checkpoint', async (t) => {
    const fleet = await Fleet.start(t, { count: 2, ...SHORT_LEASE, store: { collect_every: seconds(1) } });
    const [a, b] = fleet.members;
    const [sandbox, plain] = [await a.api.create({ checkpoints: { every: 'call', keep: 3 } }), await a.api.create()];
    assert.equal(sandbox.host, a.url);
    await shOk(a.api, sandbox, fill('big', 4));
    for (let n = 0; n < 5; n++) await shOk(a.api, sandbox, `echo ${n} >>log`, { id: `c${n}` });
    const sums = await shOk(a.api, sandbox, 'md5sum *');
    const latest = (await snapshotsOf(a.api, sandbox)).at(-1);
    await until(() => a.logs.some(({ msg, reason }) => msg === 'checkpoint stored' && reason === latest.id));

    await a.crash();
    await b.sees(a, 'down');
    await b.api.refuses(503, /which is down/, 'POST', `${plain.route}/start`);
    assert.equal(await shOk(b.api, sandbox, 'md5sum *'), sums);
    assert.deepEqual(await diff(b.api, sandbox, { call: 'c4' }), ['C /workspace', 'C /workspace/log']);
    await b.api.call('POST', `${sandbox.route}/restore`, { before_call: 'c4' });
    assert.equal(await shOk(b.api, sandbox, 'cat log'), '0\n1\n2\n3\n');

    // The old host lets go of the sandbox, and not of its checkpoints.
    await a.start();
    await until(() => !a.hasDisk(sandbox.id));
    assert.equal((await snapshotsOf(a.api, sandbox, 'checkpoint')).filter(({ call }) => call).length, 4);
    await a.api.call('DELETE', sandbox.route);
    await until(async () => (await snapshotsOf(a.api, sandbox)).every(({ name }) => name?.startsWith('superseded-')));
  });
});
