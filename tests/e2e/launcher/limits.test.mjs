// Each limit bites, the sandbox answers afterwards, and its neighbour never notices.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { Installation, host, scaled, slowness, until } from '../../lib/index.mjs';
import { OpenSandbox } from '../../lib/open-sandbox.mjs';

const MiB = 2 ** 20;
const NO_SPACE = /No space left on device/;

/** The buffer is filled, so the memory is really used. */
const allocate = (mebibytes) => `dd if=/dev/zero of=/dev/null bs=${mebibytes}M count=1 status=none`;

/** A file of the sandbox's cgroup, by its name on v2 or on v1. */
function groupFile(sandbox, ...names) {
  const files = host.cgroups([sandbox.id]).flatMap((dir) => names.map((name) => `${dir}/${name}`));
  const file = files.find((candidate) => fs.existsSync(candidate));
  return file && fs.readFileSync(file, 'utf8').trim();
}

function memoryKills(sandbox) {
  const events = groupFile(sandbox, 'memory.events', 'memory.oom_control');
  return Number(/^oom_kill (\d+)/m.exec(events)[1]);
}

/** The cores that two busy loops get, from their CPU time against the wall's. */
async function coresUsed(sandbox) {
  const times = await sandbox.succeed(`TIMEFORMAT='%R %U %S'
    spin() { while ((SECONDS < 4)); do :; done; }
    time { spin & spin; wait; }`);
  const [wall, user, system] = times.split(' ').map(Number);
  return (user + system) / wall;
}

test('limits', async (t) => {
  const installation = Installation.for(t);
  const neighbour = await OpenSandbox.start(installation);
  const bystander = await neighbour.succeed('echo kept > file; sleep 9999 &>/dev/null & echo $!');

  async function assertUnharmed(sandbox) {
    const everyday = `${allocate(4)} && head -c 1M /dev/zero > new && rm new && echo well`;
    assert.equal(await sandbox.succeed(everyday), 'well');
  }

  async function assertNeighbourUnharmed() {
    await assertUnharmed(neighbour);
    assert.equal(await neighbour.succeed(`kill -0 ${bystander} && cat file`), 'kept');
    assert.equal(memoryKills(neighbour), 0);
  }

  const limitTest = (name, body) =>
    t.test(name, async () => {
      await body();
      await assertNeighbourUnharmed();
    });

  const sandboxTest = (name, resources, body) =>
    limitTest(name, async () => {
      const sandbox = await OpenSandbox.start(installation, { policy: { resources } });
      await body(sandbox);
      await assertUnharmed(sandbox);
      await sandbox.close();
    });

  await limitTest('of two commands that end with 137, one ran out of memory', async () => {
    const flags = ['--memory', '128M'];
    const greedy = await installation.run(`${allocate(64)} && echo fits; ${allocate(512)}`, {
      flags,
    });
    assert.deepEqual([greedy.status, greedy.stdout], [137, 'fits\n']);
    assert.match(greedy.stderr, /^sandboxd: .*out of memory \(limit 128MiB\); --memory/m);

    const killed = await installation.run('kill -9 $$', { flags });
    assert.deepEqual([killed.status, killed.stderr], [137, '']);
  });

  const modest = { cpu: 1, memory: '256MiB' };
  await sandboxTest('programs see their true size, and too many die', modest, async (sandbox) => {
    const sizes = `nproc; free -m | awk '{ print $2 }' | tail -n 2
      node -p 'os.availableParallelism()'`;
    assert.equal(await sandbox.succeed(sizes), '1\n256\n0\n1');

    // Each worker holds its memory while it waits to write, until all have theirs or are dead.
    const workers = (count) => `for i in $(seq ${count}); do
        dd if=/dev/zero bs=30M count=1 status=none \\
          > >(read -rd ''; touch done.$i; exec sleep 999) &
        pids+=($!)
      done
      until [ $(ls | wc -l) = ${count} ]; do sleep 0.2; done; rm done.*
      pgrep -cxr S,R,D dd; kill \${pids[@]}; pkill -x sleep; wait`;
    const survivors = async (count) =>
      Number(await sandbox.succeed(`exec 2>/dev/null; ${workers(count)}`));
    assert.equal(await survivors(4), 4);
    assert.equal(memoryKills(sandbox), 0);
    assert((await survivors(20)) <= 256 / 30);
    assert(memoryKills(sandbox) >= 20 - 256 / 30);
  });

  const small = { memory: '64MiB' };
  await sandboxTest('memory that no kill would free is bounded', small, async (sandbox) => {
    const swap = groupFile(sandbox, 'memory.swap.max');
    const withSwap = groupFile(sandbox, 'memory.memsw.limit_in_bytes');
    const hostHasNone = /^SwapTotal: +0 /m.test(fs.readFileSync('/proc/meminfo', 'utf8'));
    if (swap ?? withSwap) assert.equal(Number(swap ?? withSwap - 64 * MiB), 0);
    else assert(hostHasNone);

    await sandbox.succeed('head -c 8M /dev/zero > /dev/shm/file');
    await sandbox.refuse('head -c 64M /dev/zero > /dev/shm/file', NO_SPACE);
    await sandbox.refuse('for i in {1..5000}; do : > /dev/shm/$i || exit; done', NO_SPACE);
    await sandbox.refuse('for i in {1..32}; do ipcmk -M 2M || exit; done', NO_SPACE);
    await sandbox.refuse('for i in {1..32}; do ipcmk -Q || exit; done', NO_SPACE);
    await sandbox.refuse('for i in {1..32}; do ipcmk -S 2000 || exit; done', NO_SPACE);
    // Here too, because this suite also runs on cgroup v2.
    const shared = await sandbox.succeed(`sleep 1; awk '/^Shmem:/ { print $2 }' /proc/meminfo`);
    assert(shared >= 32 * 1024 && shared < 34 * 1024, `${shared} KiB are shared`);
    const held = await sandbox.succeed(`stat -c %s /dev/shm/file
      ipcs -m | awk '/^0x/ { sum += $5 } END { print sum }'`);
    const [inFiles, inSegments] = held.split('\n').map(Number);
    assert(inFiles === 32 * MiB && inSegments >= 8 * MiB && inSegments <= 16 * MiB, held);
    assert.equal(memoryKills(sandbox), 0);
  });

  const tiny = { memory: '32MiB' };
  await sandboxTest('writing far more than fits in memory kills nothing', tiny, async (sandbox) => {
    const mebibytes = Math.max(1024 / slowness, 128).toFixed();
    await sandbox.succeed(`dd if=/dev/zero of=big bs=1M count=${mebibytes} status=none &&
      head -c 64M big | split -b 16K -a 4 && cp big copy && cmp big copy`);
    assert.equal(memoryKills(sandbox), 0);
  });

  await sandboxTest('CPU time is held to the share', { cpu: 0.1 }, async (sandbox) => {
    const bound = 0.13;
    const used = await coresUsed(sandbox);
    assert(used > 0 && used < bound, `it used ${used} cores`);
    const exceeds = async () => (await coresUsed(neighbour)) > 2 * bound;
    await until(exceeds, { what: 'a sandbox with a whole core to use more' });
  });

  await sandboxTest('processes are counted', { pids: 32 }, async (sandbox) => {
    const forks = `python3 -c 'import os, signal
children = []
try:
    for _ in range(64):
        children.append(os.fork() or signal.pause())
except BlockingIOError:
    print("EAGAIN", end=" ")
print(len(children))
for child in children:
    os.kill(child, signal.SIGKILL)
    os.wait()'`;
    assert.match(await sandbox.succeed(forks), /^EAGAIN (2\d|3[01])$/);
    assert.equal(await neighbour.succeed(forks), '64');
  });

  await sandboxTest(
    'the disk holds so many bytes and files',
    { disk: '16MiB' },
    async (sandbox) => {
      await sandbox.succeed('head -c 8M /dev/zero > big');
      await sandbox.refuse('head -c 32M /dev/zero > big', NO_SPACE);
      for (const dir of ['/tmp', '/home/user', '/etc'])
        await sandbox.refuse(`sudo dd if=/dev/zero of=${dir}/more bs=1M count=8`, NO_SPACE);
      await neighbour.succeed('head -c 32M /dev/zero > big && rm big');
      await sandbox.succeed('rm big && sudo rm -f {/tmp,/home/user,/etc}/more');

      await sandbox.refuse(
        'mkdir many; for i in {1..20000}; do : > many/$i || exit; done',
        NO_SPACE,
      );
      const free = await sandbox.succeed("stat -f -c '%d %a' .");
      assert.match(free, /^0 \d{4}$/, 'it is out of inodes, with blocks to spare');
      await sandbox.succeed('rm -r many');
    },
  );

  await limitTest('a CPU budget counts work, not waiting', async () => {
    const seconds = scaled(500) / 1000;
    const script = `sleep ${2 * seconds}; echo waited; while :; do :; done`;
    const policy = { budget: { cpu_time: seconds } };
    const { status, stdout, stderr } = await installation.run(script, { policy });
    assert.deepEqual([status, stdout], [137, 'waited\n']);
    assert.match(stderr, /^sandboxd: .*cpu_time budget.*budget\.cpu_time sets it\n$/);
  });

  await limitTest('a lifetime counts waiting too', async () => {
    const begun = performance.now();
    const lifetime = scaled(2000);
    const policy = { budget: { lifetime: `${lifetime}ms` } };
    const { status, stdout, stderr } = await installation.run('echo begun; sleep 999', { policy });
    assert.deepEqual([status, stdout], [137, 'begun\n']);
    assert.match(stderr, /^sandboxd: .*lifetime budget.*budget\.lifetime sets it\n$/);
    assert(performance.now() - begun >= lifetime);
  });
});
