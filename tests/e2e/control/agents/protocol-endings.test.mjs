// How turns, sessions and workspaces end, and how sessions share a host's slots.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { diskFile } from '../../../lib/disks.mjs';
import { Installation, StandIn, sleep } from '../../../lib/index.mjs';
import {
  HeldCommand,
  SHORT_LEASES,
  assertFailed,
  concurrently,
  holdRequests,
  loggedFor,
  untilListed,
  withOneDaemon,
  withoutNotices,
} from '../../../lib/scenario.mjs';
import { RELEASE_SOON, sandboxOf, seconds, startServing, untilSandbox } from '../../../lib/serving.mjs';

const ASK = { permission: 'ask' };
const STOP_SOON = { idle: { stop_after: seconds(1) } };
const WORKSPACE_GONE = /^\[[^\n]*workspace is gone[^\n]*\]\n/;

async function sessionWithFile(api) {
  const session = api.createSession();
  await session.bash('echo kept > file');
  return session;
}

async function assertDeleted(installation, session, id) {
  await untilSandbox(installation, session, undefined);
  assert(!fs.existsSync(`${installation.state}/sandboxes/${id}`));
}

withOneDaemon(
  'the end of a turn or a session',
  {},
  {
    async 'idleness is confirmed by a second reading before the item is stopped'({ api, daemon }) {
      const session = await sessionWithFile(api);
      const before = api.find({ session }).length;
      session.endTurn();
      await session.released();
      const kinds = api.find({ session }).map(({ kind }) => kind);
      assert.deepEqual(kinds.slice(before), ['stream', 'session', 'history', 'stop']);
      assert.match((await loggedFor(daemon, session, 'work item ended')).reason, /idle/);
    },

    async 'that reading finds a call that the stream left out'({ api }) {
      const session = await sessionWithFile(api);
      session.endTurn();
      const unseen = (event) => session.emit(event, { stream: false });
      unseen({ type: 'session.status_running' });
      const input = { command: 'cat file' };
      const { id } = unseen({
        type: 'agent.tool_use',
        name: 'bash',
        input,
        evaluated_permission: 'allow',
      });
      assert.equal((await session.calls.get(id).result()).text, 'kept');
      assert.deepEqual(api.find({ kind: 'stop', session }), []);
    },

    async 'a session that thinks, or waits for an action, is not idle'({ api }) {
      const sessions = await Promise.all([1, 2, 3].map(() => sessionWithFile(api)));
      sessions[1].begin('bash', { command: 'true' }, ASK);
      sessions[2].begin('look_up_order', {}, { custom: true });
      await sleep(2500);
      for (const session of sessions) assert.equal(session.item.state, 'active');
    },

    async 'a terminated session loses its command and keeps its files'({ api, installation }) {
      const session = api.createSession();
      const command = await HeldCommand.start(session);
      session.terminate();
      await Promise.all([session.released(), command.ended()]);
      await untilSandbox(installation, session, 'stopped');
      assert.deepEqual(api.find({ kind: 'send', session }), []);
    },

    async 'the item of an archived session is stopped, with no sandbox'({ api, installation }) {
      const session = api.createSession();
      session.begin('bash', { command: 'true' });
      session.archive();
      await session.released();
      assert.equal(await sandboxOf(installation, session), undefined);
    },

    async 'archiving is noticed when a result is refused'({ api, daemon }) {
      const session = api.createSession();
      const command = await HeldCommand.start(session);
      session.archive();
      await command.release();
      await session.released({ timeoutMs: 20_000 });
      assert.match((await loggedFor(daemon, session, 'work item ended')).reason, /archived/);
    },

    async 'a deleted session loses its command and its files'({ api, installation }) {
      const session = api.createSession();
      const command = await HeldCommand.start(session);
      const { id } = await sandboxOf(installation, session);
      session.delete();
      await Promise.all([session.released(), command.ended()]);
      await assertDeleted(installation, session, id);
    },

    async 'a deletion that the stream missed deletes the files too'({ api, installation }) {
      const session = await sessionWithFile(api);
      const { id } = await sandboxOf(installation, session);
      session.events.cutStreams();
      session.delete();
      await session.released();
      await assertDeleted(installation, session, id);
    },

    async "a proxy's 404 deletes nothing"({ api }) {
      const session = await sessionWithFile(api);
      api.fault({ kind: 'session', session, status: 404, body: '<h1>Not Found</h1>' });
      session.events.cutStreams();
      assert.equal((await session.bash('cat file', { timeoutMs: 20_000 })).text, 'kept');
    },
  },
);

async function assertToldOnce(session) {
  const result = await session.bash('ls');
  assert.match(result.text, WORKSPACE_GONE);
  assert.deepEqual([withoutNotices(result), result.isError], ['(no output)', false]);
  assert.equal((await session.bash('echo plain')).text, 'plain');
}

withOneDaemon(
  'a lost workspace',
  { policy: { idle: { stop_after: seconds(1), delete_after: seconds(4) } } },
  {
    async 'the session is told once that it expired'({ api, installation }) {
      const session = await sessionWithFile(api);
      session.endTurn();
      await session.released();
      await untilSandbox(installation, session, undefined);
      await assertToldOnce(session);
    },

    async 'the session is told once that it was removed'({ api, installation }) {
      const session = await sessionWithFile(api);
      await installation.succeed(['rm', session.id]);
      await assertToldOnce(session);
    },

    async 'the notice survives a refused result'({ api, installation }) {
      const session = await sessionWithFile(api);
      await installation.succeed(['rm', session.id]);
      api.fault({ kind: 'send', session, status: 413 });
      const results = [await session.bash('ls'), await session.bash('ls')];
      assert.match(results[0].text, /The API refused/);
      assert.equal(results.filter(({ text }) => /workspace is gone/.test(text)).length, 1);
    },
  },
);

withOneDaemon(
  'a stopped sandbox',
  { policy: STOP_SOON },
  {
    async 'each thread goes on in its directory, and is told what is gone'({ api, installation }) {
      const session = api.createSession();
      await session.bash('mkdir main; cd main; mine=1');
      await session.bash('mkdir sub; cd sub; mine=2', { thread: 'sthr_a' });
      const command = 'echo $PWD ${mine-unset}';
      const call = session.begin('bash', { command }, ASK);
      await untilSandbox(installation, session, 'stopped');
      session.confirm(call);
      const main = await call.result();
      const sub = await session.bash(command, { thread: 'sthr_a' });
      assert.deepEqual([main, sub].map(withoutNotices), [
        '/workspace/main unset',
        '/workspace/sub unset',
      ]);
      for (const { text } of [main, sub])
        for (const part of ['stopped', 'variables', 'background jobs'])
          assert.match(text, new RegExp(`^\\[[^\\]]*${part}[^\\]]*\\]`));
      assert.equal((await session.bash('echo plain')).text, 'plain');
    },

    async 'the error for a missing disk names the remedy, which works'({ api, installation }) {
      const session = await sessionWithFile(api);
      session.endTurn();
      await untilSandbox(installation, session, 'stopped');
      await session.released();
      const { id } = await sandboxOf(installation, session);
      fs.rmSync(diskFile(installation.state, `sandboxes/${id}`));
      assertFailed(await session.bash('ls'), /sandboxd rm/);
      await installation.succeed(['rm', session.id]);
      assert.equal(withoutNotices(await session.bash('echo served')), 'served');
    },
  },
);

/** One slot, and items that are kept for a minute after their turn. */
const ONE_SLOT = { settings: { max_sandboxes: 1 }, args: [], policy: STOP_SOON };

/** `holder` has the only slot, in mid-turn. `waiter` has a lease, and a `call` that needs the slot. */
async function contendForSlot(t) {
  const { api, installation } = await startServing(t, ONE_SLOT);
  const waiter = await sessionWithFile(api);
  waiter.endTurn();
  await untilSandbox(installation, waiter, 'stopped');
  const holder = api.createSession();
  await holder.bash('mkdir sub; cd sub; mine=1; sleep 1000 &>/dev/null &');
  const call = waiter.begin('bash', { command: 'touch ran' });
  await untilListed(installation, waiter, (entry) => entry.call_id === call.id || !call.open);
  return { api, installation, holder, waiter, call };
}

concurrently('slots', {
  async 'a long wait for a confirmation keeps the lease and frees the slot'(t) {
    const options = { ...ONE_SLOT, args: RELEASE_SOON, standIn: SHORT_LEASES };
    const { api, installation } = await startServing(t, options);
    const session = await sessionWithFile(api);
    const call = session.begin('bash', { command: 'cat file' }, ASK);
    const other = await sessionWithFile(api);
    assert.equal((await sandboxOf(installation, session)).state, 'stopped');
    const count = api.find({ kind: 'heartbeat', session }).length + 2;
    await api.requested({ kind: 'heartbeat', session }, { count });
    other.endTurn();
    session.confirm(call);
    assert.equal(withoutNotices(await call.result()), 'kept');
    assert.deepEqual([session.items.length, session.item.expiries], [1, 0]);
  },

  async "so does a wait for the confirmation of an MCP server's tool"(t) {
    const { api, installation } = await startServing(t, ONE_SLOT);
    const session = await sessionWithFile(api);
    const { id } = session.emit({ type: 'agent.mcp_tool_use', evaluated_permission: 'ask' });
    const reason = { type: 'requires_action', event_ids: [id] };
    session.emit({ type: 'session.status_idle', stop_reason: reason });
    const other = await sessionWithFile(api);
    const entry = await untilListed(installation, session, Boolean);
    assert.deepEqual([entry.waiting_for, entry.call_id], ['a confirmation', id]);
    other.endTurn();
    session.emit({ type: 'user.tool_confirmation', tool_use_id: id, result: 'allow' });
    assert.equal(withoutNotices(await session.bash('cat file')), 'kept');
  },

  async 'a session in mid-turn is not stopped to make room'(t) {
    const { holder, call } = await contendForSlot(t);
    await holder.bash('sleep 0.3');
    const { text } = await holder.bash('echo $PWD $mine $(pgrep -cx sleep)', { timeoutMs: 20_000 });
    assert.deepEqual([text, call.results], ['/workspace/sub 1 1', []]);
    holder.endTurn();
    assert.equal((await call.result()).isError, false);
  },

  async 'a call whose turn ends while it waits for a slot does not run'(t) {
    const { holder, waiter } = await contendForSlot(t);
    waiter.endTurn({ reason: 'budget_reached' });
    await sleep(500);
    holder.endTurn();
    await sleep(1500);
    assert.equal(withoutNotices(await waiter.bash('ls')), 'file');
  },

  async 'polling resumes when a late result frees the slot'(t) {
    const policy = { budget: { lifetime: seconds(2) } };
    const { api, installation } = await startServing(t, { ...ONE_SLOT, policy });
    const session = api.createSession();
    const results = holdRequests(api, { kind: 'send', session });
    const spent = session.begin('bash', { command: 'sleep 1000' });
    session.begin('bash', { command: 'true' }, ASK);
    await results.reached();
    await untilSandbox(installation, session, 'stopped');
    results.open();
    assertFailed(await spent.result(), /lifetime/);
    const { text } = await api.createSession().bash('echo served', { timeoutMs: 20_000 });
    assert.equal(text, 'served');
  },

  async 'a host that cannot start sandboxes leaves the queue to others, until it can'(t) {
    const [api, installation] = [await StandIn.start(), Installation.for(t)];
    const source = `${installation.dir}/data`;
    fs.mkdirSync(source);
    installation.writeSettings({ max_sandboxes: 2 });
    await installation.serve({ api, policy: { mounts: [{ source, target: '/data' }] } });
    fs.rmdirSync(source);
    const sessions = Array.from({ length: 20 }, () => api.createSession());
    const calls = sessions.map((session) => session.begin('bash', { command: 'echo served' }));
    await api.requested({ kind: 'history' });
    await sleep(2000);
    const claimed = sessions.filter(({ item }) => item.state !== 'queued').length;
    fs.mkdirSync(source);
    assert(claimed <= 10, `it claimed ${claimed} of 20 sessions`);

    for (const session of sessions.slice(0, -1)) session.terminate();
    assert.equal((await calls.at(-1).result()).text, 'served');
  },
});
