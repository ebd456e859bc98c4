// Changing the policy of a sandbox that exists.
import assert from 'node:assert/strict';
import path from 'node:path';
import test from 'node:test';
import { startBackground } from '../../../lib/commands.mjs';
import { sh, shOk, startApi } from '../../../lib/index.mjs';
import { apiFor } from '../../../lib/tenants.mjs';

const TAKE_100_MIB = ['python3', '-c', 'b"x" * (100 << 20)'];
const FORK_30 = 'for i in $(seq 30); do sleep 1 & done; wait';

test('policy apply', async (t) => {
  const settings = { tenants: { acme: { memory: '300MiB', policies: ['capped'] } } };
  const capped = { resources: { memory: '64MiB' }, budget: { lifetime: '1h' } };
  const { api, installation, daemon } = await startApi(t, { settings, policies: { capped } });

  async function assertRunsOutOfMemory(sandbox) {
    const { ended, message } = await sh(api, sandbox, TAKE_100_MIB);
    assert.equal(ended, 'memory', message);
  }

  await t.test('raises and lowers the limits of a running sandbox, and saves them', async () => {
    const sandbox = await api.create({ resources: { memory: '64MiB', cpu: 0.5 } });
    const change = (resources) => api.call('PATCH', `${sandbox.route}/policy`, { resources });
    await shOk(api, sandbox, 'echo kept > /dev/shm/mark');
    await assertRunsOutOfMemory(sandbox);
    assert.equal((await change({ memory: '256MiB', cpu: 2 })).sandbox.limits.memory_bytes, 256 << 20);
    await shOk(api, sandbox, TAKE_100_MIB);
    assert.equal(await shOk(api, sandbox, `${FORK_30}; nproc; cat /dev/shm/mark`), '2\nkept\n');
    await change({ memory: '64MiB', pids: 16 });
    await assertRunsOutOfMemory(sandbox);
    assert.match((await sh(api, sandbox, ['sh', '-c', FORK_30])).stderr, /fork/i);
    await api.refuses(400, /can only grow/, 'PATCH', `${sandbox.route}/policy`, { resources: { disk: '1GiB' } });
    await api.refuses(400, /resources\.pids/, 'PATCH', `${sandbox.route}/policy`, { resources: { pids: 1 } });
  });

  await t.test('spends a budget or renews it, and says what waits for the next start', async () => {
    const sandbox = await api.create({ name: 'budgeted' });
    await shOk(api, sandbox, 'sleep 0.1');
    const file = installation.writeFile('spent.json', { extends: 'strict', budget: { lifetime: 0.05 } });
    const applied = await installation.sandboxd(['policy', 'apply', 'budgeted', file]);
    assert.equal(applied.status, 0);
    assert.match(applied.stderr, /next start: sudo, syscalls/);
    assert.match((await installation.sandboxd(['exec', 'budgeted', '--', 'true'])).stderr, /lifetime budget/);
    await installation.succeed(['policy', 'apply', 'budgeted', 'default']);
    await shOk(api, sandbox, 'sudo true');
  });

  await t.test('applies all of a policy, the rest at the next start, and keeps what was requested', async () => {
    const source = path.dirname(installation.writeFile('shared/file', 'of the host'));
    const open = installation.writeFile('open.json', { env: { OF: 'open' }, mounts: [{ source, target: '/shared' }] });
    await installation.succeed(['create', '--name', 'dev', '--policy', open, '-e', 'TOKEN=$x', '-u', 'root']);
    const look = 'echo $USER $OF $TOKEN; cat /shared/file; sudo -n true';
    const state = async () => {
      const { stdout, exit_code } = await sh(api, { id: 'dev' }, look);
      return [stdout, exit_code === 0];
    };
    assert.deepEqual(await state(), ['root open $x\nof the host', true]);

    const { at_next_start, unchanged } = await api.call('PATCH', '/v1/sandboxes/dev/policy', { policy: 'strict' });
    assert.deepEqual([at_next_start, unchanged], [['sudo', 'mounts', 'syscalls'], []]);
    assert.deepEqual(await state(), ['user $x\nof the host', true]);
    await installation.succeed(['stop', 'dev']);
    assert.deepEqual(await state(), ['user $x\n', false]);
  });

  await t.test("gives a stopped sandbox a mount that outlasts a reload, if root has permitted it", async () => {
    const sandbox = await api.create();
    await api.call('POST', `${sandbox.route}/stop`);
    const policy = { mounts: [{ source: path.dirname(installation.writeFile('later/file', 'later')), target: '/later' }] };
    await api.refuses(403, /nothing has changed.*no policy of this host/, 'PATCH', `${sandbox.route}/policy`, { policy });
    await installation.succeed(['policy', 'apply', sandbox.id, installation.writeFile('later.json', policy)]);
    daemon.process.kill('SIGHUP');
    await daemon.logged('settings reloaded');
    assert.equal(await shOk(api, sandbox, 'cat /later/file'), 'later');
  });

  await t.test('refuses a policy with another disk, unless the files are to stay', async () => {
    const sandbox = await api.create({ resources: { disk: '1GiB' } });
    const apply = (...words) => installation.sandboxd(['policy', 'apply', sandbox.id, ...words]);
    assert.equal((await apply('online')).status, 0);
    const refused = await apply('small');
    assert.deepEqual([refused.status, (await api.call('GET', sandbox.route)).policy], [1, 'online']);
    assert.match(refused.stderr, /another resources.disk.*--keep-files/);
    assert.match((await apply('small', '--keep-files')).stderr, /keeps its own resources.disk/);
    assert.equal((await api.call('GET', sandbox.route)).limits.memory_bytes, 512 << 20);
  });

  await t.test('refuses less memory than the processes hold, and kills none', async () => {
    const sandbox = await api.create();
    const hold = 'import time; x = b"x" * (100 << 20); open("full", "w"); time.sleep(600)';
    const route = await startBackground(api, sandbox, ['python3', '-c', hold]);
    await shOk(api, sandbox, 'until [ -e full ]; do sleep 0.05; done');
    await api.refuses(409, /uses more memory/, 'PATCH', `${sandbox.route}/policy`, { resources: { memory: '32MiB' } });
    assert.equal((await api.call('GET', route)).ended, null);
  });

  await t.test("holds a key to its tenant's ceilings and its policy's budget", async () => {
    const acme = await apiFor(api, 'acme');
    const route = `${(await acme.create()).route}/policy`;
    await acme.refuses(429, /memory ceiling/, 'PATCH', route, { resources: { memory: '1GiB' } });
    await acme.refuses(403, /not loosen/, 'PATCH', route, { budget: { lifetime: null } });
    await acme.call('PATCH', route, { resources: { memory: '300MiB' }, budget: { lifetime: '30m' } });
  });
});
