// Checkpoints that are taken by themselves.
import assert from 'node:assert/strict';
import test from 'node:test';
import { onOneDaemon, startBackground } from '../../../lib/commands.mjs';
import { shOk, sleep, startApi, until } from '../../../lib/index.mjs';
import { eventsOf } from '../../../lib/lifecycle.mjs';
import { withoutNotices } from '../../../lib/scenario.mjs';
import { sandboxOf, startServing } from '../../../lib/serving.mjs';
import { diff, snapshotsOf, take, untilKept } from '../../../lib/snapshots.mjs';
import { apiFor } from '../../../lib/tenants.mjs';
import { MemoryStore } from '../../../stand-in/memory.mjs';

const EACH_CALL = { checkpoints: { every: 'call' } };
const callsOf = async (api, sandbox) => (await snapshotsOf(api, sandbox, 'checkpoint')).map(({ call }) => call);
const undo = (api, sandbox, call) => api.call('POST', `${sandbox.route}/restore`, { before_call: call });

onOneDaemon('checkpoints', { settings: { tenants: { acme: { disk: '150MiB' } } } }, {
  async 'are off by default'({ api }) {
    const sandbox = await api.create();
    await shOk(api, sandbox, 'touch file');
    assert.deepEqual(await snapshotsOf(api, sandbox), []);
  },

  async 'follow each command that changes a file, which can then be seen and undone'({ api, installation }) {
    const sandbox = await api.create(EACH_CALL);
    await shOk(api, sandbox, 'echo one >a', { id: 'first' });
    await shOk(api, sandbox, 'cat a; ls -R /etc; touch /dev/shm/x', { id: 'reading' });
    await shOk(api, sandbox, 'echo two >b; rm a', { id: 'second' });
    await api.call('POST', `${sandbox.route}/stop`);
    await shOk(api, sandbox, 'cat b', { id: 'waking' });
    await shOk(api, sandbox, 'echo three >>b', { id: 'third' });
    const checkpoints = await snapshotsOf(api, sandbox);
    assert.deepEqual(checkpoints.map(({ call }) => call), [null, 'first', 'second', null, 'third']);
    assert.deepEqual((await eventsOf(api, sandbox, 'checkpoint.created')).map(({ call, snapshot }) => [call ?? null, snapshot]), checkpoints.map(({ call, id }) => [call, id]));

    assert.equal(await installation.succeed(['diff', sandbox.id, '--call', 'second']), 'C /workspace\nD /workspace/a\nA /workspace/b\n');
    await api.refuses(404, /changed nothing/, 'GET', `${sandbox.route}/diff?call=reading`);
    await installation.succeed(['restore', sandbox.id, '--before', 'second']);
    assert.equal(await shOk(api, sandbox, 'cat *; touch c', { id: 'fourth' }), 'one\n');
    assert.deepEqual(await diff(api, sandbox, { call: 'fourth' }), ['C /workspace', 'A /workspace/c']);
    await undo(api, sandbox, 'first');
    assert.equal(await shOk(api, sandbox, 'ls'), '');
  },

  async 'keep calls apart that follow at once, and uploads from them'({ api }) {
    const sandbox = await api.create({ checkpoints: { every: 'call', keep: 100 } });
    for (let n = 0; n < 15; n++) await shOk(api, sandbox, `touch ${n}`, { id: `c${n}` });
    for (const name of ['x', 'y', 'z']) assert((await api.ask('PUT', `${sandbox.route}/files`, { query: { path: name }, body: name })).status < 300);
    await shOk(api, sandbox, 'touch last', { id: 'last' });
    for (let n = 0; n < 15; n++) assert.deepEqual(await diff(api, sandbox, { call: `c${n}` }), ['C /workspace', `A /workspace/${n}`]);
    assert.deepEqual((await callsOf(api, sandbox)).slice(-3), ['c14', null, 'last']);
    await undo(api, sandbox, 'last');
    assert.equal(await shOk(api, sandbox, 'cat x y z; test ! -e last'), 'xyz');
  },

  async 'are kept by number, beside any that were asked for'({ api }) {
    const sandbox = await api.create({ checkpoints: { every: 'call', keep: 3 } });
    await take(api, sandbox, 'mine');
    for (let n = 0; n < 6; n++) await shOk(api, sandbox, `touch ${n}`, { id: `c${n}` });
    assert.deepEqual((await snapshotsOf(api, sandbox)).map(({ name, call }) => name ?? call), ['mine', 'c2', 'c3', 'c4', 'c5']);
    await api.refuses(404, /has been removed/, 'POST', `${sandbox.route}/restore`, { before_call: 'c2' });
    assert.deepEqual(await diff(api, sandbox, { call: 'c3' }), ['C /workspace', 'A /workspace/3']);
    await api.call('DELETE', sandbox.route);
    await until(async () => (await snapshotsOf(api, sandbox)).length === 1);
  },

  async 'do not blame a call for what a stop cut short before it'({ api }) {
    const sandbox = await api.create(EACH_CALL);
    await startBackground(api, sandbox, 'echo precious >early; sleep 600');
    await until(async () => (await diff(api, sandbox)).includes('A /workspace/early'));
    await api.call('POST', `${sandbox.route}/stop`);
    await shOk(api, sandbox, 'touch late', { id: 'later' });
    assert.deepEqual(await diff(api, sandbox, { call: 'later' }), ['C /workspace', 'A /workspace/late']);
    await undo(api, sandbox, 'later');
    assert.equal(await shOk(api, sandbox, 'ls'), 'early\n');
    await api.refuses(404, /no sandbox "typo"/, 'GET', '/v1/snapshots?sandbox=typo');
  },

  async 'go by time, while something changes, and can be turned on and off'({ api }) {
    const sandbox = await api.create();
    const set = (every) => api.call('PATCH', `${sandbox.route}/policy`, { checkpoints: { every } });
    await set('1s');
    await startBackground(api, sandbox, 'until [ -e /dev/shm/end ]; do date >>log; sleep 0.2; done');
    await until(async () => (await callsOf(api, sandbox)).length >= 3);
    await shOk(api, sandbox, 'touch /dev/shm/end; sleep 0.5');
    await until(async () => (await diff(api, sandbox, { from: (await snapshotsOf(api, sandbox)).at(-1).id })).length === 0);
    const { length } = await callsOf(api, sandbox);
    await sleep(2500);
    await set(null);
    await shOk(api, sandbox, 'touch more; sleep 1.5');
    assert.equal((await callsOf(api, sandbox)).length, length);
    await api.refuses(400, /"call", a duration/, 'PATCH', `${sandbox.route}/policy`, { checkpoints: { every: 'command' } });
    await api.refuses(400, /1s/, 'PATCH', `${sandbox.route}/policy`, { checkpoints: { every: '10ms' } });
  },

  async 'that do not fit are told of, and hold no work up'({ api: root }) {
    const api = await apiFor(root, 'acme');
    const sandbox = await api.create({ ...EACH_CALL, resources: { disk: '128MiB' } });
    await shOk(api, sandbox, 'head -c 40M /dev/urandom >big', { id: 'large' });
    await shOk(api, sandbox, 'rm big; touch small', { id: 'small' });
    assert.deepEqual(await callsOf(api, sandbox), [null, 'small']);
    assert.match((await eventsOf(api, sandbox, 'checkpoint.failed'))[0].detail, /disk ceiling/);
    await api.refuses(404, /failed; `sandboxd logs`/, 'POST', `${sandbox.route}/restore`, { before_call: 'small' });
  },
});

test('checkpoints go on after a restart, and leave nothing once their sandbox has gone', async (t) => {
  const { installation, daemon, api } = await startApi(t);
  const sandbox = await api.create(EACH_CALL);
  await shOk(api, sandbox, 'touch a', { id: 'a' });
  await callsOf(api, sandbox);
  await daemon.kill();
  await installation.serve();
  await shOk(api, sandbox, 'touch b', { id: 'b' });
  assert.deepEqual(await callsOf(api, sandbox), [null, 'a', 'b']);
  assert.deepEqual(await diff(api, sandbox, { call: 'b' }), ['C /workspace', 'A /workspace/b']);
  await api.call('DELETE', sandbox.route);
  await untilKept(installation, { records: 0, layers: 0 });
});

test("an agent's call can be undone, which it is told, and which leaves its memory store alone", async (t) => {
  const { api: queue, installation } = await startServing(t, { policy: EACH_CALL });
  const store = new MemoryStore({ '/note': 'old', '/wrong': 'forget this' });
  const session = queue.createSession();
  session.resources = [store.resource({ mount_path: '/mnt/memory/notes' })];
  await session.call('write', { file_path: 'work', content: 'good' });
  await session.bash('printf bad >work; cd /mnt/memory/notes; printf new >note; printf more >other');
  await session.call('read', { file_path: '/workspace/work' });
  await until(() => store.contents['/other']);
  store.remove('/wrong');

  const { id } = await sandboxOf(installation, session);
  const events = (await installation.succeed(['logs', id, '--json'])).trim().split('\n').map((line) => JSON.parse(line));
  const { call } = events.find(({ event, tool }) => event === 'call.ended' && tool === 'bash');
  assert.match(await installation.succeed(['diff', id, '--call', call]), /^C \/workspace\/work$/m);
  await installation.succeed(['restore', id, '--before', call]);
  const result = await session.bash('cat /workspace/work');
  assert.match(result.text, /restored from a snapshot/);
  assert.equal(withoutNotices(result), 'good');
  assert.equal((await session.bash('cat /mnt/memory/notes/*')).text, 'newmore');
  assert.deepEqual(store.contents, { '/note': 'new', '/other': 'more' });
});
