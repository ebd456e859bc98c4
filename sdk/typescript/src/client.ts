import type { ConnectionOptions, Content } from './connection.js';
import { buildBody, makeImage } from './images.js';
import { Sandbox } from './sandbox.js';
import { Transport } from './transport.js';
import type * as api from './types.js';

export interface SandboxFilter {
  labels?: Record<string, string>;
  state?: api.SandboxState;
  image?: string;
}

/** A daemon. Making one opens no connection. */
export class Sandboxd {
  readonly #transport: Transport;

  constructor(options: ConnectionOptions = {}) {
    this.#transport = new Transport(options);
  }

  async create(json: api.CreateRequest = {}): Promise<Sandbox> {
    return new Sandbox(this.#transport, await this.#transport.call('POST', 'sandboxes', { json }));
  }

  /** By its id or name. This does not wake it. */
  async get(sandbox: string, { signal }: api.Abortable = {}): Promise<Sandbox> {
    const route = `sandboxes/${encodeURIComponent(sandbox)}`;
    return new Sandbox(this.#transport, await this.#transport.call('GET', route, { signal }));
  }

  async list({ labels = {}, ...filter }: SandboxFilter = {}): Promise<Sandbox[]> {
    const query = { ...filter, label: Object.entries(labels).map(([key, value]) => `${key}=${value}`) };
    const found = await this.#transport.list<api.SandboxInfo>('sandboxes', 'sandboxes', { query });
    return found.map((info) => new Sandbox(this.#transport, info));
  }

  snapshots(filter: api.SnapshotFilter = {}): Promise<api.Snapshot[]> {
    return this.#transport.list('snapshots', 'snapshots', { query: { ...filter } });
  }

  getSnapshot(snapshot: string): Promise<api.Snapshot> {
    return this.#transport.call('GET', `snapshots/${encodeURIComponent(snapshot)}`);
  }

  deleteSnapshot(snapshot: string): Promise<void> {
    return this.#transport.call('DELETE', `snapshots/${encodeURIComponent(snapshot)}`);
  }

  createVolume(name: string, options: { size?: api.Size } = {}): Promise<api.Volume> {
    return this.#transport.call('POST', 'volumes', { json: { name, ...options } });
  }

  volumes(): Promise<api.Volume[]> {
    return this.#transport.list('volumes', 'volumes');
  }

  getVolume(name: string): Promise<api.Volume> {
    return this.#transport.call('GET', `volumes/${encodeURIComponent(name)}`);
  }

  deleteVolume(name: string): Promise<void> {
    return this.#transport.call('DELETE', `volumes/${encodeURIComponent(name)}`);
  }

  images(): Promise<api.Image[]> {
    return this.#transport.list('images', 'images');
  }

  getImage(name: string): Promise<api.Image> {
    return this.#transport.call('GET', `images/${encodeURIComponent(name)}`);
  }

  /** The image is called as the reference says, unless it is given a `name`. */
  pullImage(reference: string, options: api.PullRequest & api.ImageOptions = {}): Promise<api.Image> {
    const { name = reference.replace(/^https?:\/\//, ''), onProgress, signal, ...rest } = options;
    const route = `images/${encodeURIComponent(name)}/pull`;
    return makeImage(this.#transport, 'POST', route, { json: { reference, ...rest } }, { onProgress, signal });
  }

  /** From a tar archive of a root filesystem, an OCI layout or the work of `docker save`. */
  importImage(name: string, body: Exclude<Content, string>, options: { tag?: string } & api.ImageOptions = {}): Promise<api.Image> {
    return makeImage(this.#transport, 'PUT', `images/${encodeURIComponent(name)}`, { body, query: { tag: options.tag } }, options);
  }

  async buildImage(name: string, options: (api.BuildRequest | api.ScriptRequest) & api.ImageOptions): Promise<api.Image> {
    const { onProgress, signal, ...request } = options;
    const body = 'script' in request ? JSON.stringify(request) : await buildBody(request);
    return makeImage(this.#transport, 'POST', `images/${encodeURIComponent(name)}/build`, { body }, { onProgress, signal });
  }

  deleteImage(name: string): Promise<void> {
    return this.#transport.call('DELETE', `images/${encodeURIComponent(name)}`);
  }

  pruneBuildCache(): Promise<{ freed_bytes: number }> {
    return this.#transport.call('DELETE', 'build-cache');
  }

  /** For root: lets every tenant use one of its images. */
  shareImage(name: string): Promise<void> {
    return this.#transport.call('POST', `images/${encodeURIComponent(name)}/share`);
  }

  unshareImage(name: string): Promise<void> {
    return this.#transport.call('POST', `images/${encodeURIComponent(name)}/unshare`);
  }

  /** Those that this caller may choose. */
  policies(): Promise<api.Policies> {
    return this.#transport.call('GET', 'policies');
  }

  setSecret(name: string, value: string): Promise<void> {
    return this.#transport.call('PUT', `secrets/${encodeURIComponent(name)}`, { json: { value } });
  }

  deleteSecret(name: string): Promise<void> {
    return this.#transport.call('DELETE', `secrets/${encodeURIComponent(name)}`);
  }
}
