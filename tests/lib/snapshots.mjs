// Pieces for the tests of snapshots, forks and migrations.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { shOk } from './commands.mjs';
import { entries } from './host.mjs';
import { until } from './wait.mjs';

export const AS_ROOT = { user: 'root' };

export const routeOf = (sandbox) => `/v1/sandboxes/${sandbox.id}`;

export const take = (api, sandbox, name) =>
  api.call('POST', `${routeOf(sandbox)}/snapshots`, name ? { name } : {});

export const fork = async (api, sandbox, request = {}) =>
  (await api.call('POST', `${routeOf(sandbox)}/fork`, request)).sandboxes;

/**
 * Shell text that lists all that is beneath the working directory: types, modes, owners, links and
 * contents, and with `times` when each was changed.
 */
export const listing = ({ times = true } = {}) => `
  { find . -mindepth 1 ! -type d -printf '%p %y %m %U:%G %n %s %l${times ? ' %T@' : ''}\\n'
    find . -mindepth 1 -type d -printf '%p %y %m %U:%G${times ? ' %T@' : ''}\\n'
    find . -type f -size -20M -exec md5sum {} +; } | LC_ALL=C sort | cat -v`;

export const listed = (api, sandbox, dirs, options) =>
  shOk(api, sandbox, dirs.map((dir) => `cd ${dir} && ${listing(options)}`).join('\n'), AS_ROOT);

/** The layers that no image has. */
export function snapshotLayers(installation) {
  const layers = path.join(installation.state, 'layers');
  const hasImage = (id) =>
    entries(path.join(layers, id, 'users')).some((user) => user.startsWith('image.'));
  return entries(layers).filter((id) => !hasImage(id));
}

/** Waits until the launcher keeps just that many disks and layer pins, and that many layers. */
export function untilKept(installation, { records, layers }) {
  const counts = () => ({
    records: entries(path.join(installation.state, 'sandboxes')).length,
    layers: snapshotLayers(installation).length,
  });
  return until(() => counts().records === records && counts().layers === layers, {
    what: () => `${records} records and ${layers} layers, not ${JSON.stringify(counts())}`,
  });
}

/** Whether the launcher's note says that the sandbox's disk is frozen. */
export function isFrozen(installation, sandbox) {
  const FROZEN_AT = 12;
  const note = fs.readFileSync(path.join(installation.state, 'sandboxes', sandbox.id, 'run'));
  return note.readUInt32LE(FROZEN_AT) !== 0;
}

/** Run as root: one of each kind of change, to the image's files and to new ones. */
export const CHANGES = `set -e
  cd /workspace
  mkdir -p tree/deep/er empty
  echo one > tree/one; ln tree/one tree/deep/same; ln -s ../nowhere tree/link; mkfifo tree/fifo
  echo odd > "tree/new
line é $(printf '\\377')"
  echo wide > tree/é; ln tree/é tree/e\u0301; ln -s é tree/名
  echo own > tree/owned; chown 42:4 tree/owned; chmod 4750 tree/owned
  truncate -s 1G tree/holes; echo middle | dd of=tree/holes bs=1M seek=500 conv=notrunc status=none
  echo mine > /home/user/.own
  echo more >> /etc/debian_version; chmod 600 /etc/issue; rm /etc/issue.net
  touch -r /etc/host.conf /tmp/time; tr a-z A-Z < /etc/host.conf > /tmp/upper
  cat /tmp/upper > /etc/host.conf; touch -r /tmp/time /etc/host.conf
  python3 -c 'import os; os.rename("/etc/apt", "/etc/renamed")'
  rm -r /etc/skel; mkdir /etc/skel; echo fresh > /etc/skel/only
  rm -r /etc/ssh; echo file > /etc/ssh
  rm /etc/shells; mkdir /etc/shells; echo inner > /etc/shells/inner
  rm -r /etc/terminfo; ln -s /tmp /etc/terminfo
  python3 -c 'import os, struct
entries = [(1, 7, -1), (2, 5, 42), (4, 5, -1), (16, 5, -1), (32, 0, -1)]
acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
os.setxattr("tree", "system.posix_acl_default", acl)
os.setxattr("tree/deep", "system.posix_acl_access", acl)
os.setxattr("tree", "user.note", b"kept")
os.setxattr("tree/one", "security.capability", struct.pack("<5I", 0x2000001, 1 << 10, 0, 0, 0))'`;
export const CHANGED_DIRS = ['/workspace', '/home', '/etc'];

/** The extended attributes of what CHANGES made. */
export async function attributesOf(api, sandbox) {
  const script = `import os
for path in "tree", "tree/deep", "tree/deep/er", "tree/one", "tree/owned":
    print(path, sorted((name, os.getxattr(path, name)) for name in os.listxattr(path)))`;
  const text = await shOk(api, sandbox, ['python3', '-c', script], AS_ROOT);
  assert.match(text, /acl_default.*user\.note.*acl_access.*security\.capability/s);
  return text;
}

export const restore = (api, sandbox, snapshot) => api.call('POST', `${routeOf(sandbox)}/restore`, { snapshot });

export const grow = (api, sandbox, disk) => api.call('PATCH', `${routeOf(sandbox)}/policy`, { resources: { disk } });

/** As lines of `sandboxd diff`. */
export async function diff(api, sandbox, query) {
  const { changes } = await api.call('GET', `${routeOf(sandbox)}/diff`, undefined, { query });
  return changes.map(({ kind, path: changed }) => `${kind[0].toUpperCase()} ${changed}`);
}

export const snapshotsOf = async (api, sandbox, kind) =>
  (await api.call('GET', '/v1/snapshots', undefined, { query: { sandbox: sandbox.id, limit: 1000, ...(kind && { kind }) } })).snapshots;
