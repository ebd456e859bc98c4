// Files for snapshots to hold.
import assert from 'node:assert/strict';
import { shOk } from '../../lib/index.mjs';

export const MiB = 2 ** 20;

/** Shell text that writes a file of random bytes for each MiB. */
export const writingChanges = (mebibytes) => `head -c ${mebibytes}M /dev/urandom | split -a 4 -b 1M`;
export const FIRST_FILE = 'xaaaa';

export const writeChanges = (subject, sandbox, mebibytes) =>
  shOk(subject.api, sandbox, writingChanges(mebibytes), { timeout: '10m' });

export function assertHolds(snapshot, mebibytes) {
  assert(snapshot.disk_bytes >= mebibytes * MiB, `the snapshot has ${snapshot.disk_bytes} bytes`);
}
