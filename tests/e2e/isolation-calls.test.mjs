// The system calls that a sandbox may make, and the code that sandboxd's own processes may load.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { Installation, repository } from '../lib/index.mjs';
import { OpenSandbox, processesOf } from '../lib/open-sandbox.mjs';

const FAMILIES = { unix: 1, inet: 2, inet6: 10, netlink: 16 };

const parse = (text) => Object.fromEntries(text.split('\n').map((line) => line.split(' ')));

function assertResults(results, expected, names) {
  for (const name of names.split(' ')) assert.equal(results[name], expected, name);
}

test('system calls and libraries', async (t) => {
  const installation = Installation.for(t);
  const built = path.join(installation.dir, 'built');
  fs.cpSync(path.join(repository, 'tests/fixtures'), built, { recursive: true });
  fs.chownSync(built, 65534, 65534);
  const mounts = [{ source: built, target: '/built', writable: true }];
  const sandbox = await OpenSandbox.start(installation, { policy: { mounts } });
  await sandbox.succeed(`cd /built && cc -D_GNU_SOURCE -o probe probe.c &&
    cc -D_GNU_SOURCE -shared -fPIC -o marker.so marker.c`);
  // As root, who has the most to try with.
  const results = parse(await sandbox.succeed('sudo /built/probe'));

  await t.test('nothing can put input into a terminal', () => {
    assertResults(results, 'ok', 'TIOCSCTTY TIOCGWINSZ+high');
    assertResults(results, 'EPERM', 'TIOCSTI TIOCSTI+high TIOCLINUX TIOCLINUX+high');
  });

  await t.test('there are no new namespaces or mounts', () => {
    assertResults(results, 'ok', 'clone');
    assertResults(results, 'EPERM', 'clone:user unshare:user setns mount fsopen');
  });

  await t.test('only everyday sockets can be made', () => {
    assertResults(results, 'ok', 'socket:1 socket:2 socket:16 socketpair:1 tcp');
    assertResults(results, 'EPROTONOSUPPORT', 'raw sctp netfilter');
    for (let family = 0; family < 64; family++) {
      if (!Object.values(FAMILIES).includes(family))
        assertResults(results, 'EAFNOSUPPORT', `socket:${family} socket:${family}+high`);
      if (family !== FAMILIES.unix) assertResults(results, 'EAFNOSUPPORT', `socketpair:${family}`);
    }
  });

  await t.test('calls with a fallback look absent, and shared kernel state is closed', () => {
    assertResults(results, 'ENOSYS', 'io_uring_setup io_uring_enter io_uring_register');
    assertResults(results, 'ENOSYS', 'clone3 unassigned');
    assertResults(results, 'EPERM', 'keyctl add_key request_key bpf perf_event_open userfaultfd');
    assertResults(results, 'ok', 'ptrace');
  });

  await t.test('a policy allows and denies the calls that it names, and no others', async () => {
    const syscalls = { allow: ['keyctl'], deny: ['ptrace'] };
    const options = { policy: { mounts, syscalls }, flags: ['-u', 'root'] };
    const { stdout } = await installation.run(['/built/probe'], options);
    assert.deepEqual(parse(stdout.trim()), { ...results, keyctl: 'ok', ptrace: 'EPERM' });
  });

  await t.test("the sandbox's libraries load into its commands alone", async () => {
    const library = '/usr/lib/libnss_marker.so.2';
    const file = (target, text) => ({ source: installation.writeFile(target, text), target });
    const policy = {
      env: { LD_PRELOAD: library },
      mounts: [
        { source: path.join(built, 'marker.so'), target: library },
        file('/etc/ld.so.preload', library),
        file('/etc/nsswitch.conf', 'passwd: marker files\ngroup: marker files\n'),
      ],
    };
    const cat = installation.spawnRun(['cat', '/tmp/loaded-by', '-'], { policy, flags: ['-i'] });
    await cat.output(/cat\n/);
    assert.equal(cat.stdout, 'cat\n');
    assert.doesNotMatch(fs.readFileSync(`/proc/${processesOf(cat).runner}/maps`, 'utf8'), /\.so/);
  });
});

test('a stored filter serves only the policy that it was compiled for, and only whole', async (t) => {
  const installation = Installation.for(t);
  const script = 'ionice >/dev/null 2>&1 && echo ioprio_get; chroot / true 2>/dev/null && echo chroot';
  const working = async (denied) => {
    const policy = { user: 'root', syscalls: { deny: [denied] } };
    return (await installation.run(script, { policy })).stdout;
  };
  const file = `${installation.state}/templates/0-1.bpf`;
  assert.equal(await working('ioprio_get'), 'chroot\n');
  const { ctimeMs } = fs.statSync(file);
  assert.equal(await working('ioprio_get'), 'chroot\n');
  assert.equal(fs.statSync(file).ctimeMs, ctimeMs);
  assert.equal(await working('chroot'), 'ioprio_get\n');
  fs.truncateSync(file, 10_000);
  assert.equal(await working('chroot'), 'ioprio_get\n');
});
