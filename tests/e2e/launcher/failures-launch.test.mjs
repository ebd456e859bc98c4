// Each system call of a launch fails in turn. The sandbox then does not start, or lacks nothing.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { Child, host, repository, shOk, startApi } from '../../lib/index.mjs';
import { programOf, restartsOf } from '../../lib/scenario.mjs';
import { untilKept } from '../../lib/snapshots.mjs';

// These cannot fail, carry the reply that the test waits for, or are a sanitizer's own.
const SPARED = new Set(
  `brk close exit exit_group futex getpid getrandom gettid madvise mmap mprotect munmap poll ppoll
  rt_sigaction rt_sigprocmask rt_sigreturn set_robust_list sched_yield sigaltstack umask wait4`.split(/\s+/),
);
// On cgroup v2, the child is born in its group.
const IDLE = fs.existsSync('/sys/fs/cgroup/cgroup.controllers') ? ['join the cgroup'] : [];

const LOOK = `grep -E '^(Uid|Groups|Cap|NoNew|Seccomp)' /proc/self/status; cut -d' ' -f5,6 /proc/self/mountinfo | sort
  cat /proc/self/limits /proc/sys/user/max_user_namespaces /proc/sys/kernel/shmall /sys/class/net/*/flags
  tr -s ' ' </proc/self/uid_map | cut -d' ' -f2,4; sed 's/.*://' /proc/self/cgroup; ls /dev /proc/self/fd; cat /data/file`;
const LIMIT_FILES = ['cpu.max', 'cpu.cfs_quota_us', 'memory.max', 'memory.limit_in_bytes', 'pids.max'];

function stepsIn(file) {
  const source = fs.readFileSync(`${repository}/sandboxd/launcher/${file}`, 'utf8');
  return [...source.matchAll(/^ {4}\{"(.+)", \w+\},/gm)].map(([, name]) => name);
}

/** Runs `work` while strace follows a process and its children, each up to its exec. Gives the trace. */
async function traced(pid, flags, work) {
  const tracer = new Child('strace', ['-f', '--detach-on=execve', ...flags, '-p', `${pid}`]);
  await tracer.until(() => tracer.stderr.includes('attached'), { what: 'an attachment' });
  try {
    await work(tracer);
  } finally {
    await tracer.stop();
  }
  return tracer.stderr;
}

/** For each call, the most times that one process made it. strace counts for each process. */
function countCalls(trace) {
  const [made, most] = [new Map(), new Map()];
  for (const [, pid, call] of trace.matchAll(/^\[pid +(\d+)\] (\w+)\(/gm)) {
    made.set(`${pid} ${call}`, (made.get(`${pid} ${call}`) ?? 0) + 1);
    if (!SPARED.has(call)) most.set(call, Math.max(most.get(call) ?? 0, made.get(`${pid} ${call}`)));
  }
  return most;
}

test('a failure at any step of a launch is named, and leaves nothing', async (t) => {
  const { api, daemon, installation } = await startApi(t, { policies: { default: { warm: 0 } } });
  const launcher = programOf(daemon, 'launcher');
  installation.writeFile('data/file', 'mounted');
  const policy = { warm: 0, mounts: [{ source: `${installation.dir}/data`, target: '/data' }] };
  await installation.succeed(['rm', (await installation.succeed(['create', '--policy', installation.writeFile('p.json', policy)])).trim()]);

  let reply;
  const create = async () => (reply = await api.ask('POST', '/v1/sandboxes', { json: { policy } }));
  const lookAndDelete = async ({ id }) => {
    const limits = host.cgroups([id]).flatMap((dir) => LIMIT_FILES.map((name) => host.contents(`${dir}/${name}`)));
    const look = (await shOk(api, { id }, LOOK)) + limits.join('');
    await api.call('DELETE', `/v1/sandboxes/${id}`);
    return look;
  };
  const calls = countCalls(await traced(launcher, [], create));
  const whole = await lookAndDelete(reply.json);

  const messages = new Set();
  for (const [call, count] of calls) {
    for (let nth = 1; nth <= count; nth++) {
      await traced(launcher, [`--trace=${call}`, `--inject=${call}:error=EIO:when=${nth}`], create);
      if (reply.status === 201) assert.equal(await lookAndDelete(reply.json), whole, `${call} ${nth}`);
      else messages.add(reply.json.error.message);
      await untilKept(installation, { records: 0, layers: 0 });
    }
  }

  // The worker's own calls of these kinds may fail first, so the counting begins at a stop just before.
  for (const [stop, ...faults] of [
    ['seccomp:signal=STOP:when=2', 'capset:error=EIO'],
    ['sethostname:signal=STOP', 'fsopen:error=EIO:when=1'],
    ['socketpair:signal=STOP:when=1', 'write:error=EIO:when=1', 'sched_setaffinity:delay_enter=2s:when=1'],
  ]) {
    let [pid, creation] = [];
    await traced(launcher, [`--inject=${stop}`], async (tracer) => {
      creation = create();
      [, pid] = await tracer.until(() => /(\d+)\] --- stopped by SIGSTOP/.exec(tracer.stderr), { what: 'a stop' });
    });
    await traced(pid, faults.map((fault) => `--inject=${fault}`), () => process.kill(+pid, 'SIGCONT') && creation);
    messages.add(reply.json.error.message);
  }

  const causes = /Input\/output error|Operation not permitted|cover .*: No such file|disk: Invalid cross-device link|the launcher has gone/;
  for (const message of messages) assert.match(message, causes);
  const steps = [...stepsIn('spawn.c'), ...stepsIn('jail.c')].filter((step) => !IDLE.includes(step));
  assert(steps.length > 20);
  assert.deepEqual(steps.filter((step) => ![...messages].some((message) => message.includes(`: ${step}: `))), []);
  await installation.assertNothingLeft();
  assert.deepEqual(restartsOf(daemon), []);
});
