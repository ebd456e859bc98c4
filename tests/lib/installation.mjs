// A throwaway installation of sandboxd, with its own state and configuration.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { Child } from './child.mjs';
import { Daemon } from './daemon.mjs';
import { POOL, pooled, pooledDevices } from './disks.mjs';
import { cgroups, contents, entries, loopDevices, mounts } from './host.mjs';
import { scaled, until } from './wait.mjs';

export const repository = fileURLToPath(new URL('../..', import.meta.url));
export const build = path.resolve(process.env.SANDBOXD_BUILD || path.join(repository, 'build'));
export const command = path.join(build, 'bin/sandboxd');
export const testImages = path.resolve(process.env.SANDBOXD_TEST_IMAGES || `${build}/test-images`);

const SANITIZER_REPORT = /(Address|Leak|UndefinedBehavior)Sanitizer|:\d+:\d+: runtime error: /;
const SAMPLE_MS = 20;

const shellQuote = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** Copies a tree, except that disks are linked: they are large and never written. */
function cloneTree(from, to) {
  const stat = fs.statSync(from);
  if (stat.isDirectory()) {
    fs.mkdirSync(to);
    fs.chmodSync(to, stat.mode);
    for (const name of fs.readdirSync(from)) cloneTree(path.join(from, name), path.join(to, name));
  } else if (path.basename(from) === 'disk.ext4') {
    fs.linkSync(from, to);
  } else {
    fs.copyFileSync(from, to);
  }
}

const openInstallations = new Set();
let interrupted = false;

// Sandboxes outlive their daemon, so an interrupted test has to remove them too.
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, async () => {
    interrupted = true;
    await Promise.allSettled([...openInstallations].map((installation) => installation.close()));
    process.kill(process.pid, signal);
  });
}

export class Installation {
  #closing;
  #children = [];
  #sandboxIds = new Set();
  #sampler;
  #policies = 0;
  #through;

  /** An installation that is closed when the test `t` ends. */
  static for(t, options) {
    const installation = new Installation(options);
    t.after(() => installation.close());
    return installation;
  }

  /**
   * With `image: false` the state directory does not exist yet, as on a new host. `images` is a
   * state to clone, and `through` a command to put in front of every daemon.
   */
  constructor({ image = true, images = testImages, through = [] } = {}) {
    this.#through = through;
    assert(!interrupted, 'interrupted');
    assert(fs.existsSync(command), `${command} is missing; run make, or set SANDBOXD_BUILD`);
    assert(
      !image || fs.existsSync(`${images}/images/debian.json`),
      `${images} lacks the image "debian"; run make test, or set SANDBOXD_TEST_IMAGES`,
    );
    // Beside the images, because a hard link cannot cross filesystems.
    this.dir = fs.mkdtempSync(path.join(path.dirname(testImages), 'test-run-'));
    this.state = path.join(this.dir, 'state');
    this.config = path.join(this.dir, 'config');
    this.env = { SANDBOXD_STATE: this.state, SANDBOXD_CONFIG: this.config };
    fs.mkdirSync(this.config);
    if (image) {
      fs.mkdirSync(this.state, { mode: 0o700 });
      for (const name of ['format', 'images', 'layers'])
        cloneTree(path.join(images, name), path.join(this.state, name));
    }
    // A cgroup's name does not say whose it is, so ids are noted while their sandboxes exist.
    this.#sampler = setInterval(() => this.#noteSandboxIds(), scaled(SAMPLE_MS)).unref();
    openInstallations.add(this);
  }

  /** Writes text, bytes, or an object as JSON, under `dir`. Gives the file's path. */
  writeFile(name, content, options) {
    const file = path.join(this.dir, name);
    const isData = typeof content === 'string' || Buffer.isBuffer(content);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, isData ? content : JSON.stringify(content, null, 2), options);
    return file;
  }

  writePolicy(name, policy) {
    return this.writeFile(`config/policies/${name}.json`, policy);
  }

  writeSettings(settings) {
    return this.writeFile('config/sandboxd.json', settings);
  }

  /** `policy` is a name, a path, an object, or undefined for the default. */
  #policyFlags(policy) {
    if (policy === undefined) return [];
    if (typeof policy === 'string') return ['--policy', policy];
    const name = `test-${++this.#policies}`;
    this.writePolicy(name, policy);
    return ['--policy', name];
  }

  #start(Kind, [program, ...args], { env, ...options }) {
    const child = new Kind(program, args, { ...options, env: { ...this.env, ...env } });
    this.#children.push(child);
    return child;
  }

  /**
   * Starts `sandboxd ARGS` and gives its Child. `through` is a command to put in front, such as
   * ['setpriv', '--reuid=65534']. With `terminal`, it runs on a pseudo-terminal, which the
   * Child's standard input and output lead to.
   */
  spawn(args, { terminal = false, through = [], ...options } = {}) {
    const words = [...through, command, ...args];
    if (!terminal) return this.#start(Child, words, options);
    const line = `exec ${words.map(shellQuote).join(' ')}`;
    const env = { TERM: 'xterm', ...options.env };
    return this.#start(Child, ['script', '-qefc', line, '/dev/null'], { ...options, env });
  }

  /** Runs `sandboxd ARGS` to its end: {status, signal, stdout, stderr}, and both as `…Bytes`. */
  sandboxd(args, { input, timeoutMs, ...options } = {}) {
    const child = this.spawn(args, options);
    child.endInput(input);
    return child.wait({ timeoutMs });
  }

  /** Runs `sandboxd ARGS`, which must succeed, and gives its standard output. */
  async succeed(args, options) {
    const { status, stdout, stderr } = await this.sandboxd(args, options);
    assert.equal(status, 0, `sandboxd ${args.join(' ')} exited with ${status}: ${stderr}`);
    return stdout;
  }

  /** Runs a listing with --json, and parses it. */
  async json(...args) {
    return JSON.parse(await this.succeed([...args, '--json']));
  }

  /** `script` is text for bash, or a command as an array. */
  #runArgs(script, policy, flags = []) {
    const words = Array.isArray(script) ? script : ['bash', '-c', script];
    return ['run', ...this.#policyFlags(policy), ...flags, '--', ...words];
  }

  /** Runs a script in a throwaway sandbox. Takes the options of `sandboxd` too. */
  run(script, { policy, flags, ...options } = {}) {
    return this.sandboxd(this.#runArgs(script, policy, flags), options);
  }

  /** As `run`, but gives the Child at once. Takes the options of `spawn` too. */
  spawnRun(script, { policy, flags, ...options } = {}) {
    return this.spawn(this.#runArgs(script, policy, flags), options);
  }

  /** Starts the daemon and does not wait for it. With `api`, it serves that stand-in. */
  spawnServe({ api, policy, args = [], env, through = this.#through, logFormat = 'json' } = {}) {
    const flags = ['--log-format', logFormat, ...this.#policyFlags(policy), ...args];
    const options = { env: { ...api?.workerEnv(), ...env } };
    const daemon = this.#start(Daemon, [...through, command, 'serve', ...flags], options);
    daemon.endInput();
    return daemon;
  }

  /** Starts the daemon and gives it once it is ready. */
  async serve(options) {
    const daemon = this.spawnServe(options);
    await daemon.logged('serving');
    return daemon;
  }

  /** Of the sandboxes in the pool, or on their way into it, or lent to `run`. */
  warmIds() {
    return entries(path.join(this.state, 'warm'));
  }

  #noteSandboxIds() {
    const scratch = path.join(this.state, 'scratch');
    const ids = [
      ...entries(path.join(this.state, 'sandboxes')),
      ...this.warmIds(),
      ...entries(scratch).flatMap((owner) => entries(path.join(scratch, owner))),
    ];
    for (const id of ids) this.#sandboxIds.add(id);
  }

  /** Whatever sandboxes hold on the host now, one line each. A running daemon may keep warm ones. */
  leftovers() {
    this.#noteSandboxIds();
    const mark = `/${path.basename(this.dir)}/`;
    const files = (dir) => entries(path.join(this.state, dir)).map((name) => `${dir}/${name}`);
    const isServed = this.#children.some((child) => child instanceof Daemon && child.running);
    const spared = (isServed ? this.warmIds() : []).flatMap((id) => [id, ...this.#layersOf(id)]);
    return [
      ...['sandboxes', 'scratch', 'warm'].flatMap(files),
      ...(isServed ? pooled(this.state) : []),
      ...loopDevices(mark).filter((device) => !this.#isBorrowed(device) && !(isServed && device.endsWith(POOL))),
      ...pooledDevices(this.#sandboxIds),
      ...mounts(mark),
      ...cgroups(this.#sandboxIds),
    ].filter((line) => !spared.some((id) => line.includes(id)));
  }

  /** Installations link the same layers, so one may find another's device, and keep it. */
  #isBorrowed(device) {
    const [, number, layer] = /^loop(\d+) .*\/(layers\/\w+)\/disk/.exec(device) ?? [];
    const runs = path.dirname(this.dir);
    const others = entries(runs).filter((name) => name.startsWith('test-run-') && name !== path.basename(this.dir));
    const hint = Buffer.from(new Uint32Array([number]).buffer).toString();
    return Boolean(layer) && others.some((name) => contents(path.join(runs, name, 'state', layer, 'loop')) === hint);
  }

  #layersOf(warmId) {
    return contents(path.join(this.state, 'warm', warmId, 'layers')).match(/\w+/g) ?? [];
  }

  /** The kernel releases loop devices a moment after their last use, so this waits. */
  async assertNothingLeft() {
    const what = () => `these to go:\n${this.leftovers().join('\n')}`;
    await until(() => this.leftovers().length === 0, { what, timeoutMs: 15_000 });
  }

  /** Sandboxes and snapshots outlive their daemon. The one that removes them has no settings. */
  async #removeSandboxes() {
    const isEmpty = () => entries(path.join(this.state, 'sandboxes')).length === 0;
    if (isEmpty()) return;
    fs.rmSync(this.config, { recursive: true, force: true });
    const daemon = await this.serve();
    try {
      const ids = (await this.json('ls', '--all-tenants')).map((sandbox) => sandbox.id);
      // One that was on its way out may be gone by now. What stays is reported as a leftover.
      if (ids.length > 0) await this.sandboxd(['rm', ...ids]);
      if (isEmpty()) return;
      for (const { id, tenant } of await this.json('volume', 'ls', '--all-tenants'))
        await this.succeed(['volume', 'rm', '--tenant', tenant, id]);
      for (const { id, tenant } of await this.json('snapshot', 'ls', '--all-tenants'))
        await this.sandboxd(['snapshot', 'rm', '--tenant', tenant, id]);
      // The layers that only forks used go a moment after them.
      await this.assertNothingLeft();
    } finally {
      await daemon.stop();
    }
  }

  /** Ends and removes everything. If something is left, this fails and `dir` stays for a look. */
  close() {
    this.#closing ??= this.#close().finally(() => openInstallations.delete(this));
    return this.#closing;
  }

  async #close() {
    try {
      const stops = await Promise.allSettled(this.#children.map((child) => child.stop()));
      await this.#removeSandboxes();
      await this.assertNothingLeft();
      fs.rmSync(this.dir, { recursive: true });
      for (const stop of stops) assert.ifError(stop.reason);
    } finally {
      clearInterval(this.#sampler);
    }
    for (const { stderr } of this.#children) {
      const at = stderr.search(SANITIZER_REPORT);
      assert(at < 0, `a sanitizer made a report:\n${stderr.slice(stderr.lastIndexOf('\n', at) + 1)}`);
    }
  }
}
