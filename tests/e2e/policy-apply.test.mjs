// Changing the limits and the budget of a sandbox that exists.
import assert from 'node:assert/strict';
import test from 'node:test';
import { sh, shOk, startApi } from '../lib/index.mjs';
import { apiFor } from '../lib/tenants.mjs';

const TAKE_100_MIB = ['python3', '-c', 'b"x" * (100 << 20)'];
const FORK_30 = 'for i in $(seq 30); do sleep 1 & done; wait';

test('policy apply', async (t) => {
  const settings = { tenants: { acme: { memory: '300MiB', policies: ['capped'] } } };
  const capped = { resources: { memory: '64MiB' }, budget: { lifetime: '1h' } };
  const { api, installation } = await startApi(t, { settings, policies: { capped } });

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
    await api.refuses(400, /keeps its size/, 'PATCH', `${sandbox.route}/policy`, { resources: { disk: '1GiB' } });
    await api.refuses(400, /resources\.pids/, 'PATCH', `${sandbox.route}/policy`, { resources: { pids: 1 } });
  });

  await t.test('spends a budget or renews it, and says what it cannot change', async () => {
    const sandbox = await api.create({ name: 'budgeted' });
    await shOk(api, sandbox, 'sleep 0.1');
    const file = installation.writeFile('spent.json', { extends: 'strict', budget: { lifetime: 0.05 } });
    const applied = await installation.sandboxd(['policy', 'apply', 'budgeted', file]);
    assert.equal(applied.status, 0);
    assert.match(applied.stderr, /keeps its own sudo, syscalls/);
    assert.match((await installation.sandboxd(['exec', 'budgeted', '--', 'true'])).stderr, /lifetime budget/);
    await installation.succeed(['policy', 'apply', 'budgeted', 'default']);
    await shOk(api, sandbox, 'sudo true');
  });

  await t.test("holds a key to its tenant's ceilings and its policy's budget", async () => {
    const acme = await apiFor(api, 'acme');
    const route = `${(await acme.create()).route}/policy`;
    await acme.refuses(429, /memory ceiling/, 'PATCH', route, { resources: { memory: '1GiB' } });
    await acme.refuses(403, /not loosen/, 'PATCH', route, { budget: { lifetime: null } });
    await acme.call('PATCH', route, { resources: { memory: '300MiB' }, budget: { lifetime: '30m' } });
  });
});
