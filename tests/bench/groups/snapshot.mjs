// Taking a snapshot, beside `cp` and `sync` of as much.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { MiB, assertHolds, writeChanges, writingChanges } from '../lib/changes.mjs';
import { compare } from '../lib/figures.mjs';
import { requestLaps, timeScript } from '../lib/stopwatch.mjs';
import { COLD, Subject, flushDisks } from '../lib/subject.mjs';

const ROUNDS = 5;
const MEBIBYTES = 200;

async function timeSnapshot(subject, afterWriting) {
  const sandbox = await subject.api.create(COLD);
  await writeChanges(subject, sandbox, MEBIBYTES);
  afterWriting();
  const [lap] = requestLaps(subject.socket, [['POST', `${sandbox.route}/snapshots`, {}]]);
  assert(lap.succeeded, lap.text);
  assertHolds(JSON.parse(lap.text), MEBIBYTES);
  await subject.remove([sandbox]);
  await subject.api.call('DELETE', `/v1/snapshots/${lap.id}`);
  return lap.ms;
}

function timeCopy(source, copy) {
  const ms = timeScript('cp -r "$1" "$2"; sync -f "$2"', [source, copy]);
  const sizes = fs.readdirSync(copy).map((name) => fs.statSync(`${copy}/${name}`).size);
  assert.deepEqual(sizes, Array(MEBIBYTES).fill(MiB));
  fs.rmSync(copy, { recursive: true });
  return ms;
}

export default async function measure(scope) {
  const subject = await new Subject(scope).serve();
  const [source, target] = [scope.makeDirectory(), scope.makeDirectory()];
  execFileSync('sh', ['-c', writingChanges(MEBIBYTES)], { cwd: source });
  const { copied, ...ours } = await scope.interleave(
    {
      'just written': () => timeSnapshot(subject, () => {}),
      'on disk': () => timeSnapshot(subject, flushDisks),
      copied: () => timeCopy(source, `${target}/copy`),
    },
    { rounds: ROUNDS, settle: subject.settleDisks },
  );
  return {
    comparisons: Object.entries(ours).map(([state, times]) =>
      compare(`Snapshot of ${MEBIBYTES} MiB, ${state}`, times, '`cp`, `sync`', copied, { atMost: 2 }),
    ),
  };
}
