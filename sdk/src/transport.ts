// HTTP to the daemon, on its socket or at a URL.
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import path from 'node:path';
import { Readable, pipeline, type Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { Content, ConnectionOptions } from './connection.js';
import { SandboxdError } from './errors.js';

export interface Request {
  query?: Record<string, string | number | boolean | readonly string[] | undefined>;
  json?: unknown;
  body?: Content;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

function queryText(query: Request['query'] = {}): string {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((item) => `${name}=${encodeURIComponent(item)}`),
  );
  return pairs.length > 0 ? `?${pairs.join('&')}` : '';
}

async function refusalIn(reply: http.IncomingMessage): Promise<SandboxdError> {
  const body = await text(reply).catch(() => '');
  try {
    const { error } = JSON.parse(body) as { error: { code: string; message: string } };
    return new SandboxdError(error.code, error.message, reply.statusCode);
  } catch {
    const message = `status ${reply.statusCode} came from something other than sandboxd; check the URL`;
    return new SandboxdError('bad_reply', message, reply.statusCode);
  }
}

export class Transport {
  readonly #target: https.RequestOptions;
  readonly #headers: Record<string, string> = {};
  readonly #prefix: string = '';
  readonly #place: string;

  constructor(options: ConnectionOptions) {
    const { env } = process;
    const url = options.url ?? (options.socketPath ? undefined : env.SANDBOXD_URL);
    const key = (options.key ?? env.SANDBOXD_KEY)?.trim();

    if (key) this.#headers.authorization = `Bearer ${key}`;
    if (options.tenant) this.#headers['sandboxd-tenant'] = options.tenant;
    if (url) {
      const parsed = URL.parse(url);
      if (!parsed || !['http:', 'https:'].includes(parsed.protocol))
        throw new SandboxdError('bad_request', `"${url}" is no URL; write it like https://host:7070`);
      const { protocol, hostname, port, pathname } = parsed;
      const ca = options.ca ?? (env.SANDBOXD_CA_FILE ? fs.readFileSync(env.SANDBOXD_CA_FILE) : undefined);
      this.#target = { protocol, hostname: hostname.replace(/^\[|\]$/g, ''), port, ca };
      this.#prefix = pathname.replace(/\/+$/, '');
      this.#place = parsed.origin;
    } else {
      this.#place = options.socketPath ?? path.join(env.SANDBOXD_STATE || '/var/lib/sandboxd', 'api.sock');
      this.#target = { socketPath: this.#place };
    }
  }

  /** What a broken connection means to the caller. */
  explain(cause: unknown, signal?: AbortSignal): Error {
    if (signal?.aborted) return signal.reason as Error;
    if (cause instanceof SandboxdError) return cause;
    const { code, message } = cause as NodeJS.ErrnoException;
    if (code === 'EACCES' && this.#target.socketPath) {
      const remedy = `only root may use ${this.#place}; set SANDBOXD_URL and SANDBOXD_KEY`;
      return new SandboxdError('unauthorized', remedy, undefined, { cause });
    }
    const remedy = `no answer from sandboxd at ${this.#place} (${message}); see that \`sandboxd serve\` runs`;
    return new SandboxdError('unreachable', remedy, undefined, { cause });
  }

  #send(method: string, route: string, request: Request): Promise<http.IncomingMessage | Duplex> {
    const { json, signal, body = json === undefined ? undefined : JSON.stringify(json) } = request;
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const outgoing = (this.#target.protocol === 'https:' ? https : http).request({
        ...this.#target,
        method,
        path: `${this.#prefix}/v1/${route}${queryText(request.query)}`,
        headers: { ...this.#headers, ...request.headers },
        signal,
      });
      outgoing.on('error', (error) => reject(this.explain(error, signal)));
      outgoing.on('upgrade', (_reply, socket, early) => {
        socket.unshift(early);
        resolve(socket);
      });
      outgoing.on('response', (reply) => {
        if (Number(reply.statusCode) < 300) resolve(reply);
        else void refusalIn(reply).then(reject);
      });
      if (body === undefined || typeof body === 'string' || body instanceof Uint8Array) outgoing.end(body);
      else pipeline(Readable.from(body).on('error', reject), outgoing, () => {});
    });
  }

  /** Gives the body once the head of a success has come. */
  open(method: string, route: string, request: Request = {}): Promise<Readable> {
    return this.#send(method, route, request);
  }

  upgrade(route: string, protocol: string): Promise<Duplex> {
    const headers = { connection: 'upgrade', upgrade: protocol };
    return this.#send('GET', route, { headers }) as Promise<Duplex>;
  }

  async call<Answer = void>(method: string, route: string, request: Request = {}): Promise<Answer> {
    const body = await text(await this.open(method, route, request)).catch((error: unknown) => {
      throw this.explain(error, request.signal);
    });
    return (body ? JSON.parse(body) : undefined) as Answer;
  }

  /** The items under `key` of all of a listing's pages. */
  async list<Item>(route: string, key: string, request: Request = {}): Promise<Item[]> {
    const items: Item[] = [];
    let cursor: string | undefined;
    do {
      const query = { ...request.query, cursor };
      const page = await this.call<Record<string, unknown>>('GET', route, { ...request, query });
      items.push(...(page[key] as Item[]));
      cursor = (page.next_cursor as string | null) ?? undefined;
    } while (cursor);
    return items;
  }
}
