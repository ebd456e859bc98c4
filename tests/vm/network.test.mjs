// The gateway's rules on an older kernel, where nftables is in modules. It runs only in the guest,
// which has no network device.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import test from 'node:test';
import { sh, shOk, startApi } from '../lib/index.mjs';

test('a sandbox reaches what is allowed, and nothing else', async (t) => {
  const server = http.createServer((request, reply) => reply.end('ok'));
  await once(server.listen(80, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  const { api } = await startApi(t, { settings: { gateway: { hosts: { 'up.test': '127.0.0.1' } } } });
  const sandbox = await api.create({ network: { mode: 'allow-list', allow: ['up.test'] } });
  assert.equal(await shOk(api, sandbox, 'curl -sS up.test'), 'ok');
  assert.match((await sh(api, sandbox, 'curl -sS other.test')).stderr, /Could not resolve/);
  assert.match((await sh(api, sandbox, 'echo x > /dev/udp/192.0.2.1/7')).stderr, /not permitted/);
});
