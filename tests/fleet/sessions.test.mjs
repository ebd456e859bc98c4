// Sessions follow the queue from host to host.
import { Fleet, SHORT_LEASE, untilStored } from '../lib/fleet/index.mjs';
import assert from 'node:assert/strict';
import test, { describe } from 'node:test';
import { shOk } from '../lib/commands.mjs';
import { sandboxOf, seconds } from '../lib/serving.mjs';
import { until } from '../lib/wait.mjs';

async function turn(fleet, member, session, script) {
  fleet.steer(member);
  const result = await session.bash(script);
  session.endTurn();
  await session.released();
  return result;
}

/** Two hosts, and a session whose first turn has written "first" on the first. */
async function afterOneTurn(t, options) {
  const fleet = await Fleet.start(t, { count: 2, hasQueue: true, ...options });
  const [a, b] = fleet.members;
  fleet.steer(a);
  const session = fleet.queue.createSession();
  await turn(fleet, a, session, 'echo first >file');
  return { fleet, a, b, session, sandbox: await sandboxOf(a.installation, session) };
}

async function store({ a, sandbox }) {
  await a.installation.succeed(['stop', sandbox.id]);
  await untilStored(a.api, sandbox);
}

describe('sessions in a fleet', { concurrency: 4 }, () => {
  test('ten turns hop between three hosts, with the right files on each', async (t) => {
    const fleet = await Fleet.start(t, { hasQueue: true, policies: { default: { warm: 2 } } });
    fleet.steer(fleet.members[0]);
    const session = fleet.queue.createSession();
    let written = '';
    for (const [number, name] of [...'abcacbabca'].entries()) {
      const member = fleet.members.find((candidate) => candidate.name === name);
      const script = `echo ${number} >>turns; rm -f last-*; touch last-${number}; cat turns; echo last-*`;
      written += `${number}\n`;
      assert.equal((await turn(fleet, member, session, script)).text, `${written}last-${number}`);

      const [sandbox, ...others] = await fleet.members[1].installation.json('ls');
      assert.deepEqual([sandbox.host, others], [member.url, []]);
      assert.deepEqual(fleet.members.filter((host) => host.pidOf(sandbox.id)).map((host) => host.name), [name]);
    }
    assert.deepEqual([session.duplicates, fleet.queue.refusals], [[], []]);
  });

  test('the journal moves too, so a call whose result was not delivered does not run again', async (t) => {
    const { fleet, a, b, session } = await afterOneTurn(t);
    const refusal = fleet.queue.fault({ kind: 'send', status: 500, times: Infinity });
    const call = session.begin('bash', { command: 'echo again >>file; cat file' });
    await until(() => refusal.hits > 0);
    fleet.steer(b);
    session.item.expire();
    await b.daemon.logged('sandbox taken over');
    refusal.clear();
    assert.equal((await call.result()).text, 'first\nagain');
    assert.equal((await session.bash('cat file')).text, 'first\nagain');
    assert.equal((await sandboxOf(a.installation, session)).host, b.url);
  });

  test('a workspace that was stored comes back whole when its host is gone', async (t) => {
    const started = await afterOneTurn(t, SHORT_LEASE);
    await store(started);
    await started.a.crash();
    assert.equal((await turn(started.fleet, started.b, started.session, 'cat file')).text, 'first');
  });

  test('the agent is told once of an older copy, and the newer files become a snapshot', async (t) => {
    const started = await afterOneTurn(t, SHORT_LEASE);
    const { fleet, a, b, session } = started;
    await store(started);
    await turn(fleet, a, session, 'echo second >>file; sync');
    await a.crash();
    const { text } = await turn(fleet, b, session, 'cat file');
    assert.match(text, /^\[The host that had .* is down\. This is an older copy, from 20.*\]\s+first$/s);

    await a.start();
    const { reason: name } = await a.daemon.logged(({ msg }) => /now a snapshot/.test(msg));
    const rescue = await b.api.create({ snapshot: name });
    assert.equal(await b.installation.succeed(['exec', rescue.id, '--', 'cat', 'file']), 'first\nsecond\n');
    assert.equal((await turn(fleet, a, session, 'cat file')).text, 'first');
  });

  test('the agent is told when no copy survives', async (t) => {
    const { fleet, a, b, session } = await afterOneTurn(t, SHORT_LEASE);
    await fleet.importImage(b, 'debian');
    await a.crash();
    const { text } = await turn(fleet, b, session, 'ls; echo listed');
    assert.match(text, /^\[This session's earlier workspace is gone: its host is down.*\]\s+listed$/s);
  });

  test('a call that was running on a host that died is not run again', async (t) => {
    const started = await afterOneTurn(t, SHORT_LEASE);
    const { fleet, a, b, session, sandbox } = started;
    await store(started);
    const call = session.begin('bash', { command: 'touch begun; sleep 1000' });
    await until(async () => (await a.api.ask('GET', `/v1/sandboxes/${sandbox.id}/files?path=begun`)).status === 200);
    await a.crash();
    fleet.steer(b);
    session.item.expire();
    const result = await call.result();
    assert(result.isError, result.text);
    assert.match(result.text, /older copy/);
    assert.equal((await session.bash('ls')).text, 'file');
  });

  test('nor is one whose result was still on that host', async (t) => {
    const started = await afterOneTurn(t, { ...SHORT_LEASE, queue: { ttlSeconds: 6 } });
    const { fleet, a, b, session } = started;
    await store(started);
    const refusal = fleet.queue.fault({ kind: 'send', status: 500, times: Infinity });
    const call = session.begin('bash', { command: 'echo ran' });
    await until(() => refusal.hits > 0);
    fleet.steer({ name: 'nobody' });
    session.item.expire();
    await until(async () => (await a.installation.succeed(['logs', session.id])).match(/session\.released/g).length === 2);
    await a.settled();
    await a.crash();
    refusal.clear();
    fleet.steer(b);
    assert.match((await call.result()).text, /outcome is unknown/);
  });

  test('a call that waited for its confirmation while the workspace was stored runs on the next host', async (t) => {
    const { fleet, a, b, session, sandbox } = await afterOneTurn(t, { ...SHORT_LEASE, policies: { default: { idle: { stop_after: seconds(3) } } } });
    await session.bash('true');
    const call = session.begin('bash', { command: 'cat file' }, { permission: 'ask' });
    await untilStored(a.api, sandbox);
    await a.crash();
    session.confirm(call);
    fleet.steer(b);
    session.item.expire();
    assert.match((await call.result()).text, /^\[The sandbox was stopped.*\]\nfirst$/);
  });

  test('of two workspaces from before the fleet, one becomes a snapshot, and the agent is told', async (t) => {
    const fleet = await Fleet.start(t, { count: 0, hasQueue: true });
    const [a, b] = [fleet.add(), fleet.add()];
    const session = fleet.queue.createSession();
    for (const member of [a, b]) {
      await fleet.importImage(member, 'debian');
      await member.launch();
      await turn(fleet, member, session, `echo ${member.name} >file`);
      await member.daemon.stop();
    }
    for (const member of [a, b]) {
      await fleet.configure(member).start();
      await member.settled();
    }
    assert.match((await turn(fleet, b, session, 'cat file')).text, /^\[This session had a workspace on each.*\]\s+a$/s);
    const [{ id }] = await a.installation.json('snapshot', 'ls');
    assert.equal(await shOk(a.api, await a.api.create({ snapshot: id }), 'cat file'), 'b\n');
  });

  test('a first start that failed neither hides the workspace nor holds a drain up', async (t) => {
    const fleet = await Fleet.start(t, { hasQueue: true });
    const [a, b, c] = fleet.members;
    await until(() => fleet.tap.requests.some(({ name, status }) => name.endsWith('.manifest') && status));
    fleet.tap.cuts = () => true;
    fleet.steer(b);
    const session = fleet.queue.createSession();
    for (const member of [b, c]) assert.match((await turn(fleet, member, session, 'true')).text, /cannot reach the store/);
    fleet.tap.cuts = () => false;
    await turn(fleet, a, session, 'echo first >file');
    await c.installation.succeed(['drain']);
    assert.equal((await turn(fleet, b, session, 'cat file')).text, 'first');
  });

  test('a workspace that is corrupt in the store fails its calls, and is not replaced', async (t) => {
    const started = await afterOneTurn(t);
    const { fleet, b, session } = started;
    await store(started);
    const { name } = fleet.tap.requests.findLast((request) => request.name.endsWith('.manifest'));
    const whole = await fleet.store.get(name);
    await fleet.store.put(name, 'nonsense');
    const result = await turn(fleet, b, session, 'cat file');
    assert(result.isError && result.text.includes(`${name.slice(fleet.folder.length + 1)} is corrupt`), result.text);

    await fleet.store.put(name, whole);
    assert.equal((await turn(fleet, b, session, 'cat file')).text, 'first');
  });

  test('the agent is told on another host that its workspace was deleted', async (t) => {
    const { fleet, b, session } = await afterOneTurn(t);
    await b.installation.succeed(['rm', session.id]);
    assert.match((await turn(fleet, b, session, 'ls; echo listed')).text, /^\[.*workspace is gone.*\]\s+listed$/s);
  });
});
