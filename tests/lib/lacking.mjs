// Prefixes for `through`, behind which the host seems to lack something. The host is not changed.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { repository } from './installation.mjs';

export const AS_NOBODY = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'];

/** Runs `script` first, in a private mount namespace. */
export function afterMounting(script) {
  const shell = ['sh', '-ec', `${script}; exec "$@"`, 'sh'];
  return ['unshare', '--mount', '--propagation=private', ...shell];
}

export const NO_CGROUPS = afterMounting('mount -t tmpfs none /sys/fs/cgroup');
export const READ_ONLY_CGROUPS = afterMounting(
  'findmnt -nlo TARGET -t cgroup,cgroup2 | xargs -n 1 mount -o remount,bind,ro',
);
export const NO_LOOP_DEVICES = afterMounting(
  'mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3',
);
export const NO_MKFS = afterMounting('mount --bind /dev/null /sbin/mkfs.ext4');

/** The system call fails with `errno`, a number. */
export function withoutCall(installation, call, errno) {
  const program = path.join(installation.dir, 'without-call');
  const source = path.join(repository, 'tests/fixtures/without_call.c');
  if (!fs.existsSync(program)) execFileSync('cc', ['-o', program, source, '-lseccomp']);
  return [program, call, String(errno)];
}
