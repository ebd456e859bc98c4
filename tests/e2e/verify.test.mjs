// `sandboxd doctor --verify`: each promise holds in a sandbox, and each check fails outside one.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { Child, Installation, build } from '../lib/index.mjs';

/** Each check of the probe, and what it finds where there is no sandbox. */
const ISOLATION = {
  namespaces: /shares the host's/,
  ids: /its root is the host's id 0/,
  capabilities: /^Cap.* is not/,
  setuid: /no_new_privs is not set/,
  files: /sees the host's/,
  mounts: /mounted rw/,
  processes: /it sees \d/,
  runner: /can open \/proc\/1/,
  inheritance: /host's variables/,
  devices: /^\/dev holds/,
  'kernel settings': /mounted rw|sees/,
  network: /reaches the host's loopback/,
  nesting: /CLONE_NEWUSER.* gives success/,
  terminals: /TIOCSTI.* gives (success|EIO)/,
  sockets: /SOCK_RAW.* gives success/,
  'kernel interfaces': /(io_uring|keyctl).* gives/,
  'denied calls': /getppid reaches the kernel/,
};
const LIMITS = {
  'memory limit': /was not killed/,
  'pids limit': /^64 processes started/,
  'disk limit': /^32 MiB fitted/,
  'shared memory limit': /^32 MiB fitted/,
  'CPU limit': /got \d+ millicores/,
};
const PROMISES = [
  ...[...Object.keys(ISOLATION), 'cgroup', 'host mounts', 'clean-up'],
  ...[...Object.keys(LIMITS), 'cpu_time budget', 'lifetime budget'],
];

async function assertVerified(installation, ...flags) {
  const { status, stdout, stderr } = await installation.sandboxd(['doctor', '--verify', '--json', ...flags]);
  const lines = JSON.parse(stdout);
  assert.deepEqual(lines.filter((line) => line.status !== 'ok'), []);
  const checks = lines.map((line) => line.check);
  assert.deepEqual([status, stderr, checks.slice(checks.indexOf('trial sandbox') + 1)], [0, '', PROMISES]);
  await installation.assertNothingLeft();
  return lines;
}

test('every promise holds under the default policy', (t) => assertVerified(Installation.for(t)));

test("a policy's own choices are what is verified, and its hooks do not run", async (t) => {
  const installation = Installation.for(t);
  const source = `${installation.dir}/shared`;
  fs.mkdirSync(source);
  fs.chownSync(source, 65534, 65534);
  const file = installation.writeFile('own.json', {
    extends: 'strict',
    resources: { cpu: 0.75, memory: '300MiB', pids: 77 },
    network: { mode: 'allow-list', allow: ['a.test'] },
    mounts: [{ source, target: '/rw', writable: true }, { source: '/usr/share', target: '/ro' }],
    syscalls: { allow: ['keyctl'], deny: ['ptrace', 'chroot'] },
    startup: { command: 'touch /rw/ran' },
  });
  const lines = await assertVerified(installation, '--policy', file);
  assert.match(lines.find((line) => line.check === 'cgroup').detail, /0\.75 CPU, 300MiB of memory and 77 processes/);
  assert.deepEqual(fs.readdirSync(source), []);
});

test('with no sandbox, the same checks fail', async (t) => {
  const installation = Installation.for(t);
  const namespaces = fs.readdirSync('/proc/self/ns').map((name) => `host-namespace=${fs.readlinkSync(`/proc/self/ns/${name}`)}`);
  // What it makes stays in namespaces of its own, where a listener stands for the host's.
  const setUp = `mount -t tmpfs none /dev/shm; busybox ip link set lo up; sleep 600 & sleep 600 &
    python3 -c 'import os, socket, time; kept = socket.create_server(("127.0.0.1", 7)); os.fork() or time.sleep(600)'
    nice -n -15 "$@"; exit`;
  // At a high priority, so that a busy host does not pass for a CPU limit.
  const apart = ['--net', '--pid', '--fork', '--mount-proc', 'sh', '-ec', setUp, 'sh'];
  async function assertAllFail(expected, ...words) {
    const options = { cwd: installation.dir, env: { SANDBOXD_CANARY: '1' } };
    const probe = new Child('unshare', [...apart, `${build}/libexec/sandboxd/sandboxd-probe`, ...words], options);
    probe.endInput();
    const lines = [...(await probe.wait()).stdout.matchAll(/^(\w+)\t(.*)\t(.*)$/gm)];
    assert.deepEqual(lines.map(([, , check]) => check), Object.keys(expected));
    for (const [line, status, check, detail] of lines)
      assert(status === 'failed' && expected[check].test(detail), line);
  }
  await assertAllFail(ISOLATION, 'isolation', ...namespaces, `host-file=${installation.state}`, 'host-port=7', 'read-only=/', 'denied=getppid');
  await assertAllFail(LIMITS, 'limits');
});

test('a policy that does not start is not verified', async (t) => {
  const installation = Installation.for(t);
  const file = installation.writeFile('own.json', { mounts: [{ source: '/absent', target: '/data' }] });
  for (const [policy, reason] of [[file, /^failed +trial sandbox .*\/absent/m], ['smal', /^failed +policy .*"small"/m]]) {
    const { status, stdout } = await installation.sandboxd(['doctor', '--verify', '--policy', policy]);
    assert.equal(status, 1);
    assert.match(stdout, reason);
    assert.match(stdout, /^skipped +promises/m);
  }
});
