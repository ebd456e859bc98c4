// What a tenant may hold, through keys and through its sessions.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { Api, startApi } from '../../../lib/api.mjs';
import { sh, shOk } from '../../../lib/commands.mjs';
import { Configured } from '../../../lib/configured.mjs';
import { poolRoot } from '../../../lib/disks.mjs';
import { apiFor } from '../../../lib/tenants.mjs';
import { sleep, until } from '../../../lib/wait.mjs';

const MiB = 1 << 20;
const SPIN = 'while :; do :; done';
const refusesToCreate = (api, message, request = {}) => api.refuses(429, message, 'POST', '/v1/sandboxes', request);
const holdings = async (api) => (await api.call('GET', '/v1/tenants')).tenants[0];

test('max_sandboxes holds under a race, counts live ones, and binds neither root nor others', async (t) => {
  const settings = { max_sandboxes: 4, tenants: { acme: { max_sandboxes: 2 }, zenith: {} } };
  const { api } = await startApi(t, { settings });
  const [acme, zenith] = [await apiFor(api, 'acme'), await apiFor(api, 'zenith')];

  const replies = await Promise.all(Array.from({ length: 8 }, () => acme.ask('POST', '/v1/sandboxes')));
  assert.deepEqual(replies.map((reply) => reply.status).sort(), [201, 201, 429, 429, 429, 429, 429, 429]);
  const refusal = replies.find((reply) => reply.status === 429);
  assert.equal(refusal.headers['retry-after'], '1');
  assert.match(refusal.json.error.message, /"acme" already runs its max_sandboxes of 2/);
  await until(async () => (await holdings(acme)).sandboxes === 2);
  assert.equal((await acme.call('GET', '/v1/usage')).sandboxes.length, 2);

  const route = `/v1/sandboxes/${replies.find((reply) => reply.status === 201).json.id}`;
  await acme.call('POST', `${route}/pause`);
  await refusesToCreate(acme, /max_sandboxes/);
  await acme.call('POST', `${route}/start`);
  await acme.call('POST', `${route}/stop`);
  await acme.create();
  await acme.refuses(429, /max_sandboxes/, 'POST', `${route}/start`);
  await acme.refuses(429, /max_sandboxes/, 'POST', `${route}/commands`, { command: 'true' });

  await api.with({ tenant: 'acme' }).create();
  assert.equal((await holdings(acme)).live_sandboxes, 3);
  await zenith.create();
  const full = await zenith.refuses(503, /host already runs its max_sandboxes of 4/, 'POST', '/v1/sandboxes');
  assert.equal(full.code, 'host_full');
});

test('a listed tenant with no ceilings', async (t) => {
  const policies = { patient: { extends: 'small', idle: { stop_after: '1h' } } };
  const tenants = { acme: { policies: ['small'] }, mixed: { policies: ['small', 'default', 'patient'] }, roomy: { policies: ['small'], memory: '4GiB' } };
  const { api } = await startApi(t, { settings: { max_sandboxes: 6, tenants }, policies });
  const [acme, mixed, roomy, own] = await Promise.all([...Object.keys(tenants), 'default'].map((name) => apiFor(api, name)));
  const sandbox = await acme.create();
  const routes = [['POST', '/v1/sandboxes'], ['POST', `${sandbox.route}/fork`], ['PATCH', `${sandbox.route}/policy`]];
  const accepts = async (caller, request) => caller.call('DELETE', (await caller.create(request)).route);

  await t.test('gets no larger a sandbox than its policies have', async () => {
    for (const [resources, most] of [[{ cpu: 1024 }, /cpu may be 0\.5/], [{ memory: '16TiB' }, /memory may be 512MiB/], [{ pids: 257 }, /pids may be 256/]])
      for (const route of routes) await acme.refuses(403, most, ...route, { resources });
    await acme.refuses(403, /disk may be 2GiB/, 'POST', '/v1/sandboxes', { resources: { disk: '3GiB' } });
    await accepts(mixed, { policy: 'small', resources: { cpu: 1, memory: '1GiB', disk: '10GiB' } });
    await accepts(roomy, { resources: { memory: '3GiB', pids: 2000 } });
    await roomy.refuses(403, /16384 pids/, 'POST', '/v1/sandboxes', { resources: { pids: 20_000 } });
    await roomy.refuses(403, /cpu may be 0\.5/, 'POST', '/v1/sandboxes', { resources: { cpu: 1 } });
    for (const caller of [own, api.with({ tenant: 'acme' })]) await accepts(caller, { resources: { cpu: 64, memory: '1TiB' } });
  });

  await t.test('keeps an idle one no longer than they do', async () => {
    for (const idle of [{ stop_after: null }, { stop_after: '1h' }, { sleep_after: null }, { delete_unnamed_after: '90d' }])
      for (const route of routes) await acme.refuses(403, /idle\.\w+ may be \w+ at most/, ...route, { idle });
    await accepts(acme, { idle: { stop_after: '1m', pause_after: null } });
    await accepts(mixed, { policy: 'small', idle: { stop_after: '1h' } });
    await accepts(own, { idle: { stop_after: null } });
  });

  await t.test('leaves the last slots to the others', async () => {
    const kept = /the last slots are kept for the other tenants/;
    await acme.refuses(429, kept, 'POST', `${sandbox.route}/fork`, { count: 4 });
    const replies = await Promise.all(Array.from({ length: 6 }, () => acme.ask('POST', '/v1/sandboxes')));
    assert.deepEqual(replies.map(({ status }) => status).sort(), [201, 201, 201, 429, 429, 429]);
    await acme.call('POST', `${sandbox.route}/stop`);
    await acme.create();
    await acme.refuses(429, kept, 'POST', `${sandbox.route}/start`);
    await mixed.create();
    await mixed.refuses(429, kept, 'POST', '/v1/sandboxes');
    await roomy.create();
  });
});

test("a listed tenant's sessions wait in the queue rather than take the last slot", async (t) => {
  const box = await Configured.for(t);
  await box.start({ max_sandboxes: 2, environments: [box.entry(undefined, { tenant: 'acme' })], tenants: { acme: {} } });
  const first = box.api.createSession();
  await first.bash('true');
  const answered = box.api.createSession().bash('echo second');
  const own = await apiFor(Api.local(box.installation), 'default');
  assert.equal(await Promise.race([answered, sleep(500)]), undefined);
  await own.create();
  first.endTurn();
  assert.equal((await answered).text, 'second');
});

test('cpu, memory and disk are ceilings on the sum of what live sandboxes may use', async (t) => {
  const tenants = { acme: { cpu: 1.5, memory: '256MiB', disk: '192MiB' } };
  const { installation, api } = await startApi(t, { settings: { tenants } });
  const acme = await apiFor(api, 'acme');
  const sized = (cpu, memory, disk) => ({ resources: { cpu, memory: memory * MiB, disk: disk * MiB } });

  const first = await acme.create(sized(1, 128, 128));
  await refusesToCreate(acme, /to 1\.6, past its cpu ceiling of 1\.5/, sized(0.6, 128, 64));
  await refusesToCreate(acme, /to 257MiB, past its memory ceiling of 256MiB/, sized(0.5, 129, 64));
  await refusesToCreate(acme, /to 193MiB, past its disk ceiling of 192MiB/, sized(0.5, 128, 65));
  const second = await acme.create(sized(0.5, 128, 64));
  assert.match(await installation.succeed(['tenant', 'ls']), /^acme +1 +0 +2 +2 +1\.5 \/ 1\.5 +256MiB \/ 256MiB +192MiB \/ 192MiB /m);

  // A stopped one counts with what it has written.
  await shOk(acme, first, 'head -c 70M /dev/urandom > big');
  await acme.call('POST', `${first.route}/stop`);
  await acme.call('DELETE', second.route);
  await refusesToCreate(acme, /disk ceiling/, sized(1, 128, 128));
  await acme.create(sized(1, 128, 64));
});

test("snapshots count against the disk, and so do layers that only a fork still has", async (t) => {
  const { api } = await startApi(t, { settings: { tenants: { acme: { disk: '120MiB' } } } });
  const acme = await apiFor(api, 'acme');
  const source = await acme.create({ resources: { disk: '64MiB' } });
  await shOk(acme, source, 'head -c 30M /dev/urandom > big; sync big');
  const take = (name) => acme.ask('POST', `${source.route}/snapshots`, { json: { name } });
  const replies = await Promise.all([take('a'), take('b')]);
  assert.deepEqual(replies.map((reply) => reply.status).sort(), [201, 429]);
  assert.match(replies.find((reply) => reply.status === 429).json.error.message, /disk ceiling of 120MiB/);

  const snapshot = replies.find((reply) => reply.status === 201).json.name;
  await acme.call('DELETE', source.route);
  // A smaller disk is no clone, and lies on the snapshot's layer.
  const fork = await acme.create({ snapshot, resources: { disk: '60MiB' } });
  await acme.call('DELETE', `/v1/snapshots/${snapshot}`);
  assert((await holdings(acme)).disk_bytes >= 90 * MiB);
  await refusesToCreate(acme, /disk ceiling/, { resources: { disk: '32MiB' } });

  const { until: since } = await acme.call('GET', '/v1/usage');
  await sleep(20);
  const held = await acme.call('GET', '/v1/usage', undefined, { query: { since } });
  const mebibytes = held.tenants[0].snapshot_mib_ms / (Date.parse(held.until) - Date.parse(since));
  assert(Number.isInteger(mebibytes) && mebibytes >= 30 && mebibytes < 40, `${mebibytes} MiB`);

  await acme.call('DELETE', fork.route);
  await until(async () => (await holdings(acme)).disk_bytes === 0);
  const { until: freed } = await acme.call('GET', '/v1/usage');
  assert.deepEqual((await acme.call('GET', '/v1/usage', undefined, { query: { since: freed } })).tenants, []);
});

test('asking for disks of ever new sizes leaves only so many templates behind', async (t) => {
  const { installation, api } = await startApi(t);
  const counts = [];
  for (let size = 16; size < 52; size++) {
    await api.call('DELETE', (await api.create({ resources: { disk: size * MiB } })).route);
    counts.push(fs.readdirSync(`${poolRoot(installation.state) ?? installation.state}/templates`).filter((name) => name.endsWith('.ext4')).length);
  }
  // Outside a pool, the compiled system call filter takes one of the 32 places.
  assert.equal(Math.max(...counts), poolRoot(installation.state) ? 32 : 31);
});

test('once cpu_time_per_month is spent, sandboxes stop and none starts, even after kill -9', async (t) => {
  const tenants = { acme: { cpu_time_per_month: '1s' }, zenith: {} };
  const { installation, daemon, api } = await startApi(t, { settings: { tenants } });
  const [acme, zenith] = [await apiFor(api, 'acme'), await apiFor(api, 'zenith')];
  const spent = /spent its cpu_time_per_month of 1s/;
  const [busy, idle, neighbour] = [await acme.create(), await acme.create(), await zenith.create()];

  assert.match(JSON.stringify(await sh(acme, busy, SPIN)), spent);
  await until(async () => (await acme.call('GET', idle.route)).state === 'stopped');
  assert.match((await acme.call('GET', idle.route)).reason, spent);
  assert.equal((await api.call('GET', neighbour.route, undefined, { headers: { 'sandboxd-tenant': 'zenith' } })).state, 'running');
  await acme.call('DELETE', busy.route);
  const used = (await holdings(acme)).month_cpu_ms;
  assert(used >= 1000);
  assert.equal((await acme.call('GET', '/v1/usage')).tenants[0].cpu_ms, used);

  await daemon.kill();
  await installation.serve();
  assert.equal((await holdings(acme)).month_cpu_ms, used);
  await refusesToCreate(acme, spent);
  await acme.refuses(429, spent, 'POST', `${idle.route}/start`);
  await api.with({ tenant: 'acme' }).create();
});

test("a session belongs to its environment's tenant, and is routed among that tenant's policies", async (t) => {
  const box = await Configured.for(t);
  const other = box.api.createEnvironment();
  await box.start({
    environments: [box.entry(undefined, { tenant: 'acme' }), box.entry(other)],
    routes: [{ metadata: { tier: 'pro' }, policy: 'large' }, { metadata: { tier: 'pro' }, policy: 'small' }],
    tenants: { acme: { policies: ['default', 'small'] } },
  });
  const api = Api.local(box.installation);
  const [acme, rest] = [await apiFor(api, 'acme'), await apiFor(api, 'default')];
  const metadata = { tier: 'pro' };
  const [own, foreign] = [box.api.createSession({ metadata }), box.api.createSession({ metadata, environment: other })];
  await Promise.all([own.bash('true'), foreign.bash('true')]);

  assert.equal((await acme.call('GET', `/v1/sandboxes/${own.id}`)).policy, 'small');
  assert.equal((await rest.call('GET', `/v1/sandboxes/${foreign.id}`)).policy, 'large');
  assert.equal((await acme.ask('GET', `/v1/sandboxes/${foreign.id}`)).status, 404);
  assert.deepEqual((await acme.call('GET', '/v1/usage')).sandboxes.map((it) => it.name), [own.id]);
});

test("at its tenant's ceiling a session waits in the queue, and an idle one gives way", async (t) => {
  const box = await Configured.for(t);
  const other = box.api.createEnvironment();
  await box.start({
    environments: [box.entry(undefined, { tenant: 'acme' }), box.entry(other)],
    tenants: { acme: { max_sandboxes: 1 } },
  });
  const acme = await apiFor(Api.local(box.installation), 'acme');
  const first = box.api.createSession();
  await first.bash('echo kept > file');
  await refusesToCreate(acme, /max_sandboxes of 1/);

  let answer;
  const second = box.api.createSession();
  const answered = second.bash('echo second').then((result) => (answer = result));
  assert.equal((await box.api.createSession({ environment: other }).bash('echo free')).text, 'free');
  await sleep(500);
  assert.equal(answer, undefined);

  first.endTurn();
  assert.equal((await answered).text, 'second');
  await until(async () => (await acme.call('GET', `/v1/sandboxes/${first.id}`)).state === 'stopped');
  await first.released();
  second.endTurn();
  assert.equal((await first.bash('cat file')).text, 'kept');
  assert.deepEqual(box.api.refusals, []);
});

test('a session that can never fit is told which ceiling is in the way', async (t) => {
  const box = await Configured.for(t);
  const environments = [box.entry(undefined, { tenant: 'acme' })];
  await box.start({ environments, tenants: { acme: { memory: '64MiB' } } });
  const result = await box.api.createSession().bash('true');
  assert.equal(result.isError, true);
  assert.match(result.text, /past its memory ceiling of 64MiB/);
});
