// Snapshots after a small change, restores and diffs, and what a long history or a database does to them.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { startBackground } from '../../lib/commands.mjs';
import { poolBytes } from '../../lib/disks.mjs';
import { shOk } from '../../lib/index.mjs';
import { fork, routeOf, take } from '../../lib/snapshots.mjs';
import { FIRST_FILE, MiB, assertHolds, writeChanges, writingChanges } from '../lib/changes.mjs';
import { amount, compare } from '../lib/figures.mjs';
import { requestLaps, timeScript } from '../lib/stopwatch.mjs';
import { COLD, Subject, exitedWell, flushDisks } from '../lib/subject.mjs';

const ROUNDS = 20;
const SMALL = 20;
const CHANGE = 'head -c 1024 /dev/urandom >>note';
const OVERWRITES = `python3 -c '
import os, random
file = os.open("table", os.O_RDWR)
for _ in range(10000):
    os.pwrite(file, os.urandom(4096), random.randrange(os.fstat(file).st_size // 4096) * 4096)
os.fsync(file)'`;
/** Writes until it is told to end, and prints its longest write in ms. */
const WRITER = `python3 -c '
import os, time
file, longest = os.open("written", os.O_WRONLY | os.O_CREAT), 0
open("/dev/shm/begun", "w")
while not os.path.exists("/dev/shm/end"):
    began = time.perf_counter()
    os.pwrite(file, b"x", 0)
    longest = max(longest, time.perf_counter() - began)
    time.sleep(0.0002)
print(longest * 1000, file=open("/dev/shm/longest", "w"))'`;

function timeSnapshot(subject, sandbox) {
  const [lap] = requestLaps(subject.socket, [['POST', `${sandbox.route}/snapshots`, {}]]);
  assert(lap.succeeded, lap.text);
  return { ms: lap.ms, snapshot: JSON.parse(lap.text) };
}

async function timeChanged(subject, sandbox) {
  await shOk(subject.api, sandbox, CHANGE);
  const { ms, snapshot } = timeSnapshot(subject, sandbox);
  assert(snapshot.added_bytes > 0);
  return ms;
}

async function prepare(subject, mebibytes) {
  const sandbox = await subject.api.create(COLD);
  await writeChanges(subject, sandbox, mebibytes);
  sandbox.first = await take(subject.api, sandbox);
  assertHolds(sandbox.first, mebibytes);
  return sandbox;
}

async function repeat(count, act) {
  const results = [];
  while (results.length < count) results.push(await act());
  return results;
}

function timeCopy(scope, mebibytes) {
  const [source, target] = [scope.makeDirectory(), scope.makeDirectory()];
  execFileSync('sh', ['-c', writingChanges(mebibytes)], { cwd: source });
  return repeat(3, () => {
    flushDisks();
    const ms = timeScript('cp -r "$1" "$2"; sync -f "$2"', [source, `${target}/copy`]);
    assert.equal(fs.readdirSync(`${target}/copy`).length, mebibytes);
    fs.rmSync(`${target}/copy`, { recursive: true });
    return ms;
  });
}

async function timeBesideWriter(subject, sandbox) {
  const { api } = subject;
  await startBackground(api, sandbox, WRITER);
  await shOk(api, sandbox, 'until [ -e /dev/shm/begun ]; do sleep 0.01; done');
  const { ms } = timeSnapshot(subject, sandbox);
  const wait = await shOk(api, sandbox, 'cd /dev/shm; touch end; until [ -s longest ]; do sleep 0.01; done; cat longest; rm *');
  return { ms, wait: Number(wait) };
}

function timeRestore(subject, sandbox) {
  const [lap] = requestLaps(subject.socket, [
    ['POST', `${sandbox.route}/restore`, { snapshot: sandbox.first.id }],
    ['POST', `${sandbox.route}/commands`, { command: ['test', '-s', FIRST_FILE, '-a', '!', '-e', 'note'] }],
  ]);
  assert(exitedWell(lap), lap.text);
  return lap.ms;
}

function timeDiff(subject, sandbox) {
  const [lap] = requestLaps(subject.socket, [['GET', `${sandbox.route}/diff?from=${sandbox.first.id}`, {}]]);
  assert.match(lap.text, /workspace\/note/);
  return lap.ms;
}

async function measureChanges(scope, subject, size) {
  const [small, large] = [await prepare(subject, SMALL), await prepare(subject, size)];
  const used = () => (flushDisks(), fs.existsSync(`${subject.installation.state}/disks.xfs`) ? poolBytes(subject.installation.state) : 0);
  const before = used();
  const times = await scope.interleave(
    {
      small: () => timeChanged(subject, small),
      large: () => timeChanged(subject, large),
    },
    { rounds: ROUNDS },
  );
  const stored = (used() - before) / (2 * times.large.length) || (await take(subject.api, large)).added_bytes;
  const unchanged = await repeat(ROUNDS, () => timeSnapshot(subject, large).ms);
  const diffs = await repeat(ROUNDS, () => timeDiff(subject, large));
  const busy = await repeat(5, () => timeBesideWriter(subject, large));
  const { restore, create } = await scope.interleave(
    {
      restore: async () => (await shOk(subject.api, large, CHANGE), timeRestore(subject, large)),
      create: () => subject.timeCreate(COLD),
    },
    { rounds: ROUNDS, warmUps: 2 },
  );
  await subject.remove([small, large]);

  const name = `Snapshot of ${size} MiB after a change of 1 KiB`;
  return {
    comparisons: [
      compare(name, times.large, `of ${SMALL} MiB`, times.small, { atMost: 2 }),
      compare(name, times.large, '`cp`, `sync`', await timeCopy(scope, size), { atMost: 0.02 }),
      compare(`Snapshot of ${size} MiB with no change`, unchanged, 'after a change', times.large),
      compare('The longest write during a snapshot', busy.map(({ wait }) => wait), 'that snapshot', busy.map(({ ms }) => ms), { atMost: 1 }),
      compare(`Restore ${size} MiB`, restore, 'a cold create', create, { atMost: 3 }),
      compare(`Diff of one file among ${size}`, diffs, 'a cold create', create),
    ],
    amounts: [amount('MiB that a snapshot stores after a change of 1 KiB', stored / MiB, { atMost: 5 })],
  };
}

async function measureInherited(scope, subject) {
  const making = (dir) => `mkdir ${dir}; cd ${dir}; seq 5000 | split -a 4 -l 1; sync`;
  const source = await subject.api.create(COLD);
  await shOk(subject.api, source, making('inherited'));
  const laps = await repeat(5, async () => {
    const [copy] = await fork(subject.api, source);
    await shOk(subject.api, copy, making('own'));
    const lap = ['inherited', 'own'].map((dir) => subject.timeExec(copy, ['chmod', '-R', 'g+w', dir]));
    await subject.api.call('DELETE', routeOf(copy));
    return lap;
  });
  await subject.remove([source]);
  return compare('`chmod -R` of 5,000 inherited files', laps.map(([ms]) => ms), 'of its own', laps.map(([, ms]) => ms), { atMost: 3 });
}

async function measureFragmented(scope, subject, size) {
  const sandbox = await subject.api.create(COLD);
  await shOk(subject.api, sandbox, `head -c ${size}M /dev/urandom >table`, { timeout: '10m' });
  await take(subject.api, sandbox);
  const whole = await repeat(5, () => timeChanged(subject, sandbox));
  await shOk(subject.api, sandbox, OVERWRITES, { timeout: '10m' });
  await take(subject.api, sandbox);
  const fragmented = await repeat(5, () => timeChanged(subject, sandbox));
  await subject.remove([sandbox]);
  return compare(`Snapshot of ${size} MiB after 10,000 scattered overwrites`, fragmented, 'before them', whole);
}

async function measureHistory(scope, subject) {
  const count = scope.sized(1000);
  const sandbox = await subject.api.create({ ...COLD, checkpoints: { every: 'call', keep: count } });
  const script = (n) => ['sh', '-c', `head -c 1024 /dev/urandom >${n}`];
  const times = [];
  // The listing is answered once the command has its checkpoint.
  for (let n = 0; n < count; n++) {
    const requests = [['POST', `${sandbox.route}/commands`, { command: script(n) }], ['GET', '/v1/snapshots?limit=1', {}]];
    times.push(requestLaps(subject.socket, requests, { pauseMs: 0 })[0].ms);
    await scope.checkInterruption();
  }
  const { snapshots } = await subject.api.call('GET', `/v1/snapshots?kind=checkpoint&limit=1000`);
  assert.equal(snapshots.length, count);
  await subject.remove([sandbox]);
  return compare(`A command and its checkpoint, the last 20 of ${count}`, times.slice(-20), 'the first 20', times.slice(0, 20));
}

export default async function measure(scope) {
  const subject = await new Subject(scope).serve();
  const size = scope.sized(2048);
  const { comparisons, amounts } = await measureChanges(scope, subject, size);
  comparisons.push(await measureInherited(scope, subject), await measureFragmented(scope, subject, Math.round(size / 2)), await measureHistory(scope, subject));
  return { comparisons, amounts };
}
