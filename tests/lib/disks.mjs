// Reaching the files of disks and layers, which lie in the disk pool where the host has no reflinks.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { contents, entries, link, loopDevices } from './host.mjs';

export const POOL = 'disks.xfs';

const poolDevice = (state) => loopDevices(`${path.basename(path.dirname(state))}/state/${POOL}`)[0]?.split(' ')[0];

function numbersOf(file) {
  const { dev } = fs.statSync(file, { bigint: true, throwIfNoEntry: false }) ?? { dev: 0n };
  return `${(dev >> 8n) & 0xfffn}:${(dev & 0xffn) | ((dev >> 12n) & 0xfff00n)}`;
}

/** The daemon's own launcher. A worker of its may end before the path is used. */
function isLasting(pid) {
  const parent = /^PPid:\s+(\d+)/m.exec(contents(`/proc/${pid}/status`))?.[1];
  return contents(`/proc/${parent}/comm`) === 'sandboxd\n' && !contents(`/proc/${pid}/cmdline`).includes('--private');
}

/** A path to the pool's root, by way of a launcher that has it open. Undefined if there is none. */
export function poolRoot(state) {
  const device = poolDevice(state);
  if (!device) return undefined;
  const numbers = contents(`/sys/block/${device}/dev`).trim();
  return entries('/proc')
    .filter((pid) => /^\d+$/.test(pid) && contents(`/proc/${pid}/comm`).startsWith('sandboxd-launch'))
    .sort((a, b) => Number(isLasting(b)) - Number(isLasting(a)))
    .flatMap((pid) => entries(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`))
    .find((file) => link(file) === '/' && numbersOf(file) === numbers);
}

/** The names in the pool, which is mounted for a moment if no daemon has it. */
export function pooled(state) {
  const root = poolRoot(state);
  const file = path.join(state, POOL);
  if (root || !fs.existsSync(file)) return root ? entries(root).filter((name) => name.includes('.')) : [];
  const device = poolDevice(state);
  const mount = device ? `mount -o discard,nouuid /dev/${device} /mnt` : 'mount -o loop,nouuid "$0" /mnt';
  const names = execFileSync('unshare', ['-m', 'sh', '-c', `${mount} && ls /mnt; umount /mnt`, file], { encoding: 'utf8' });
  return names.split('\n').filter((name) => name.includes('.'));
}

/** `dir` is "sandboxes/ID" or "layers/ID". A file in the pool can be reached only while the daemon runs. */
export function diskFile(state, dir) {
  const own = path.join(state, dir, 'disk.ext4');
  const root = !fs.existsSync(own) && poolRoot(state);
  return root ? `${root}/${dir.startsWith('layers/') ? 'layer' : 'disk'}.${path.basename(dir)}` : own;
}

export const hasDisk = (state, id) =>
  fs.existsSync(path.join(state, 'sandboxes', id)) &&
  (fs.existsSync(path.join(state, 'sandboxes', id, 'disk.ext4')) || pooled(state).includes(`disk.${id}`));

/** The loop devices that carry the pooled disks of these ids. */
export const pooledDevices = (ids) =>
  [...loopDevices(' /disk.'), ...loopDevices(' /layer.')].filter((device) => ids.has(/\.(\w+)/.exec(device)[1]));

/** What the pool takes of the host's disk. */
export const poolBytes = (state) => fs.statSync(path.join(state, POOL)).blocks * 512;
