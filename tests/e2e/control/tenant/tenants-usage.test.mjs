// Usage records.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import path from 'node:path';
import test from 'node:test';
import { startApi } from '../../../lib/api.mjs';
import { shOk } from '../../../lib/commands.mjs';
import { cgroups, processesIn } from '../../../lib/host.mjs';
import { apiFor } from '../../../lib/tenants.mjs';
import { sleep, until } from '../../../lib/wait.mjs';

const settings = { tenants: { acme: {}, zenith: {} } };
const AMOUNTS = ['cpu_ms', 'running_ms', 'memory_mib_ms', 'disk_mib_ms', 'egress_bytes'];
const BURN = `python3 -c 'import time\nwhile time.process_time() < 0.3: pass'`;

const usage = (api, query) => api.call('GET', '/v1/usage', undefined, { query });
const usageOf = async (api, { id }, query) => (await usage(api, query)).sandboxes.find((it) => it.sandbox === id);
const total = (rows, key) => rows.reduce((sum, row) => sum + row[key], 0);

/** For what a test cannot wait for or bring about. The daemon must not be running. */
function editDatabase(installation, sql) {
  const script = 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])';
  execFileSync('python3', ['-c', script, path.join(installation.state, 'control/sandboxd.db'), sql]);
}

test("records agree with the kernel's counts through pause, stop, kill -9 and deletion", async (t) => {
  const { installation, api, ...first } = await startApi(t, { settings });
  const acme = await apiFor(api, 'acme');
  const sandbox = await acme.create({ name: 'work', resources: { memory: '128MiB' } });
  let { daemon } = first;
  const restart = async () => {
    await daemon.kill();
    daemon = await installation.serve();
  };

  await shOk(acme, sandbox, BURN);
  assert((await usageOf(acme, sandbox)).cpu_ms >= 300);
  await restart();
  await usage(acme);
  await shOk(acme, sandbox, BURN);
  await acme.call('POST', `${sandbox.route}/stop`);
  await restart();
  await shOk(acme, sandbox, `(${BURN}; touch done) > /dev/null 2>&1 &`);
  await restart();
  await shOk(acme, sandbox, 'until [ -e done ]; do sleep 0.05; done');

  await acme.call('POST', `${sandbox.route}/pause`);
  const paused = await usageOf(acme, sandbox);
  assert(paused.memory_mib_ms >= 128 * paused.running_ms);
  await sleep(100);
  const later = await usageOf(acme, sandbox);
  assert.equal(later.running_ms, paused.running_ms);
  assert(later.memory_mib_ms >= paused.memory_mib_ms + 128 * 90);

  const truth = await acme.call('POST', `${sandbox.route}/stop`);
  assert(truth.cpu_ms >= 900);
  await acme.call('DELETE', sandbox.route);
  const final = await usageOf(acme, sandbox);
  assert.deepEqual([final.name, final.cpu_ms, final.running_ms, final.egress_bytes], ['work', truth.cpu_ms, truth.running_ms, 0]);
  await restart();
  assert.deepEqual(await usageOf(acme, sandbox), final);
});

test('what was recorded stays, and counting goes on, when a sandbox dies unseen', async (t) => {
  const { installation, daemon, api } = await startApi(t);
  const sandbox = await api.create();
  await shOk(api, sandbox, BURN);
  const before = await usageOf(api, sandbox);
  await daemon.kill();

  const inside = () => processesIn(cgroups([sandbox.id]));
  for (const pid of inside()) process.kill(+pid, 'SIGKILL');
  await until(() => inside().length === 0);
  await installation.serve();
  await until(async () => (await api.call('GET', sandbox.route)).state === 'stopped');
  const found = await usageOf(api, sandbox);
  assert(found.cpu_ms >= before.cpu_ms && found.cpu_ms < 2 * before.cpu_ms);
  assert(found.running_ms >= before.running_ms);
  await shOk(api, sandbox, BURN);
  assert((await usageOf(api, sandbox)).cpu_ms >= found.cpu_ms + 300);
});

test("a run whose count is lost with the host stays recorded, and hides none of the next", async (t) => {
  const { installation, daemon, api } = await startApi(t);
  const sandbox = await api.create();
  await shOk(api, sandbox, BURN);
  const { cpu_ms: first } = await api.call('POST', `${sandbox.route}/stop`);
  await daemon.stop();
  editDatabase(installation, `UPDATE sandboxes SET state = 'running', facts = json_set(facts, '$.cpu_ms', 0)`);
  await installation.serve();
  await shOk(api, sandbox, BURN);
  const { cpu_ms: second } = await api.call('POST', `${sandbox.route}/stop`);
  assert.equal((await usageOf(api, sandbox)).cpu_ms, first + second);
});

test('only this month counts against cpu_time_per_month, and a long report is whole', async (t) => {
  const { installation, daemon, api } = await startApi(t, { settings: { tenants: { acme: { cpu_time_per_month: '10s' } } } });
  const acme = await apiFor(api, 'acme');
  await daemon.stop();
  const month = new Date().toISOString().slice(0, 7);
  const start = Date.parse(month);
  editDatabase(
    installation,
    `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10005)
     INSERT INTO usage SELECT 'acme', i + 9, i, NULL, ${start - 9000}, ${start - 8000}, 1000, 0, 0, 0, 0, 0 FROM n;
     INSERT INTO usage VALUES ('acme', 10, 1, NULL, ${start - 3000}, ${start + 1000}, 4000, 0, 0, 0, 0, 0)`,
  );
  await installation.serve();
  assert.equal((await acme.call('GET', '/v1/tenants')).tenants[0].month_cpu_ms, 1000);
  await acme.create();
  const past = await installation.json('usage', '--until', month);
  assert.equal(new Set(past.sandboxes.map((it) => it.sandbox)).size, 10005);
  assert.deepEqual([past.tenants[0].cpu_ms, total(past.sandboxes, 'cpu_ms')], [10008000, 10008000]);
});

test('periods that meet add up exactly, and a past one never changes', async (t) => {
  const { api } = await startApi(t);
  const began = Date.now();
  const sandbox = await api.create();
  await shOk(api, sandbox, `head -c 20M /dev/urandom > big; ${BURN}`);
  const early = await usage(api);
  await shOk(api, sandbox, BURN);
  const { disk_bytes: bytes } = await api.call('POST', `${sandbox.route}/stop`);
  const stopped = await usage(api);
  await sleep(50);
  const whole = await usage(api);

  const rest = await usageOf(api, sandbox, { since: stopped.until, until: whole.until });
  const restMs = Date.parse(whole.until) - Date.parse(stopped.until);
  assert(bytes >= 20 << 20);
  assert.deepEqual(AMOUNTS.map((key) => rest[key]), [0, 0, 0, Math.ceil(bytes / (1 << 20)) * restMs, 0]);
  assert((await usageOf(api, sandbox, { since: early.until })).cpu_ms >= 300);

  await shOk(api, sandbox, 'rm big');
  await api.call('DELETE', sandbox.route);
  for (const report of [early, whole]) assert.deepEqual(await usage(api, { until: report.until }), report);

  const span = Date.parse(whole.until) - began;
  const cuts = Array.from({ length: 8 }, (_, i) => new Date(began + Math.round((span * i) / 7)).toISOString());
  const parts = await Promise.all(cuts.slice(1).map((end, i) => usage(api, { since: cuts[i], until: end })));
  for (const key of AMOUNTS)
    assert.equal(total(parts.flatMap((part) => part.tenants), key), whole.tenants[0][key], key);
  for (const query of [{ until: '2020-01' }, { since: '2999-01' }])
    assert.deepEqual((await usage(api, query)).sandboxes, []);
});

test("a key sees its own tenant's records, root sees all, and both come in pages", async (t) => {
  const { installation, api } = await startApi(t, { settings });
  const [acme, zenith] = [await apiFor(api, 'acme'), await apiFor(api, 'zenith')];
  const ids = [];
  for (const caller of [acme, zenith, acme]) {
    const sandbox = await caller.create();
    await caller.call('DELETE', sandbox.route);
    ids.push(sandbox.id);
  }
  const idsOf = (report) => report.sandboxes.map((it) => it.sandbox);

  const own = await usage(acme);
  assert.deepEqual([idsOf(own), own.tenants.map((it) => it.tenant)], [[ids[0], ids[2]], ['acme']]);
  for (const key of AMOUNTS) assert.equal(own.tenants[0][key], total(own.sandboxes, key));
  assert.deepEqual((await acme.call('GET', '/v1/tenants')).tenants.map((it) => it.name), ['acme']);
  await acme.with({ tenant: 'zenith' }).refuses(403, /only root/, 'GET', '/v1/usage');

  const page = await usage(api, { limit: 2 });
  const last = await usage(api, { limit: 1, cursor: page.next_cursor, until: page.until });
  assert.deepEqual([...idsOf(page), ...idsOf(last), last.next_cursor], [...ids, null]);
  assert.deepEqual(page.tenants[0], own.tenants[0]);

  assert.deepEqual(idsOf(await installation.json('usage', '--since', '1h')), ids);
  assert.deepEqual(idsOf(await installation.json('usage', '--tenant', 'zenith')), [ids[1]]);
  assert.match(await installation.succeed(['usage']), new RegExp(`^SANDBOX +NAME +TENANT +CPU TIME.*\n${ids[0]} +- +acme [^]*\n\nTENANT .*\nacme .*\nzenith `));
  assert.equal((await installation.sandboxd(['usage', '--since', 'May'])).status, 2);
  await api.refuses(400, /since: "May" is not a time/, 'GET', '/v1/usage?since=May');
  await api.refuses(400, /later than/, 'GET', '/v1/usage?since=2026-02&until=2026-01');

  const replies = await Promise.all(Array.from({ length: 100 }, () => acme.ask('GET', '/v1/usage')));
  assert.match(replies.find((reply) => reply.status === 429).json.error.message, /once a second/);
  await usage(zenith);
});
