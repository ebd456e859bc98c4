// `sandboxd doctor --verify`: each promise holds in a sandbox, and each check fails outside one.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { Child, Installation, build } from '../lib/index.mjs';

const ISOLATION = [
  ...['namespaces', 'ids', 'capabilities', 'setuid', 'files', 'mounts', 'processes', 'runner', 'inheritance'],
  ...['devices', 'kernel settings', 'network', 'nesting', 'terminals', 'sockets', 'kernel interfaces', 'denied calls'],
];
const LIMITS = ['memory limit', 'pids limit', 'disk limit', 'shared memory limit', 'CPU limit'];
const PROMISES = [...ISOLATION, 'cgroup', 'host mounts', 'clean-up', ...LIMITS, 'cpu_time budget', 'lifetime budget'];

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
  // What it makes stays in namespaces of its own. It is told of a gateway that is not there.
  const setUp = 'mount -t tmpfs none /dev/shm; for i in 1 2 3; do sleep 600 & done; "$@"; exit';
  const apart = ['--net', '--pid', '--fork', '--mount-proc', 'sh', '-ec', setUp, 'sh'];
  const outcomes = async (...words) => {
    const options = { cwd: installation.dir, env: { SANDBOXD_CANARY: '1' } };
    const probe = new Child('unshare', [...apart, `${build}/libexec/sandboxd/sandboxd-probe`, ...words], options);
    probe.endInput();
    return [...(await probe.wait()).stdout.matchAll(/^(\w+)\t(.*)\t(.*)$/gm)].map(([, status, check]) => `${status} ${check}`);
  };
  const facts = [...namespaces, `host-file=${installation.state}`, 'read-only=/', 'denied=getppid', 'gateway='];
  assert.deepEqual(await outcomes('isolation', ...facts), ISOLATION.map((check) => `failed ${check}`));
  assert.deepEqual(await outcomes('limits'), LIMITS.map((check) => `failed ${check}`));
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
