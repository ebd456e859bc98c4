// Other sandboxes, each set up to run `true` on the default image's files and to stay in our cgroup.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { entries } from '../../lib/host.mjs';
import { Child, until } from '../../lib/index.mjs';
import { DEFAULT_ROOT } from './inputs.mjs';
import { pathOf, timeCommand } from './stopwatch.mjs';

const PODMAN_FILTER = '/usr/share/containers/seccomp.json';
const CPU_PERIOD_US = 100_000;
/** Those of the default policy. */
const LIMITS = {
  cpu: { quota: CPU_PERIOD_US, period: CPU_PERIOD_US },
  memory: { limit: 2 ** 30 },
  pids: { limit: 1024 },
};

/** Where the peers see their directory. Podman refuses a long path. */
const HOME = '/run/bench';

// crun refuses a host with both versions of cgroups. The peers' locks and sockets end with the tmpfs.
const PEERS_MOUNTS = `
  if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
  mount -t tmpfs peers /run
  mount -t tmpfs peers /dev/shm
  mkdir ${HOME}
  mount --bind "$0" ${HOME}
  echo ready
  exec cat`;

function mountNamespaceOf(pid) {
  try {
    return fs.readlinkSync(`/proc/${pid}/ns/mnt`);
  } catch {
    return undefined; // It has ended, or is no process.
  }
}

/** A mount namespace of the peers' own. `through` enters it, and `settle` waits until it is empty. */
async function holdNamespace(scope, dir) {
  const holder = new Child('unshare', ['--mount', 'sh', '-ec', PEERS_MOUNTS, dir]);
  scope.after(() => holder.stop());
  await holder.output(/ready/);
  const namespace = mountNamespaceOf(holder.pid);
  const isStraggler = (pid) => Number(pid) !== holder.pid && mountNamespaceOf(pid) === namespace;
  // Podman clears up in a process that outlives the command.
  const settle = () => until(() => !entries('/proc').some(isStraggler), { what: "the peers' processes to end" });
  scope.after(settle);
  return { through: ['nsenter', `--mount=/proc/${holder.pid}/ns/mnt`], settle };
}

/** Podman's default filter, for this architecture alone and a process with no capabilities to speak of. */
function systemCallFilter() {
  const { defaultAction, defaultErrnoRet, syscalls } = JSON.parse(fs.readFileSync(PODMAN_FILTER, 'utf8'));
  const architecture = process.arch === 'x64' ? 'amd64' : process.arch;
  const applies = ({ includes: { caps, arches = [architecture] } = {} }) => !caps && arches.includes(architecture);
  const rules = syscalls.filter(applies).map(({ names, action, errnoRet, args }) => ({
    names,
    action,
    errnoRet,
    args: args ?? [],
  }));
  return { defaultAction, defaultErrnoRet, syscalls: rules };
}

/** The words that run an OCI runtime on runc's default spec. */
function runtimeWords(dir, runtime, { flags = [], filter = false, limits = false }) {
  const bundle = fs.mkdtempSync(path.join(dir, `${runtime}-`));
  const [name, config] = [`bench-${path.basename(bundle)}`, path.join(bundle, 'config.json')];
  execFileSync('runc', ['spec', '--bundle', bundle]);

  const spec = JSON.parse(fs.readFileSync(config, 'utf8'));
  spec.root.path = DEFAULT_ROOT;
  Object.assign(spec.process, { terminal: false, args: ['true'] });
  if (filter) spec.linux.seccomp = systemCallFilter();
  if (limits) {
    // An absolute path would take the container out of the cgroup that this runs in.
    spec.linux.cgroupsPath = name;
    Object.assign(spec.linux.resources, LIMITS);
  }
  fs.writeFileSync(config, JSON.stringify(spec));
  return [runtime, `--root=/run/${name}`, ...flags, 'run', '--bundle', bundle, name];
}

const PODMAN_WORDS = [
  ...['podman', `--root=${HOME}/root`, `--runroot=${HOME}/run`, `--tmpdir=${HOME}/tmp`],
  ...[`--network-config-dir=${HOME}/networks`, '--cgroup-manager=cgroupfs', '--events-backend=none'],
  ...['run', '--rm', '--network=none', '--cgroups=disabled', '--log-driver=none'],
  // Its defaults are above what some hosts allow.
  ...['--ulimit=nofile=1024:1024', '--ulimit=nproc=1024:1024'],
  ...['--rootfs', `${DEFAULT_ROOT}:O`, 'true'],
];

/** Gives `timers`, functions by name that time one run, and `settle`. */
export async function preparePeers(scope) {
  const dir = scope.makeDirectory();
  const { through, settle } = await holdNamespace(scope, dir);
  const noCgroups = ['--cgroup-manager=disabled'];
  const commands = {
    bubblewrap: [
      ...['bwrap', '--unshare-all', '--ro-bind', DEFAULT_ROOT, '/'],
      ...['--proc', '/proc', '--dev', '/dev', 'true'],
    ],
    crun: runtimeWords(dir, 'crun', { flags: noCgroups, filter: true }),
    'crun, no filter': runtimeWords(dir, 'crun', { flags: noCgroups }),
    runc: runtimeWords(dir, 'runc', { limits: true, filter: true }),
    'runc, no filter': runtimeWords(dir, 'runc', { limits: true }),
    gVisor: runtimeWords(dir, 'runsc', { flags: ['--ignore-cgroups', '--network=none'] }),
    Podman: PODMAN_WORDS,
  };
  const timer = ([program, ...args]) => {
    const words = [pathOf(program), ...args];
    return () => timeCommand(words, { through });
  };
  const timers = Object.fromEntries(Object.entries(commands).map(([name, words]) => [name, timer(words)]));
  return { timers, settle };
}
