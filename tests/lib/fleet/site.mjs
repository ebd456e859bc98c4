// What one daemon has to itself, as on a machine of its own: a network namespace and cgroups.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { contents } from '../host.mjs';
import { scratch } from './servers.mjs';

const BRIDGE = 'hosts';
const ROUTER = '10.0.0.1';
let count = 0;

const shell = (script) => execFileSync('sh', ['-ec', script], { stdio: 'pipe' });

/** A sandbox's cgroup is named after it. On cgroup v2, each daemon finds a place of its own. */
function makeCgroups(name) {
  const lines = contents('/proc/self/cgroup').matchAll(/^\d+:((?:cpu|memory|pids|freezer|blkio)\b[^:]*|cpuacct):(.*)$/gm);
  const groups = [...lines].map(([, controllers, own]) => path.join('/sys/fs/cgroup', controllers, own, name));
  for (const group of groups) fs.mkdirSync(group);
  return groups;
}

export class Site {
  #number = ++count;
  #namespace = path.join(scratch, `net-${this.#number}`);
  #enter = `nsenter --net=${this.#namespace}`;
  #cgroups = makeCgroups(`sandboxd-test-host-${process.pid}-${this.#number}`);
  address = `10.0.0.${this.#number + 1}`;

  constructor() {
    const link = `host${this.#number}`;
    // Or the bridge's own address would change as hosts come and go.
    if (this.#number === 1)
      shell(`ip link add name ${BRIDGE} address 02:00:00:00:00:01 up type bridge; ip addr add ${ROUTER}/24 dev ${BRIDGE}`);
    shell(`mkdir ${this.#namespace}.proc; touch ${this.#namespace}; unshare --net=${this.#namespace} true
      ip link add name ${link} master ${BRIDGE} up type veth peer name eth0 netns ${this.#namespace}
      ${this.#enter} sh -ec 'ip link set lo up; ip link set eth0 up; ip addr add ${this.address}/24 dev eth0
        ip route add default via ${ROUTER}'`);
    this.reboot();
  }

  /** What starts here next sees another id of the boot. */
  reboot() {
    fs.writeFileSync(`${this.#namespace}.boot`, `${randomUUID()}\n`);
  }

  /** A command to put in front of one that is to run here. */
  get through() {
    const moves = this.#cgroups.map((group) => `echo $$ >${group}/cgroup.procs`);
    // A sandbox gets a /proc only where there is one that has nothing covered.
    const boot = `mount -t proc proc ${this.#namespace}.proc; mount --bind ${this.#namespace}.boot /proc/sys/kernel/random/boot_id`;
    return [...this.#enter.split(' '), 'unshare', '--mount', 'sh', '-ec', [...moves, boot, 'exec "$@"'].join('\n'), 'sh'];
  }

  /** Drops its packets to and from these ports; with none, all. */
  partition(...ports) {
    const rules = ports.length ? ['sport', 'dport'].map((end) => `tcp ${end} { ${ports} } drop`) : ['drop'];
    const chain = (hook) => `chain ${hook} { type filter hook ${hook} priority 0; ${rules.join('; ')}; }`;
    shell(`${this.#enter} nft 'table inet partition { ${chain('input')}; ${chain('output')}; }'`);
  }

  heal() {
    shell(`${this.#enter} nft flush ruleset`);
  }

  close() {
    shell(`umount ${this.#namespace}`);
    for (const group of this.#cgroups) fs.rmdirSync(group);
  }
}
