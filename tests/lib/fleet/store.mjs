// A real S3 server, SeaweedFS, that checks signatures. Tests reach its files by its own protocol.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { OTHER_ADDRESS } from '../own-network.mjs';
import { until } from '../wait.mjs';
import { freshPort, scratch, startServer } from './servers.mjs';

const GRPC_OFFSET = 10000;
export const BUCKET = 'sandboxd';
export const CREDENTIALS = { AWS_ACCESS_KEY_ID: 'AKIATESTS', AWS_SECRET_ACCESS_KEY: 'the/tests+secret' };

export class Store {
  port = freshPort();
  url = `http://${OTHER_ADDRESS}:${this.port}`;
  #ports = { master: freshPort(), volume: freshPort(), filer: freshPort() };
  #files = `http://127.0.0.1:${this.#ports.filer}/buckets/${BUCKET}`;
  #dir = fs.mkdtempSync(path.join(scratch, 'store-'));
  #child;

  static async start() {
    const store = new Store();
    const credentials = [{ accessKey: CREDENTIALS.AWS_ACCESS_KEY_ID, secretKey: CREDENTIALS.AWS_SECRET_ACCESS_KEY }];
    const identities = [{ name: 'tests', credentials, actions: ['Read', 'Write', 'List'] }];
    fs.writeFileSync(`${store.#dir}/s3.json`, JSON.stringify({ identities }));
    process.on('exit', () => store.#removeSockets());
    await store.resume();
    return store;
  }

  async resume() {
    const flags = [
      `-dir=${this.#dir}`,
      '-ip=127.0.0.1',
      ...Object.entries(this.#ports).map(([part, port]) => `-${part}.port=${port}`),
      '-master.telemetry=false',
      '-master.raftHashicorp',
      '-master.raftBootstrap',
      '-volume.max=100',
      '-volume.minFreeSpace=100MiB',
      '-s3',
      `-s3.config=${this.#dir}/s3.json`,
      `-s3.ip.bind=${OTHER_ADDRESS}`,
      `-s3.port=${this.port}`,
      '-s3.port.iceberg=0',
    ];
    this.#child = startServer('weed', [`-logdir=${this.#dir}`, 'server', ...flags]);
    // It answers a quarter of a minute before it can take an object.
    const upload = () => promisify(execFile)('curl', ['-X', 'PUT', '-d', 'yes', ...this.curlWords('ready')]);
    const works = () => this.put('ready', 'yes').then(upload).then(() => true, () => false);
    await until(works, { what: () => `an answer from ${this.#child.describe()}`, timeoutMs: 120_000 });
  }

  /** The words with which curl makes a signed request for an object. */
  curlWords(name) {
    const signing = ['--aws-sigv4', 'aws:amz:us-east-1:s3', '-u', Object.values(CREDENTIALS).join(':')];
    return [...signing, '-H', 'x-amz-content-sha256: UNSIGNED-PAYLOAD', '--noproxy', '*', '-fsS', `${this.url}/${BUCKET}/${name}`];
  }

  stop() {
    return this.#child.kill();
  }

  /** It then serves until this process ends, and does not hold that off. */
  unref() {
    for (const handle of [this.#child.process, ...this.#child.process.stdio]) handle.unref();
    return this;
  }

  #removeSockets() {
    const ports = [this.port, ...Object.values(this.#ports)].flatMap((port) => [port, port + GRPC_OFFSET]);
    const sockets = new RegExp(`^seaweedfs-.*-(${ports.join('|')})\\.sock$`);
    for (const name of fs.readdirSync('/tmp').filter((entry) => sockets.test(entry))) fs.rmSync(`/tmp/${name}`);
  }

  async #ask(name, options) {
    const reply = await fetch(`${this.#files}/${name}`, options);
    const bytes = Buffer.from(await reply.arrayBuffer());
    assert(reply.ok, `the store's ${name}: ${reply.status} ${bytes}`);
    return bytes;
  }

  get(name) {
    return this.#ask(name);
  }

  put(name, body) {
    return this.#ask(name, { method: 'PUT', body });
  }

  remove(name) {
    return this.#ask(name, { method: 'DELETE' });
  }

  /** The sizes of the objects beneath `folder`, by name. */
  async sizes(folder) {
    const reply = await fetch(`${this.#files}/${folder}/?limit=10000`, { headers: { accept: 'application/json' } });
    const entries = reply.ok ? ((await reply.json()).Entries ?? []) : [];
    const found = entries.map(({ FullPath, Mode, FileSize }) => {
      const name = `${folder}/${path.basename(FullPath)}`;
      return Mode >= 2 ** 31 ? this.sizes(name) : { [name]: FileSize };
    });
    return Object.assign({}, ...(await Promise.all(found)));
  }
}
