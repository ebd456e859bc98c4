import type { ConnectionOptions } from './connection.js';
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
