// A policy's own commands: `startup`, `finish` and custom tools.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { Installation, until } from '../../../lib/index.mjs';
import { assertFailed, concurrently, programOf, withOneDaemon } from '../../../lib/scenario.mjs';
import { RELEASE_SOON, sandboxOf, seconds, untilSandbox } from '../../../lib/serving.mjs';
import { StandIn } from '../../../stand-in/index.mjs';

const HOSTILE = { repo: `$(touch pwned) \`touch pwned\` "'; touch pwned #\n`, tier: 'é' };

/** The policy gets a host directory at /out, through which the test and its commands talk. */
async function serveWithOut(t, policy, settings) {
  const api = await StandIn.start();
  const installation = Installation.for(t);
  const out = `${installation.dir}/out`;
  fs.mkdirSync(out);
  fs.chmodSync(out, 0o777);
  if (settings) installation.writeSettings(settings);
  const mounts = [{ source: out, target: '/out', writable: true }];
  const daemon = await installation.serve({ api, args: RELEASE_SOON, policy: { mounts, ...policy } });
  const read = (name) => (fs.existsSync(`${out}/${name}`) ? fs.readFileSync(`${out}/${name}`, 'utf8') : '');
  const touch = (name) => fs.writeFileSync(`${out}/${name}`, '');
  const untilHolds = (name, text) =>
    until(() => read(name) === text, { what: () => `${name} to hold ${text}, not ${read(name)}` });
  return { api, installation, daemon, read, touch, untilHolds };
}

const waitFor = (name) => `until [ -e /out/${name} ]; do sleep 0.05; done`;

concurrently('services', {
  async "a session's first call finds them ready, and so does the first after a wake"(t) {
    const db = { command: 'sleep 0.3; echo "$SANDBOXD_SESSION_ID" >/dev/shm/up; exec sleep 600', ready: 'test -s /dev/shm/up' };
    const { api, installation } = await serveWithOut(t, { services: { db }, idle: { stop_after: seconds(1) } });
    const session = api.createSession();
    assert.equal((await session.bash('cat /dev/shm/up')).text, session.id);
    session.endTurn();
    await session.released();
    await untilSandbox(installation, session, 'stopped');
    assert.match((await session.bash('cat /dev/shm/up')).text, new RegExp(`${session.id}$`));
  },

  async 'the agent is told of one that fails, and its next call runs'(t) {
    const db = { command: 'echo no such table; exit 3', ready: 'false', restart: 'no' };
    const { api, daemon } = await serveWithOut(t, { services: { db } });
    const session = api.createSession();
    assertFailed(await session.bash('echo ran'), /"db" did not become ready: exit status 3.*no such table$/);
    assert.equal((await session.bash('echo ran')).text, 'ran');
    assert.doesNotMatch(daemon.stderr, /no such table|taking no work/);
  },
});

concurrently('startup', {
  async 'runs once, before the first call, with the id and the metadata as data'(t) {
    const command = `sleep 0.3; echo "$SANDBOXD_SESSION_ID" >> id
      printf %s "$SANDBOXD_METADATA" > metadata`;
    const policy = { startup: { command }, idle: { stop_after: seconds(1) } };
    const { api, installation } = await serveWithOut(t, policy);
    const session = api.createSession({ metadata: HOSTILE });
    assert.deepEqual(JSON.parse((await session.bash('cat metadata')).text), HOSTILE);
    session.endTurn();
    await session.released();
    await untilSandbox(installation, session, 'stopped');
    assert.equal((await session.bash('cat id; ls')).text, `${session.id}\nid\nmetadata`);
  },

  async 'a failure reaches the agent, and the next call tries again on a clean disk'(t) {
    const command = 'mkdir repo && { [ -e /out/fixed ] || { echo no such repo >&2; exit 3; }; }';
    const { api, daemon, touch } = await serveWithOut(t, { startup: { command } });
    const sessions = [1, 2, 3, 4].map(() => api.createSession());
    for (const session of sessions)
      assertFailed(await session.bash('echo ran'), /startup command failed: exit status 3.*no such repo$/);
    touch('fixed');
    assert.equal((await sessions[0].bash('ls')).text, 'repo');
    // It is the policy's fault and not the host's, which goes on taking work.
    assert.equal((await api.createSession().bash('ls')).text, 'repo');
    assert.doesNotMatch(daemon.stderr, /no such repo|taking no work/);
  },

  async 'one that takes too long is ended'(t) {
    const { api } = await serveWithOut(t, { startup: { command: 'sleep 600', timeout: '1s' } });
    assertFailed(await api.createSession().bash('true'), /startup command failed: timed out/);
  },

  async 'it is not run again when the control plane dies under it'(t) {
    const command = `echo ran >> /out/runs; ${waitFor('go')}; echo done > file`;
    const { api, daemon, read, touch, untilHolds } = await serveWithOut(t, { startup: { command } });
    const call = api.createSession().begin('bash', { command: 'cat file' });
    await untilHolds('runs', 'ran\n');
    process.kill(programOf(daemon, 'control'), 'SIGKILL');
    touch('go');
    assert.equal((await call.result()).text, 'done');
    assert.equal(read('runs'), 'ran\n');
  },

  async '`run` has both hooks too'(t) {
    const installation = Installation.for(t);
    const policy = { startup: { command: 'echo staged > file' }, finish: { command: 'exit $(cat code)' } };
    const fine = await installation.run('cat file; echo 0 > code', { policy });
    assert.deepEqual([fine.status, fine.stdout, fine.stderr], [0, 'staged\n', '']);
    const unfinished = await installation.run('echo 4 > code; exit 7', { policy });
    assert.equal(unfinished.status, 7);
    assert.match(unfinished.stderr, /^sandboxd: .*finish command failed: exit status 4\n$/);
    const unstarted = await installation.run('echo ran', { policy: { startup: { command: 'false' } } });
    assert.deepEqual([unstarted.status, unstarted.stdout], [125, '']);
    assert.match(unstarted.stderr, /^sandboxd: .*startup command failed: exit status 1\n$/);
  },
});

const collect = { command: 'cat result >> "/out/$SANDBOXD_SESSION_ID"' };

concurrently('finish', {
  async 'runs before each idle stop'(t) {
    const policy = { finish: collect, idle: { stop_after: seconds(1) } };
    const { api, installation, read } = await serveWithOut(t, policy);
    const session = api.createSession();
    for (const turn of [1, 2]) {
      await session.bash(`echo ${turn} > result`);
      session.endTurn();
      await session.released();
      await untilSandbox(installation, session, 'stopped');
    }
    assert.equal(read(session.id), '1\n2\n');
  },

  async 'runs when the session ends, and before a deleted one loses its files'(t) {
    const { api, installation, read } = await serveWithOut(t, { finish: collect });
    for (const [end, state] of [['terminate', 'stopped'], ['delete', undefined]]) {
      const session = api.createSession();
      await session.bash(`echo ${end} > result`);
      assert.equal(read(session.id), '');
      session[end]();
      await untilSandbox(installation, session, state);
      assert.equal(read(session.id), `${end}\n`);
    }
  },

  async 'runs before a sandbox gives up its slot, and a failure does not keep it there'(t) {
    const finish = { command: `${collect.command}; exit 1` };
    const { api, daemon, read } = await serveWithOut(t, { finish }, { max_sandboxes: 1 });
    const first = api.createSession();
    await first.bash('echo first > result');
    first.endTurn();
    assert.equal((await api.createSession().bash(`cat /out/${first.id}`)).text, 'first');
    assert.equal(read(first.id), 'first\n');
    await daemon.logged((line) => line.reason === 'finish' && line.error === 'exit status 1');
  },

  async 'a turn that begins meanwhile waits for it, and keeps the sandbox'(t) {
    const command = `echo begun > /out/finish; ${waitFor('go')}; touch finished`;
    const policy = { finish: { command }, idle: { stop_after: seconds(1) } };
    const { api, installation, touch, untilHolds } = await serveWithOut(t, policy);
    const session = api.createSession();
    await session.bash('shell=same');
    session.endTurn();
    await untilHolds('finish', 'begun\n');
    await session.released();
    const call = session.begin('bash', { command: 'echo $shell; ls' });
    await until(async () => (await installation.json('sessions')).sessions[0]?.call === 'bash');
    touch('go');
    assert.equal((await call.result()).text, 'same\nfinished');
    assert.equal((await sandboxOf(installation, session)).state, 'running');
  },
});

const custom = { custom: true };
const tools = {
  echo: { command: 'cat; echo noise >&2' },
  whoami: { command: 'echo "$SANDBOXD_SESSION_ID $SANDBOXD_METADATA $(id -un) $PWD"' },
  size: { command: 'wc -c' },
  broken: { command: 'echo partial; echo why >&2; exit 5' },
  slow: { command: 'sleep 600', timeout: '1s' },
  endless: { command: 'touch begun; sleep 600' },
  flood: { command: 'yes | head -c 3000000' },
  silent: { command: 'true' },
  bash: { command: 'echo custom' },
};

withOneDaemon('custom tools', { policy: { tools } }, {
  async 'get their input as JSON, and answer on standard output'({ api }) {
    const session = api.createSession();
    const input = { ...HOSTILE, nul: 'a\0b', list: [1, 2.5, null] };
    const result = await session.call('echo', input, custom);
    assert.deepEqual([JSON.parse(result.text), result.isError], [input, false]);
    assert.equal((await session.bash('ls')).text, '(no output)');
  },

  async 'know their session'({ api }) {
    const session = api.createSession({ metadata: { a: 'b' } });
    assert.equal((await session.call('whoami', {}, custom)).text, `${session.id} {"a":"b"} user /workspace\n`);
  },

  async 'take a large input, and have their output cut'({ api }) {
    const session = api.createSession();
    const input = { data: 'x'.repeat(3 << 20) };
    assert.equal(Number((await session.call('size', input, custom)).text), JSON.stringify(input).length + 1);
    assert.equal((await session.call('flood', {}, custom)).text,
      `${'y\n'.repeat(51200)}[output truncated at 102400 bytes]`);
    assert.equal((await session.call('silent', input, custom)).text, '(no output)');
  },

  async 'say how they failed'({ api }) {
    const session = api.createSession();
    assertFailed(await session.call('broken', {}, custom), /^partial\nwhy\n\[exit status 5\]$/);
    assertFailed(await session.call('slow', {}, custom), /^\[timed out\]$/);
  },

  async 'are stopped by an interrupt'({ api }) {
    const session = api.createSession({ asyncTools: true });
    session.begin('endless', {}, { custom: true, permission: 'allow' });
    const sleeping = async () => (await session.bash('[ -e begun ] && pgrep -cx sleep')).text;
    await until(async () => (await sleeping()) === '1');
    session.interrupt();
    await until(async () => (await sleeping()).startsWith('0'));
  },

  async "leave built-in calls and other clients' tools alone"({ api }) {
    const session = api.createSession();
    const foreign = session.begin('theirs', {}, custom);
    const notCustom = session.begin('silent', {});
    assert.equal((await session.call('bash', {}, custom)).text, 'custom\n');
    assert.equal((await session.bash('echo built in')).text, 'built in');
    assert.deepEqual([foreign.results, notCustom.results], [[], []]);
  },
});

concurrently('a custom tool', {
  async 'runs once and gives its true result when the control plane dies under it'(t) {
    const command = `echo ran >> /out/runs; ${waitFor('go')}; cat`;
    const { api, daemon, read, touch, untilHolds } = await serveWithOut(t, { tools: { held: { command } } });
    const call = api.createSession().begin('held', { a: 1 }, custom);
    await untilHolds('runs', 'ran\n');
    process.kill(programOf(daemon, 'control'), 'SIGKILL');
    touch('go');
    assert.equal((await call.result()).text, '{"a":1}\n');
    assert.equal(read('runs'), 'ran\n');
  },
});
