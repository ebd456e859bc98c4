import { Readable, type Duplex } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { Command } from './command.js';
import { Files } from './files.js';
import { forward, type Forward, type Guard } from './forward.js';
import type { Transport } from './transport.js';
import type * as api from './types.js';

export class Sandbox {
  readonly id: string;
  readonly files: Files;
  /** As of the last call that changed it or asked about it. */
  info: api.SandboxInfo;
  readonly #transport: Transport;
  readonly #route: string;

  /** @internal */
  constructor(transport: Transport, info: api.SandboxInfo) {
    this.id = info.id;
    this.info = info;
    this.#transport = transport;
    this.#route = `sandboxes/${info.id}`;
    this.files = new Files(transport, `${this.#route}/files`);
  }

  /** `command` is shell text, or a program and its arguments. An abort kills it. */
  async run(command: string | readonly string[], options: api.CommandOptions = {}): Promise<api.CommandResult> {
    const started = await this.#start(command, options, false);
    const [ending, stdout, stderr] = await Promise.all([started.wait(), buffer(started.stdout), buffer(started.stderr)]);
    return { ...ending, stdout: stdout.toString(), stderr: stderr.toString() };
  }

  /** Answers once it has started. Until it ends, the sandbox is not idle. */
  spawn(command: string | readonly string[], options: api.CommandOptions = {}): Promise<Command> {
    return this.#start(command, options, true);
  }

  #start(command: unknown, options: api.CommandOptions, background: boolean): Promise<Command> {
    return Command.start(this.#transport, `${this.#route}/commands`, { ...options, command, background });
  }

  async #change(method: string, route: string, json?: unknown, signal?: AbortSignal): Promise<api.SandboxInfo> {
    this.info = await this.#transport.call(method, `${this.#route}${route}`, { json, signal });
    return this.info;
  }

  refresh(): Promise<api.SandboxInfo> {
    return this.#change('GET', '');
  }

  /** Wakes it, and waits until it is ready. Any other use does that too. */
  start({ signal }: api.Abortable = {}): Promise<api.SandboxInfo> {
    return this.#change('POST', '/start', undefined, signal);
  }

  pause(): Promise<api.SandboxInfo> {
    return this.#change('POST', '/pause');
  }

  stop(): Promise<api.SandboxInfo> {
    return this.#change('POST', '/stop');
  }

  update(change: api.SandboxChange): Promise<api.SandboxInfo> {
    return this.#change('PATCH', '', change);
  }

  delete(): Promise<void> {
    return this.#transport.call('DELETE', this.#route);
  }

  async changePolicy(json: api.PolicyChange): Promise<api.PolicyChangeResult> {
    type Reply = api.PolicyChangeResult & { sandbox: api.SandboxInfo };
    const { sandbox, ...result } = await this.#transport.call<Reply>('PATCH', `${this.#route}/policy`, { json });
    this.info = sandbox;
    return result;
  }

  /** Its services and its entry. It does not wake the sandbox. */
  services(): Promise<api.Service[]> {
    return this.#transport.list(`${this.#route}/services`, 'services');
  }

  /** What a service has written so far in this run. */
  async serviceOutput(name: string): Promise<{ stdout: string; stderr: string }> {
    const route = `${this.#route}/commands/${encodeURIComponent(name === 'entry' ? name : `service.${name}`)}/output`;
    const { stdout, stderr } = await this.#transport.call<api.CommandResult>('GET', route, { query: { follow: false } });
    return { stdout, stderr };
  }

  snapshot(name?: string): Promise<api.Snapshot> {
    return this.#transport.call('POST', `${this.#route}/snapshots`, { json: { name } });
  }

  /** Its processes end. Gives the name of a snapshot with the files that were replaced. */
  async restore(to: string | { before_call: string }): Promise<string> {
    type Reply = api.SandboxInfo & { backup_snapshot: string };
    const json = typeof to === 'string' ? { snapshot: to } : to;
    const { backup_snapshot, ...info } = await this.#transport.call<Reply>('POST', `${this.#route}/restore`, { json });
    this.info = info;
    return backup_snapshot;
  }

  diff(range: api.DiffRange = {}): Promise<api.Change[]> {
    return this.#transport.list(`${this.#route}/diff`, 'changes', { query: { ...range } });
  }

  /** The changed files, as a tar stream. */
  async diffArchive(range: api.DiffRange = {}): Promise<ReadableStream<Uint8Array>> {
    const body = await this.#transport.open('GET', `${this.#route}/diff`, { query: { ...range, archive: true } });
    return Readable.toWeb(body) as ReadableStream<Uint8Array>;
  }

  /** Copies of its files, all or none. */
  async fork(json: api.ForkRequest = {}): Promise<Sandbox[]> {
    const route = `${this.#route}/fork`;
    const { sandboxes } = await this.#transport.call<{ sandboxes: api.SandboxInfo[] }>('POST', route, { json });
    return sandboxes.map((info) => new Sandbox(this.#transport, info));
  }

  /** A URL for one of its ports, on the daemon's `listen`. */
  preview(port: number, options: { expires_in?: api.Duration } = {}): Promise<api.Preview> {
    return this.#transport.call('POST', `${this.#route}/previews`, { json: { port, ...options } });
  }

  previews(): Promise<api.PreviewInfo[]> {
    return this.#transport.list(`${this.#route}/previews`, 'previews');
  }

  revokePreview(id: string): Promise<void> {
    return this.#transport.call('DELETE', `${this.#route}/previews/${encodeURIComponent(id)}`);
  }

  /** Any TCP, from a local port that needs no key. It does not keep this process alive. */
  forward(port: number, localPort: number = 0): Promise<Forward> {
    return forward(() => this.#connect(port), localPort);
  }

  /** @internal */
  forwardGuarded(port: number, guard: Guard): Promise<Forward> {
    return forward(() => this.#connect(port), 0, guard);
  }

  #connect(port: number): Promise<Duplex> {
    return this.#transport.upgrade(`${this.#route}/ports/${port}/tunnel`, 'tcp');
  }
}
