// A folder that all hosts' sandboxes write to while they run, which shows when two ran at once.
import fs from 'node:fs';
import path from 'node:path';
import { contents } from '../host.mjs';
import { scratch } from './servers.mjs';

const SOME_USER = 12345;

export class Witness {
  #dir = fs.mkdtempSync(path.join(scratch, 'witness-'));
  policies = { default: { mounts: [{ source: this.#dir, target: '/witness', writable: true }] } };

  constructor() {
    fs.chownSync(this.#dir, SOME_USER, SOME_USER);
  }

  /**
   * Shell text that notes this run of the sandbox, now and for as long as it lasts. The loop is
   * quiet just after a freeze, since cgroup v1 has to thaw a process to kill it.
   */
  script(name) {
    const note = `echo $run >>/witness/${name}`;
    const loop = `while was=$SECONDS; sleep 0.1; do ((SECONDS - was > 1)) || ${note}; done`;
    const begin = `cp /proc/sys/kernel/random/uuid /dev/shm/run; run=$(</dev/shm/run); ${loop} </dev/null &>/dev/null &`;
    return `[ -e /dev/shm/run ] || { ${begin} }; run=$(</dev/shm/run); ${note}`;
  }

  ticks(name) {
    return contents(path.join(this.#dir, name)).split('\n').slice(0, -1);
  }

  /** In order. One that went on after another had begun is there twice. */
  runs(name) {
    return this.ticks(name).filter((run, index, all) => run !== all[index - 1]);
  }
}
