// Forking a snapshot and waking a stopped sandbox, beside a cold create, each up to its first command.
import { take } from '../../lib/snapshots.mjs';
import { FIRST_FILE, assertHolds, writeChanges } from '../lib/changes.mjs';
import { compare } from '../lib/figures.mjs';
import { COLD, Subject, flushDisks } from '../lib/subject.mjs';

const ROUNDS = 40;
const TARGET = { atMost: 1.25 };
const FIND_CHANGES = ['test', '-s', FIRST_FILE];

async function prepareSnapshot(subject, mebibytes) {
  const source = await subject.api.create(COLD);
  await writeChanges(subject, source, mebibytes);
  const snapshot = await take(subject.api, source);
  assertHolds(snapshot, mebibytes);
  await subject.remove([source]);
  return { snapshot: snapshot.id };
}

export default async function measure(scope) {
  const subject = await new Subject(scope).serve();
  const largeMebibytes = scope.sized(2048);
  const [small, large] = [await prepareSnapshot(subject, 1), await prepareSnapshot(subject, largeMebibytes)];
  const sleeper = await subject.api.create(COLD);
  const stop = () => subject.api.call('POST', `${sleeper.route}/stop`);
  await writeChanges(subject, sleeper, 1);
  await stop();
  flushDisks();
  await subject.noteRest();

  const times = await scope.interleave(
    {
      create: () => subject.timeCreate(COLD, ['test', '-s', '/etc/passwd']),
      small: () => subject.timeCreate(small, FIND_CHANGES),
      large: () => subject.timeCreate(large, FIND_CHANGES),
      async wake() {
        const ms = subject.timeExec(sleeper, FIND_CHANGES);
        await stop();
        return ms;
      },
    },
    { rounds: ROUNDS, warmUps: 3, settle: subject.settle },
  );
  const largeFork = `Fork a snapshot of ${largeMebibytes} MiB`;
  return {
    comparisons: [
      compare('Wake a stopped sandbox', times.wake, 'a cold create', times.create, TARGET),
      compare('Fork a snapshot of 1 MiB', times.small, 'a cold create', times.create, TARGET),
      compare(largeFork, times.large, 'a cold create', times.create, TARGET),
      compare(largeFork, times.large, 'a fork of 1 MiB', times.small, TARGET),
    ],
  };
}
