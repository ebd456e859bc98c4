// Taking a snapshot, beside `cp` and `sync` of as much.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { MiB, assertHolds, writeChanges, writingChanges } from '../lib/changes.mjs';
import { compare } from '../lib/figures.mjs';
import { requestLaps, timeScript } from '../lib/stopwatch.mjs';
import { COLD, Subject, flushDisks } from '../lib/subject.mjs';

const ROUNDS = 3;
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

function timeCopy(dir, afterWriting) {
  const [source, copy] = [`${dir}/source`, `${dir}/copy`];
  fs.mkdirSync(source);
  execFileSync('sh', ['-c', writingChanges(MEBIBYTES)], { cwd: source });
  afterWriting();
  const ms = timeScript('cp -r "$1" "$2"; sync -f "$2"', [source, copy]);
  const sizes = fs.readdirSync(copy).map((name) => fs.statSync(`${copy}/${name}`).size);
  assert.deepEqual(sizes, Array(MEBIBYTES).fill(MiB));
  for (const tree of [source, copy]) fs.rmSync(tree, { recursive: true });
  return ms;
}

export default async function measure(scope) {
  const [subject, dir] = [await new Subject(scope).serve(), scope.makeDirectory()];
  const comparisons = [];
  for (const [state, afterWriting] of Object.entries({ 'just written': () => {}, 'on disk': flushDisks })) {
    const { ours, theirs } = await scope.interleave(
      { ours: () => timeSnapshot(subject, afterWriting), theirs: () => timeCopy(dir, afterWriting) },
      { rounds: ROUNDS, settle: subject.settleDisks },
    );
    comparisons.push(compare(`Snapshot of ${MEBIBYTES} MiB, ${state}`, ours, '`cp`, `sync`', theirs, { atMost: 2 }));
  }
  return { comparisons };
}
