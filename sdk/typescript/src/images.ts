// Making images: what goes to the daemon, and what it says meanwhile.
import fs from 'node:fs/promises';
import path from 'node:path';
import readline from 'node:readline';
import dockerignore from '@balena/dockerignore';
import * as tar from 'tar';
import type { Content } from './connection.js';
import { SandboxdError } from './errors.js';
import type { Request, Transport } from './transport.js';
import type * as api from './types.js';

type Event = api.ImageProgress | { type: 'image'; image: api.Image } | { type: 'error'; error: { code: string; message: string } } | { type: 'heartbeat' };

export async function makeImage(
  transport: Transport,
  method: string,
  route: string,
  request: Request,
  { onProgress, signal }: api.ImageOptions,
): Promise<api.Image> {
  const input = await transport.open(method, route, { ...request, signal, headers: { accept: 'application/x-ndjson' } });
  const lines = readline.createInterface({ input })[Symbol.asyncIterator]();
  const next = (): Promise<IteratorResult<string>> =>
    lines.next().catch((error: unknown) => {
      throw transport.explain(error, signal);
    });
  try {
    for (let line; !(line = await next()).done; ) {
      const event = JSON.parse(line.value) as Event;
      if (event.type === 'image') return event.image;
      if (event.type === 'error') throw new SandboxdError(event.error.code, event.error.message);
      if (event.type !== 'heartbeat') onProgress?.(event);
    }
  } finally {
    input.destroy();
  }
  throw transport.explain(new Error('the answer has no end'), signal);
}

/** The first of them that exists. */
async function readFirst(files: string[]): Promise<{ file: string; bytes: Buffer } | undefined> {
  for (const file of files) {
    try {
      return { file, bytes: await fs.readFile(file) };
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
    }
  }
  return undefined;
}

/** What is ignored never leaves this host. An exception may lie beneath any directory. */
function pack(directory: string, ignored: Buffer): AsyncIterable<Uint8Array> {
  const lines = new TextDecoder().decode(ignored).split(/\r\n?|\n/).map((line) => line.trim());
  // Its declarations name a default export, which is the module itself.
  const rules = (dockerignore as unknown as typeof dockerignore.default)({ ignorecase: false }).add(lines);
  const hasExceptions = lines.some((line) => line.startsWith('!'));
  const filter = (name: string, status: object): boolean =>
    name === '.' || !rules.ignores(path.normalize(name)) || (hasExceptions && (status as { isDirectory(): boolean }).isDirectory());
  return tar.create({ cwd: directory, filter, strict: true }, ['.']);
}

const base64 = (value: string | Uint8Array): string => Buffer.from(value).toString('base64');

async function* concat(line: string, archive: () => Content): AsyncIterable<Uint8Array> {
  yield Buffer.from(line);
  const rest = archive();
  if (typeof rest === 'string' || rest instanceof Uint8Array) yield Buffer.from(rest);
  else yield* rest;
}

/** A line of JSON, and then the context. */
export async function buildBody({ context, dockerfile, secrets = {}, ...request }: api.BuildRequest): Promise<Content> {
  const options: Record<string, unknown> = {
    ...request,
    encoding: 'base64',
    dockerfile: dockerfile === undefined ? undefined : base64(dockerfile),
    secrets: Object.fromEntries(Object.entries(secrets).map(([id, value]) => [id, base64(value)])),
  };
  if (typeof context !== 'string') return concat(`${JSON.stringify(options)}\n`, () => context ?? '');

  const names = request.file ? [request.file] : ['Dockerfile', 'Containerfile', 'dockerfile'];
  const found = dockerfile === undefined ? await readFirst(names.map((name) => path.resolve(context, name))) : undefined;
  if (dockerfile === undefined && !found)
    throw new SandboxdError('bad_request', `${context} has no ${names[0]}; name one with \`file\`, or give \`dockerfile\``);
  const own = found ? [`${found.file}.dockerignore`] : [];
  const ignored = (await readFirst([...own, `${context}/.containerignore`, `${context}/.dockerignore`]))?.bytes ?? Buffer.alloc(0);
  if (found) Object.assign(options, { file: path.relative(context, found.file), dockerfile: base64(found.bytes) });
  return concat(`${JSON.stringify({ ...options, dockerignore: base64(ignored) })}\n`, () => pack(context, ignored));
}
