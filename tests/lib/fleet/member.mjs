// One host of a fleet under test.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { Api } from '../api.mjs';
import { makeCertificate } from '../certificate.mjs';
import { hasDisk } from '../disks.mjs';
import { bytesOf, childrenOf, entries, processStatus } from '../host.mjs';
import { Installation } from '../installation.mjs';
import { until } from '../wait.mjs';
import { Site } from './site.mjs';

export const PORT = 7070;
const PID_AT = 4; // in the launcher's note of a run

const familyOf = (pid) => [pid, ...childrenOf(pid).flatMap((child) => familyOf(Number(child.Pid)))];

function send(pid, signal) {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}

/** Stops a process and all beneath it, also those that start meanwhile, and gives their ids. */
function stopFamily(pid) {
  const stopped = new Set();
  for (let fresh = [pid]; fresh.length > 0; fresh = familyOf(pid).filter((other) => !stopped.has(other))) {
    for (const other of fresh) {
      send(other, 'SIGSTOP');
      stopped.add(other);
    }
  }
  return stopped;
}

export class Member {
  site = new Site();
  installation;
  /** Every daemon that it has had. */
  daemons = [];

  /** `serving` holds the options of Installation's `serve`. */
  constructor(name, { scheme, serving }) {
    this.name = name;
    this.serving = serving;
    this.installation = new Installation({ image: false, through: this.site.through });
    this.identity = makeCertificate(path.join(this.installation.dir, 'tls'), `IP:${this.site.address}`);
    this.url = `${scheme}://${this.site.address}:${PORT}`;
    this.api = Api.local(this.installation);
  }

  get daemon() {
    return this.daemons.at(-1);
  }

  get logs() {
    return this.daemons.flatMap((daemon) => daemon.logs);
  }

  /** Starts its daemon, and does not wait for it to join. */
  async launch(options) {
    this.daemons.push(await this.installation.serve({ ...this.serving, ...options }));
  }

  async start(options) {
    await this.launch(options);
    await this.daemon.logged('joined');
  }

  /** Has its daemon read the settings again, which it must accept. */
  async reload() {
    const verdicts = () => this.daemon.logs.filter(({ msg }) => /^settings (reloaded|refused)$/.test(msg));
    const before = verdicts().length;
    this.daemon.signal('SIGHUP');
    assert.equal((await until(() => verdicts()[before], { what: 'a reload' })).error, undefined);
  }

  get #ca() {
    return this.url.startsWith('https:') ? fs.readFileSync(this.identity.cert) : undefined;
  }

  /** Its API over the network, with a tenant's key. */
  withKey(key) {
    return new Api({ host: this.site.address, port: PORT, ca: this.#ca, key });
  }

  /** A request with no key, outside the API: {status, text}. */
  async visit(route) {
    const [reply] = await once((this.#ca ? https : http).get(this.url + route, { ca: this.#ca, agent: false }), 'response');
    return { status: reply.statusCode, text: await text(reply) };
  }

  layers() {
    return entries(path.join(this.installation.state, 'layers'));
  }

  hasDisk(id) {
    return hasDisk(this.installation.state, id);
  }

  /** Of the runner of its copy of a sandbox, if that is alive. */
  pidOf(id) {
    const note = bytesOf(path.join(this.installation.state, 'sandboxes', id, 'run'));
    const pid = note.length >= PID_AT + 4 && note.readInt32LE(PID_AT);
    return pid && processStatus(pid).NSpid?.endsWith('\t1') ? pid : undefined;
  }

  /** As a power cut: the daemon's programs and all sandboxes die at once. */
  async crash() {
    const programs = stopFamily(this.daemon.pid);
    const runners = entries(path.join(this.installation.state, 'sandboxes')).map((id) => this.pidOf(id));
    for (const pid of [...programs, ...runners.filter(Boolean)]) send(pid, 'SIGKILL');
    await this.daemon.wait();
    this.site.reboot();
  }

  /** Waits until the directory has all that it has to say. */
  settled() {
    return this.api.call('GET', '/v1/hosts');
  }

  /** Waits until it sees that host in this state. */
  sees(other, state) {
    const stateOf = async () => (await this.api.call('GET', '/v1/hosts')).hosts.find(({ url }) => url === other.url)?.state;
    return until(async () => (await stateOf()) === state, { what: `${this.name} to see ${other.name} ${state}` });
  }

  /** Each step is taken whatever became of the last, so that a failed test leaves nothing running. */
  async close() {
    const isOutsidePool = (id) => fs.existsSync(path.join(this.installation.state, 'layers', id, 'disk.ext4'));
    const steps = [
      () => this.site.heal(),
      () => this.daemon?.running && familyOf(this.daemon.pid).forEach((pid) => send(pid, 'SIGCONT')),
      () => this.daemon?.stop(),
      // A daemon with no store, like the one that clears up, does not know of the cached layers.
      () => this.layers().filter(isOutsidePool).forEach((id) => fs.rmSync(path.join(this.installation.state, 'sandboxes', id), { recursive: true, force: true })),
      () => this.installation.close(),
      () => this.site.close(),
    ];
    const errors = [];
    for (const step of steps) await Promise.resolve().then(step).catch((error) => errors.push(error));
    assert.ifError(errors[0]);
  }
}
