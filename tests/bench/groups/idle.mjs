// What idle sandboxes cost the host, in memory and in wake-ups.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { pooledDevices } from '../../lib/disks.mjs';
import { cgroups, childrenOf, entries, loopDevices, processStatus, processesIn } from '../../lib/host.mjs';
import { sleep } from '../../lib/index.mjs';
import { amount } from '../lib/figures.mjs';
import { loopNumbers } from '../lib/loop-devices.mjs';
import { Subject, flushDisks } from '../lib/subject.mjs';

const SANDBOXES = 300;
const QUIET_SECONDS = 10;
/** Past the journal's commit interval. */
const CALMING_MS = 6000;
const KERNEL_THREADS_PARENT = 2;

async function calmDown() {
  flushDisks();
  await sleep(CALMING_MS);
}

/** Free pages that wait on a CPU's own list, which can be hundreds of MiB, are not in /proc/meminfo. */
function mebibytesOnCpuLists() {
  const counts = [...fs.readFileSync('/proc/zoneinfo', 'utf8').matchAll(/^ +count: +(\d+)/gm)];
  const pageSize = Number(execFileSync('getconf', ['PAGESIZE']));
  return (counts.reduce((sum, [, pages]) => sum + Number(pages), 0) * pageSize) / 2 ** 20;
}

function hostMebibytes() {
  const listed = mebibytesOnCpuLists();
  const text = fs.readFileSync('/proc/meminfo', 'utf8');
  const read = (key) => Number(new RegExp(`^${key}: +(\\d+)`, 'm').exec(text)[1]) / 1024 + listed;
  return { available: read('MemAvailable'), free: read('MemFree') };
}

const countFreeLoopDevices = () => loopNumbers().filter((number) => !fs.existsSync(`/sys/block/loop${number}/loop`)).length;

const withDescendants = (pid) => [pid, ...childrenOf(pid).flatMap(({ Pid }) => withDescendants(Pid))];

/** Each disk has a journal's thread, which bears its name, and a rescuer, which does not. */
function diskThreads(installation, earlierThreads) {
  const ids = new Set(entries(`${installation.state}/sandboxes`));
  const devices = new Set([...loopDevices(installation.dir), ...pooledDevices(ids)].map((line) => line.split(' ')[0]));
  const isOurs = ({ Pid, Name }) =>
    devices.has(/loop\d+/.exec(Name)?.[0]) || (Name.includes('ext4-') && !earlierThreads.has(Pid));
  return childrenOf(KERNEL_THREADS_PARENT).filter(isOurs).map(({ Pid }) => Pid);
}

/** By thread. */
function contextSwitches(pids) {
  const threads = pids.flatMap((pid) => entries(`/proc/${pid}/task`).map((id) => `${pid}/task/${id}`));
  const count = (status) => Number(status.voluntary_ctxt_switches) + Number(status.nonvoluntary_ctxt_switches);
  return new Map(threads.map((thread) => [thread, count(processStatus(thread))]));
}

/** Gives a function that counts the switches since now. */
function watchSwitches(pids) {
  const before = contextSwitches(pids);
  assert(before.size > 0, 'found no threads to watch');
  return () => [...contextSwitches(pids)].reduce((sum, [thread, count]) => sum + count - (before.get(thread) ?? 0), 0);
}

export default async function measure(scope) {
  const subject = await new Subject(scope).serve();
  const count = scope.sized(SANDBOXES);
  // These take up the devices that exist already, so that the others' are new, and counted.
  const ballast = await subject.populate(countFreeLoopDevices());
  const earlierThreads = new Set(childrenOf(KERNEL_THREADS_PARENT).map(({ Pid }) => Pid));
  await calmDown();
  const before = hostMebibytes();
  const sandboxes = await subject.populate(count);
  await calmDown();
  const after = hostMebibytes();
  assert(after.available < before.available, 'something else freed memory meanwhile; try on a quiet host');

  const inside = processesIn(cgroups([...ballast, ...sandboxes].map(({ id }) => id)));
  const groups = {
    'their processes': inside,
    'their kernel threads': diskThreads(subject.installation, earlierThreads),
    'the daemon': withDescendants(String(subject.daemon.pid)).filter((pid) => !inside.includes(pid)),
  };
  const watches = Object.entries(groups).map(([name, pids]) => [name, watchSwitches(pids)]);
  await sleep(QUIET_SECONDS * 1000);
  const wakeUps = watches.map(([name, countSwitches]) =>
    amount(`Wake-ups in ${QUIET_SECONDS} s with ${count} idle sandboxes: ${name}`, countSwitches(), { atMost: 0 }),
  );
  await subject.dismiss([...ballast, ...sandboxes]);
  return {
    amounts: [
      amount('MiB of available memory for an idle sandbox', (before.available - after.available) / count, { atMost: 2 }),
      amount('The same, with the caches that the kernel can reclaim', (before.free - after.free) / count),
      ...wakeUps,
    ],
  };
}
