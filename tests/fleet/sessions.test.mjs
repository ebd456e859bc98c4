// Sessions follow the queue from host to host.
import { Fleet, SHORT_LEASE, untilStored } from '../lib/fleet/index.mjs';
import assert from 'node:assert/strict';
import test, { describe } from 'node:test';
import { sandboxOf } from '../lib/serving.mjs';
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
    const fleet = await Fleet.start(t, { hasQueue: true });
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
