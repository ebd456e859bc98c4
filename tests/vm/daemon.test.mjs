// What the daemon asks of cgroup v2 and of an older kernel. It runs only in the guest.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { host, shOk, startApi, until } from '../lib/index.mjs';

test('a sandbox is measured, paused, forked, stopped and woken', async (t) => {
  const { api, installation } = await startApi(t);
  const sandbox = await api.create();
  await shOk(api, sandbox, 'echo kept > file; sudo mv /usr/share/doc /usr/share/moved');
  const stats = await api.call('GET', `${sandbox.route}/stats`);
  assert(stats.cpu_ms > 0 && stats.memory_bytes > 0 && stats.pids > 0, JSON.stringify(stats));

  assert.equal((await api.call('POST', '/v1/images/built/build', { script: 'touch /made' })).tenant, 'default');
  await api.call('POST', `${sandbox.route}/pause`);
  const events = `${host.cgroups([sandbox.id])[0]}/cgroup.events`;
  await until(() => fs.readFileSync(events, 'utf8').includes('frozen 1'));
  const fork = (await installation.succeed(['fork', sandbox.id])).trim();
  await api.call('POST', `${sandbox.route}/stop`);

  for (const id of [sandbox.id, fork]) {
    const script = 'cat file; ls /usr/share | grep -xE "doc|moved"';
    assert.equal(await shOk(api, { id }, script), 'kept\nmoved\n');
  }
});
