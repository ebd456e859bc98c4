// A policy's services: readiness, restarts, stops, and how they are shown.
import assert from 'node:assert/strict';
import test from 'node:test';
import { onOneDaemon } from '../../../lib/commands.mjs';
import { sh, shOk, startApi, until } from '../../../lib/index.mjs';

// What it writes in /dev/shm is gone at the next start.
const SLOW = { command: 'sleep 0.5; echo up; id -un >/dev/shm/up; exec sleep 600', ready: 'test -s /dev/shm/up' };

const servicesOf = async (api, sandbox) => (await api.call('GET', `${sandbox.route}/services`)).services;
const eventsOf = async (api, sandbox, kind) =>
  (await api.call('GET', `${sandbox.route}/logs`)).events.filter(({ event }) => event === kind);
const untilService = (api, sandbox, check) =>
  until(async () => (await servicesOf(api, sandbox)).find(check), { what: `a service with ${check}` });

onOneDaemon('services', { policies: { served: { services: { db: SLOW } } } }, {
  async 'the first command after a create or a wake finds them ready'({ api, installation }) {
    const startup = { command: 'echo set >/workspace/mark' };
    const first = { command: 'cat mark >/dev/shm/seen; exec sleep 600', ready: 'test -s /dev/shm/seen' };
    const sandbox = await api.create({ startup, services: { db: { ...SLOW, user: 'root' }, first } });
    assert.deepEqual(sandbox.services[0], {
      name: 'db', command: 'service.db', state: 'running', health: 'healthy', restarts: 0, exit_code: null, message: null,
    });
    assert.equal(await shOk(api, sandbox, 'cat /dev/shm/up /dev/shm/seen'), 'root\nset\n');
    assert.match(await installation.succeed(['services', sandbox.id]), /^db +running +healthy .*service\.db/m);
    await api.call('POST', `${sandbox.route}/stop`);
    assert.deepEqual((await servicesOf(api, sandbox)).map(({ state }) => state), ['stopped', 'stopped']);
    assert.equal(await shOk(api, sandbox, 'cat /dev/shm/up'), 'root\n');

    const [fork] = (await api.call('POST', `${sandbox.route}/fork`, {})).sandboxes;
    assert.equal(await shOk(api, fork, 'cat /dev/shm/up'), 'root\n');
  },

  async "`run` has its policy's"({ installation }) {
    assert.equal(await installation.succeed(['run', '--policy', 'served', '--', 'cat', '/dev/shm/up']), 'user\n');
  },

  async 'one that fails is started again after growing pauses, and keeps its output'({ api }) {
    const command = 'date +%s%3N >>starts; echo "try $(wc -l <starts)"; [ $(wc -l <starts) = 4 ] && exec sleep 600; exit 3';
    const sandbox = await api.create({ services: { flaky: { command } } });
    const service = await untilService(api, sandbox, ({ state, restarts }) => state === 'running' && restarts === 3);
    assert.equal(service.exit_code, 3);
    const output = () => api.call('GET', `${sandbox.route}/commands/service.flaky/output`, undefined, { query: { follow: false } });
    await until(async () => (await output()).stdout === 'try 1\ntry 2\ntry 3\ntry 4\n', { what: 'all of its output' });
    const starts = (await shOk(api, sandbox, 'cat starts')).trim().split('\n').map(Number);
    for (const [i, least] of [100, 200, 400].entries()) assert(starts[i + 1] - starts[i] >= least, `${starts}`);
    assert.match((await eventsOf(api, sandbox, 'service.failed'))[0].output, /try 1/);
  },

  async '`restart` says which endings are final, and a kill always is'({ api, installation }) {
    const sandbox = await api.create({
      services: {
        once: { command: 'echo broken >&2; exit 2', restart: 'no' },
        done: { command: 'true' },
        again: { command: 'sleep 0.1', restart: 'always' },
        killed: { command: 'sleep 600', restart: 'always' },
      },
    });
    await api.call('POST', `${sandbox.route}/commands/service.killed/kill`);
    await untilService(api, sandbox, ({ name, restarts }) => name === 'again' && restarts >= 3);
    const [once, done, , killed] = await servicesOf(api, sandbox);
    assert.deepEqual([once, done, killed].map(({ state, restarts }) => [state, restarts]), [['failed', 0], ['exited', 0], ['stopped', 0]]);
    assert.match(await installation.succeed(['ls']), new RegExp(`${sandbox.id} .*running \\(once failed\\)`));
    assert.match(await installation.succeed(['logs', sandbox.id]), /service\.failed once error: exit status 2\n +\| broken/);
  },

  async 'one that puts its server in the background is waited for'({ api }) {
    const sandbox = await api.create({ services: { db: { ...SLOW, command: `(${SLOW.command}) >/dev/null 2>&1 &` } } });
    assert.equal(await shOk(api, sandbox, 'cat /dev/shm/up'), 'user\n');
  },

  async 'one that never becomes ready is an error that names it'({ api }) {
    const refused = async (db, pattern) => {
      const reply = await api.ask('POST', '/v1/sandboxes', { json: { services: { db } } });
      assert.equal(reply.status, 422, reply.text);
      assert.match(reply.json.error.message, pattern);
    };
    await refused({ command: 'echo stuck; sleep 600', ready: 'false', ready_timeout: '1s' }, /"db" did not become ready.*ready_timeout.*stuck/);
    await refused({ command: 'no-such-server', ready: 'false', ready_timeout: '1h' }, /"db" did not become ready: exit status 127/);
  },

  async 'after a wake at which one fails, the sandbox can be mended'({ api }) {
    const db = { command: '[ ! -e broken ] && exec sleep 600', ready: '[ ! -e broken ]', restart: 'no' };
    const sandbox = await api.create({ services: { db } });
    await shOk(api, sandbox, 'touch broken');
    await api.call('POST', `${sandbox.route}/stop`);
    await assert.rejects(sh(api, sandbox, 'true'), /did not become ready/);
    assert.equal(await shOk(api, sandbox, 'rm -v broken'), "removed 'broken'\n");
  },

  async 'a stop lets it save, and does not start it again'({ api }) {
    const command = "trap 'sleep 0.3; echo saved >>log; exit 1' TERM; echo began >>log; touch /dev/shm/up; sleep 600 & wait";
    const sandbox = await api.create({ services: { db: { command, ready: 'test -e /dev/shm/up', restart: 'always' } } });
    await api.call('POST', `${sandbox.route}/stop`);
    assert.equal(await shOk(api, sandbox, 'cat log'), 'began\nsaved\nbegan\n');
    assert.deepEqual(await eventsOf(api, sandbox, 'service.failed'), []);
  },

  async "another policy brings its own at the next start, and a request's stay"({ api }) {
    const sandbox = await api.create({ services: { own: { command: 'sleep 600' } } });
    const names = async () => (await servicesOf(api, sandbox)).map(({ name }) => name);
    assert.deepEqual((await api.call('PATCH', `${sandbox.route}/policy`, { policy: 'served' })).at_next_start, ['services']);
    assert.deepEqual(await names(), ['own']);
    await api.call('POST', `${sandbox.route}/stop`);
    assert.equal(await shOk(api, sandbox, 'cat /dev/shm/up'), 'user\n');
    assert.deepEqual(await names(), ['db', 'own']);
    assert.deepEqual((await api.create({ policy: 'served', services: { db: null } })).services, []);
  },

  async 'mistakes are refused with their place'({ api }) {
    const refused = (request, pattern) => api.refuses(400, pattern, 'POST', '/v1/sandboxes', request);
    await refused({ services: { db: { ready: 'true' } } }, /services\.db: "command" is missing/);
    await refused({ services: { db: { command: 'x', restart: 'often' } } }, /services\.db\.restart: .*"on-failure"/);
    await refused({ services: { entry: { command: 'x' } } }, /kept for the entry/);
    await refused({ services: Object.fromEntries(Array.from({ length: 33 }, (_, i) => [`s${i}`, { command: 'x' }])) }, /at most 32/);
    await refused({ resources: { memory: '256MiB', shm: '257MiB' } }, /more than the memory of 256MiB/);
    const { route } = await api.create({ resources: { memory: '256MiB', shm: '256MiB' } });
    assert.equal((await api.call('GET', route)).resolved_policy.resources.shm, '256MiB');
    await api.refuses(400, /more than the memory/, 'PATCH', `${route}/policy`, { resources: { memory: '128MiB' } });
  },
});

test('they go on under the next daemon, which starts none twice', async (t) => {
  const { api, daemon, installation } = await startApi(t);
  const db = { command: 'echo $$ >>pids; exec sleep 600', ready: 'test -s pids' };
  const sandbox = await api.create({ services: { db } });
  await daemon.stop();
  await installation.serve();
  await untilService(api, sandbox, ({ state }) => state === 'running');
  assert.equal(await shOk(api, sandbox, 'wc -l <pids; kill -9 $(cat pids)'), '1\n');
  await untilService(api, sandbox, ({ state, restarts }) => state === 'running' && restarts === 1);
  assert.equal((await eventsOf(api, sandbox, 'service.failed')).length, 1);
});
