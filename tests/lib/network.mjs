// A small internet with no route out. Import it first: it starts the test file again in namespaces
// of its own, whose only neighbour is a second one, where the servers listen.
//
//   import { gatewaySettings, resolver, serveHttp, serveHttps } from '../lib/network.mjs';
//
//   const up = await serveHttps(t, 'up.test'); // port 443 of a new public address, known to DNS
//   await serveHttp(t, 'db.test', { at: 'private6', port: 81, handle: (request, reply) => … });
//   const { api } = await startApi(t, { settings: gatewaySettings() });
//   …
//   assert.equal(up.requests[0].headers.authorization, 'Bearer x');
//   assert.deepEqual(resolver.asked('other.test'), []);
//
// The resolver and the mocks run in the test's process, so do not wait for a client synchronously.
import './own-network.mjs';
import { execFileSync, spawn } from 'node:child_process';
import crypto from 'node:crypto';
import dgram from 'node:dgram';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { Child } from './child.mjs';

const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'sandboxd-network-'));
process.on('exit', () => fs.rmSync(dir, { recursive: true, force: true }));

/** The ranges of the servers' addresses. Packets for them go no further than the second namespace. */
export const RANGES = {
  public: '11.77.0.0/24',
  public6: '2a77::/120',
  private: '10.77.0.0/24',
  private6: 'fd77::/120',
};
/** The daemon's own addresses, which would be public ones otherwise. */
export const OWN = { public: '11.78.0.1', public6: '2a78::1' };

const farSide = spawn(
  'unshare',
  ['--net', process.execPath, fileURLToPath(new URL('far-side.mjs', import.meta.url))],
  { stdio: ['ignore', 'ignore', 'inherit', 'ipc'] },
).setMaxListeners(0);
await once(farSide, 'message');
farSide.unref();
farSide.channel.unref();

/** Put in front of a command, this runs it where the servers' addresses are. */
export const ON_FAR_SIDE = ['nsenter', `--net=/proc/${farSide.pid}/ns/net`];

const run = ([program, ...args], input) => execFileSync(program, args, { input, stdio: 'pipe' });
const ip = (through, lines) => run([...through, 'ip', '-batch', '-'], lines.join('\n'));
const isV6 = (text) => text.includes(':');
const joinAs = (link, last) => [
  `addr add 11.78.0.${last}/24 dev ${link}`,
  `addr add 2a78::${last}/64 dev ${link} nodad`,
  `link set ${link} up`,
];
const IPV6_AT_ONCE = 'echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad';
run(['sh', '-c', IPV6_AT_ONCE]);
run([...ON_FAR_SIDE, 'sh', '-c', `${IPV6_AT_ONCE} && echo 1 >/proc/sys/net/ipv6/ip_nonlocal_bind`]);
ip([], [`link add near type veth peer name far netns ${farSide.pid}`, ...joinAs('near', 1)]);
ip(ON_FAR_SIDE, [
  'link set lo up',
  ...joinAs('far', 2),
  ...Object.values(RANGES).map((range) => `route add local ${range} dev lo`),
]);
ip(
  [],
  Object.values(RANGES).map((range) => `route add ${range} via ${isV6(range) ? '2a78::2' : '11.78.0.2'}`),
);

for (const [name, text] of Object.entries({
  'resolv.conf': 'nameserver 127.0.0.1\nsearch .\n',
  'nsswitch.conf': 'passwd: files\ngroup: files\nhosts: files dns\n',
  hosts: '127.0.0.1 localhost\n',
})) {
  fs.writeFileSync(path.join(dir, name), text);
  run(['mount', '--bind', path.join(dir, name), `/etc/${name}`]);
}

let addressesGiven = 0;

/** An address in one of RANGES that no server has yet. */
export function newAddress(kind = 'public') {
  const stem = RANGES[kind].replace(/0?\/\d+$/, '');
  return stem + (++addressesGiven).toString(isV6(stem) ? 16 : 10);
}

function addressBytes(address) {
  if (!isV6(address)) return Buffer.from(address.split('.').map(Number));
  const hex = (part = '') => part.replace(/([^:]+):?/g, (all, group) => group.padStart(4, '0'));
  const [head, tail] = address.split('::').map((part) => hex(part));
  return Buffer.from(head.padEnd(32 - (tail ?? '').length, '0') + (tail ?? ''), 'hex');
}

/** The namespace's only resolver. */
export const resolver = {
  /** By name: a list of addresses, or a function of the type ('A', 'AAAA') that gives one. */
  answers: new Map(),
  /** Every question, as {name, type}. */
  log: [],
  asked: (name) => resolver.log.filter((question) => question.name === name),
};

function answer(query) {
  const labels = [];
  let at = 12;
  for (; query[at] > 0; at += query[at] + 1) labels.push(query.toString('latin1', at + 1, at + 1 + query[at]));
  const [name, code] = [labels.join('.').toLowerCase(), query.readUInt16BE(at + 1)];
  const type = { 1: 'A', 28: 'AAAA' }[code] ?? code;
  resolver.log.push({ name, type });
  const known = resolver.answers.get(name);
  const records = (typeof known === 'function' ? known(type) : (known ?? []))
    .filter((address) => type === (isV6(address) ? 'AAAA' : 'A'))
    .map(addressBytes)
    .map((bytes) => Buffer.from([0xc0, 12, 0, code, 0, 1, 0, 0, 0, 0, 0, bytes.length, ...bytes]));
  const head = [query[0], query[1], 0x81, known ? 0x80 : 0x83, 0, 1, 0, records.length, 0, 0, 0, 0];
  return Buffer.concat([Buffer.from(head), query.subarray(12, at + 5), ...records]);
}

const dns = dgram.createSocket('udp4', (query, from) => dns.send(answer(query), from.port, from.address));
await once(dns.bind(53, '127.0.0.1'), 'listening');
dns.unref();

let certificatesMade = 0;

function makeKeyPair(subject, more) {
  const [cert, key] = ['pem', 'key'].map((end) => path.join(dir, `${certificatesMade}.${end}`));
  certificatesMade++;
  const words = 'openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1';
  run([...words.split(' '), '-subj', `/CN=${subject}`, '-out', cert, '-keyout', key, ...more]);
  return { cert, key };
}

const authority = makeKeyPair('test authority', ['-addext', 'keyUsage=critical,keyCertSign']);
export const CA_FILE = authority.cert;
export const CA = fs.readFileSync(CA_FILE, 'utf8');

/** The paths {cert, key} of a certificate from the test CA, for names or addresses. */
export function certificateFor(...names) {
  const alternatives = names.map((name) => `${net.isIP(name) ? 'IP' : 'DNS'}:${name}`);
  return makeKeyPair('test server', [
    ...['-CA', authority.cert, '-CAkey', authority.key],
    ...['-addext', `subjectAltName=${alternatives}`, '-addext', 'basicConstraints=CA:FALSE'],
  ]);
}

/** Settings under which the gateway trusts the test CA. `more` joins their `gateway`. */
export const gatewaySettings = (more) => ({ gateway: { ca_file: CA_FILE, ...more } });

/** `at` is a key of RANGES, or an address. The names, one or a list, resolve to it from now on. */
function place(names, at = 'public') {
  const address = net.isIP(at) ? at : newAddress(at);
  for (const name of [names].flat()) resolver.answers.set(name, [address]);
  return address;
}

async function listenOnFarSide(host, port) {
  const id = crypto.randomUUID();
  farSide.channel.ref();
  return new Promise((resolve, reject) => {
    farSide.on('message', function take(message, listener) {
      if (message.id !== id) return;
      farSide.off('message', take);
      if (farSide.listenerCount('message') === 0) farSide.channel.unref();
      if (message.error) reject(new Error(message.error));
      else resolve(listener);
    });
    farSide.send({ id, host, port });
  });
}

/**
 * Has a Node server listen until the test `t` ends. Gives {server, address, port, connections}:
 * the last are the sockets that it has accepted, closed ones too.
 */
export async function serve(t, names, server, { at, port }) {
  const [address, connections] = [place(names, at), []];
  server.on('connection', (socket) => connections.push(socket.on('error', () => {})));
  await once(server.listen(await listenOnFarSide(address, port)), 'listening');
  t.after(() => {
    server.close();
    for (const socket of connections) socket.destroy();
  });
  return { server, address, port, connections };
}

/** An echo server, unless there is a `handle(socket)`. `received()` gives all that has come. */
export async function serveTcp(t, names, { handle = (socket) => socket.pipe(socket), port = 7, at } = {}) {
  const chunks = [];
  const server = net.createServer({ allowHalfOpen: true }, (socket) => {
    socket.on('data', (chunk) => chunks.push(chunk));
    handle(socket);
  });
  return { ...(await serve(t, names, server, { at, port })), received: () => Buffer.concat(chunks) };
}

/**
 * `requests` has each one's {method, url, headers, rawHeaders}. With no `handle(request, reply)`,
 * the body is read, its `size` and `sha256` are noted too, and the reply is "ok".
 */
async function serveRequests(t, names, server, { handle, ...where }) {
  const requests = [];
  server.on('request', (request, reply) => {
    const { method, url, headers, rawHeaders } = request;
    const seen = { method, url, headers, rawHeaders };
    requests.push(seen);
    if (handle) return handle(request, reply);
    const hash = crypto.createHash('sha256');
    seen.size = 0;
    request.on('data', (chunk) => {
      seen.size += chunk.length;
      hash.update(chunk);
    });
    return request.on('end', () => {
      seen.sha256 = hash.digest('hex');
      reply.end('ok');
    });
  });
  return { ...(await serve(t, names, server, where)), requests };
}

export function serveHttp(t, names, options) {
  return serveRequests(t, names, http.createServer(), { port: 80, ...options });
}

/** `certificate` is a pair of paths; by default, the test CA's for the names. */
export function serveHttps(t, names, { certificate = certificateFor(...[names].flat()), ...options } = {}) {
  const [cert, key] = [certificate.cert, certificate.key].map((file) => fs.readFileSync(file));
  return serveRequests(t, names, https.createServer({ cert, key }), { port: 443, ...options });
}

/**
 * nginx on ports 80 and 443, serving the new folder `root`. `config` joins its `server` block.
 * Gives {address, root, log}, where `log()` has a {scheme, host, method, uri, status, authorization}
 * for each request.
 */
export async function serveNginx(t, names, { at, config = '' } = {}) {
  const [address, { cert, key }] = [place(names, at), certificateFor(...[names].flat())];
  const home = fs.mkdtempSync(path.join(dir, 'nginx-'));
  const [root, host] = [path.join(home, 'root'), isV6(address) ? `[${address}]` : address];
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];
  fs.mkdirSync(root);
  fs.writeFileSync(
    path.join(home, 'nginx.conf'),
    `daemon off; master_process off; user root; pid pid; events {}
    http {
      ${temporary.map((kind) => `${kind}_temp_path ${kind};`).join(' ')}
      types { text/html html; application/json json; }
      default_type application/octet-stream; sendfile on; client_max_body_size 0;
      log_format seen escape=json '{"scheme":"$scheme","host":"$host","method":"$request_method",'
        '"uri":"$request_uri","status":$status,"authorization":"$http_authorization"}';
      server {
        listen ${host}:80; listen ${host}:443 ssl http2;
        ssl_certificate ${cert}; ssl_certificate_key ${key}; ssl_protocols TLSv1.2 TLSv1.3;
        root ${root}; access_log log seen; ${config}
      }
    }`,
  );
  const [program, ...args] = [...ON_FAR_SIDE, 'nginx', '-p', home, '-c', 'nginx.conf', '-e', 'stderr'];
  const nginx = new Child(program, args);
  t.after(() => nginx.stop());
  await nginx.until(() => fs.existsSync(path.join(home, 'pid')), { what: 'its pid file' });
  const lines = () => fs.readFileSync(path.join(home, 'log'), 'utf8').split('\n').slice(0, -1);
  return { address, root, log: () => lines().map((line) => JSON.parse(line)) };
}
