// git's own HTTP server, behind TLS and a password, on the network of network.mjs.
import { serveHttps } from './network.mjs';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';

const ENV = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
const AUTHOR = ['-c', 'user.name=Test', '-c', 'user.email=test@example.com'];

const git = (dir, ...words) =>
  execFileSync('git', ['-C', dir, ...AUTHOR, ...words], { env: ENV, stdio: 'pipe' }).toString().trim();

async function runBackend(root, request, reply) {
  const [route, query = ''] = request.url.split('?');
  const env = {
    ...ENV,
    GIT_PROJECT_ROOT: root,
    GIT_HTTP_EXPORT_ALL: '1',
    REMOTE_USER: 'test',
    REQUEST_METHOD: request.method,
    PATH_INFO: route,
    QUERY_STRING: query,
    CONTENT_TYPE: request.headers['content-type'],
    HTTP_CONTENT_ENCODING: request.headers['content-encoding'],
    HTTP_GIT_PROTOCOL: request.headers['git-protocol'],
  };
  const backend = spawn('git', ['http-backend'], { env, stdio: ['pipe', 'pipe', 'ignore'] });
  request.pipe(backend.stdin.on('error', () => {}));
  const [output] = await Promise.all([buffer(backend.stdout), once(backend, 'close')]);
  const end = output.indexOf('\r\n\r\n');
  const lines = output.toString('latin1', 0, end).split('\r\n');
  const { Status = '200', ...headers } = Object.fromEntries(lines.map((line) => line.split(': ')));
  reply.writeHead(parseInt(Status), headers).end(output.subarray(end + 4));
}

/**
 * Lets in only "USER:PASSWORD", if `login` gives that. Besides what serveHttps() gives, there are
 * `create(name)`, for a repository whose README holds its name, and `git(name, ...words)`.
 */
export async function serveGit(t, names, { login } = {}) {
  const root = fs.mkdtempSync(path.join(os.tmpdir(), 'sandboxd-git-'));
  t.after(() => fs.rmSync(root, { recursive: true }));
  const handle = (request, reply) => {
    if (!login || request.headers.authorization === `Basic ${btoa(login)}`) runBackend(root, request, reply);
    else reply.writeHead(401, { 'www-authenticate': 'Basic realm="git"' }).end();
  };
  const create = (name) => {
    const work = fs.mkdtempSync(path.join(root, 'work-'));
    fs.writeFileSync(path.join(work, 'README'), `${name}\n`);
    git(work, 'init', '-b', 'main');
    git(work, 'add', '.');
    git(work, 'commit', '-m', 'Begin');
    git(root, 'clone', '--bare', work, name);
  };
  const server = await serveHttps(t, names, { handle });
  return { ...server, create, git: (name, ...words) => git(path.join(root, name), ...words) };
}
