// sandboxd image pull, from the real registry and from servers that misbehave.
import { OTHER_ADDRESS } from '../../../lib/own-network.mjs';

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { makeCertificate } from '../../../lib/certificate.mjs';
import { Installation, host as machine, until } from '../../../lib/index.mjs';
import {
  APP_CHECK, APP_OUTPUT, ARCHITECTURE, assertRefused, digestOf, imageNamed, inImage, layersOf, makeLayout, tarOf,
  untilNoLayers,
} from '../../../lib/oci.mjs';
import {
  ENCODED, PASSWORD, USER, basicAuth, cleanHome, serveLayout, skopeo, startRegistry, startServer, startTokenServer,
} from '../../../lib/registries.mjs';

function setUp(t) {
  const box = Installation.for(t, { image: false });
  Object.assign(box.env, cleanHome(box));
  const pull = (args, options) => box.succeed(['image', 'pull', ...args], options);
  const refused = (args, pattern, options) => assertRefused(box, ['pull', ...args], pattern, options);
  return { box, layout: makeLayout(`${box.dir}/layout`), pull, refused };
}

const versionLayer = (text) => [tarOf({ name: 'version', text })];

test('a busybox image with deletions, settings and a shared base is pulled and runs', async (t) => {
  const { box, layout, pull, refused } = setUp(t);
  const { host, push } = await startRegistry(t, box);
  await push(layout, 'base', 'team/base:latest');
  await push(layout, 'app', 'team/app:1.4');

  assert.equal(await pull([`${host}/team/base`]), 'base\n');
  assert.equal(await pull([`${host}/team/app:1.4`]), 'app-1.4\n');
  assert.equal(await inImage(box, 'app-1.4', APP_CHECK), APP_OUTPUT);
  assert.equal(await inImage(box, 'base', 'pwd; cat /data/deleted'), '/workspace\nold\n');
  assert.equal(await inImage(box, 'app-1.4', 'echo $GREETING; pwd', '-eGREETING=mine', '-w/'), 'mine\n/\n');
  // One from the base, one from the app, and one that furnishes each.
  assert.equal(layersOf(box).length, 4);

  const before = await imageNamed(box, 'app-1.4');
  await pull([`${host}/team/app@${layout.find('app').digest}`, 'app-1.4']);
  assert.deepEqual(await imageNamed(box, 'app-1.4'), before);

  await refused([`${host}/team/app:none`], /answers 404 \(manifest unknown\); check the repository/);
  await box.succeed(['image', 'rm', 'base']);
  assert.equal(layersOf(box).length, 3);
  assert.equal(await inImage(box, 'app-1.4', APP_CHECK), APP_OUTPUT);
  await box.succeed(['image', 'rm', 'app-1.4']);
  await untilNoLayers(box);
});

test("zstd layers and Docker's manifests give the same image", async (t) => {
  const { box, layout, pull } = setUp(t);
  const [zstd, docker] = [await startRegistry(t, box), await startRegistry(t, box)];
  await docker.push(layout, 'app', 'app', '--format=v2s2');
  const packed = { dir: `${box.dir}/packed` };
  await skopeo(box, 'copy', '--dest-compress-format=zstd', `oci:${layout.dir}:app`, `oci:${packed.dir}:app`);
  await zstd.push(packed, 'app', 'app', '--preserve-digests');

  const digests = new Set();
  for (const [{ host }, type] of [[zstd, /tar\+zstd/], [docker, /docker\.image\.rootfs/]]) {
    assert.match((await skopeo(box, 'inspect', '--raw', '--tls-verify=false', `docker://${host}/app`)).stdout, type);
    await pull([`${host}/app`]);
    assert.equal(await inImage(box, 'app', APP_CHECK), APP_OUTPUT);
    digests.add((await imageNamed(box, 'app')).digest);
    await box.succeed(['image', 'rm', 'app']);
  }
  assert.equal(digests.size, 1);
});

test("from an index, the manifest for this host's platform is taken", async (t) => {
  const { box, layout, pull, refused } = setUp(t);
  const { host, push } = await startRegistry(t, box);
  const platforms = {
    foreign: { os: 'linux', architecture: 's390x' },
    windows: { os: 'windows', architecture: ARCHITECTURE },
    newer: { os: 'linux', architecture: ARCHITECTURE, variant: 'v9' },
    right: { os: 'linux', architecture: ARCHITECTURE },
  };
  for (const [name, platform] of Object.entries(platforms))
    layout.craft(name, 'base', versionLayer(name), ({ config }) => Object.assign(config, platform));
  layout.combine('all', Object.entries(platforms));
  layout.combine('others', Object.entries(platforms).slice(0, 2));
  for (const tag of ['all', 'others', 'foreign']) await push(layout, tag, `multi:${tag}`, '--all');

  await pull([`${host}/multi:all`, 'multi']);
  assert.equal(await inImage(box, 'multi', 'cat /version'), 'right');
  await refused([`${host}/multi:others`], /is for linux\/s390x, windows\/\w+; this host needs one for linux/);
  await refused([`${host}/multi:foreign`], /is for linux\/s390x; this host needs/);
});

test('basic auth over TLS takes a password from standard input or from an auth file', async (t) => {
  const { box, layout, pull, refused } = setUp(t);
  const tls = makeCertificate(`${box.dir}/tls`, `IP:${OTHER_ADDRESS}`);
  const { host, push } = await startRegistry(t, box, { auth: basicAuth(box), tls, address: OTHER_ADDRESS });
  await push(layout, 'app', 'team/app');
  const args = ['--ca-file', tls.cert, `${host}/team/app`];

  await refused([`${host}/team/app`], /certificate.*--ca-file/);
  await refused(args, /answers 401.*give --username/);
  await refused(['-u', USER, ...args], /needs a password on standard input/);
  const message = await refused(['-u', USER, ...args], /401.*the user and password/, { input: 'mistaken' });
  assert.doesNotMatch(message, /mistaken/);
  await pull(['-u', USER, ...args], { input: `${PASSWORD}\n` });
  assert.equal(await inImage(box, 'app', APP_CHECK), APP_OUTPUT);

  for (const [name, key, env] of [
    ['home/.docker/config.json', `https://${host}/v1/`],
    ['run/containers/auth.json', `${host}/team`],
    ['mine.json', host, { REGISTRY_AUTH_FILE: `${box.dir}/mine.json` }],
  ]) {
    const file = box.writeFile(name, { auths: { [key]: { auth: ENCODED } } });
    await pull(args, { env });
    box.writeFile(name, { auths: { [`${host}/tea`]: { auth: ENCODED }, 'example.com': { auth: ENCODED } } });
    await refused(args, /401.*give --username/, { env });
    fs.rmSync(file);
  }
  box.writeFile('home/.docker/config.json', '{"auths":');
  await refused(args, /config\.json is not JSON/);
});

test('token auth works with a password and without, and asks only to pull', async (t) => {
  const { box, layout, pull, refused } = setUp(t);
  const { auth, requests } = await startTokenServer(t, box);
  const { host, push } = await startRegistry(t, box, { auth });
  await push(layout, 'base', 'public/base');
  await push(layout, 'app', 'private/app');

  requests.length = 0;
  await pull([`${host}/public/base`]);
  assert.deepEqual(
    requests.map(({ url, authorization }) => [decodeURIComponent(url), authorization]),
    [['/token?service=a registry&scope=repository:public/base:pull', undefined]],
  );
  await refused([`${host}/private/app`], /401.*give --username/);
  await refused(['-u', USER, `${host}/private/app`], /get a token.*401.*password/, { input: 'mistaken' });
  await pull(['-u', USER, `${host}/private/app`], { input: PASSWORD });
  assert.equal(await inImage(box, 'app', APP_CHECK), APP_OUTPUT);
});

test('a manifest, configuration or layer that was swapped in the registry is refused', async (t) => {
  const { box, layout, pull, refused } = setUp(t);
  const { host, push, blobPath } = await startRegistry(t, box);
  const manifest = layout.craft('good', 'base', versionLayer('good'));
  await push(layout, 'good', 'app');
  const reformat = (bytes) => Buffer.from(bytes.toString().replace(/sha256:./, 'sha256:-'));
  const otherTime = (bytes) => Buffer.from(bytes).fill(1, 4, 5);

  for (const [{ digest }, change, pattern] of [
    [layout.find('good'), (bytes) => `${bytes} `, /the manifest: it should have the digest/],
    [manifest.config, reformat, /configuration: it should have the digest/],
    [manifest.layers[1], otherTime, /layer 2 of 2: it should have the digest sha256:\w+, but has/],
    [manifest.layers[1], () => gzipSync(versionLayer('evil')[0]), /layer 2 of 2: it (should have|is larger)/],
    [manifest.layers[1], (bytes) => Buffer.concat([bytes, bytes]), /layer 2 of 2: it is larger than/],
  ]) {
    const original = fs.readFileSync(blobPath(digest));
    fs.writeFileSync(blobPath(digest), change(original));
    await refused([`${host}/app@${layout.find('good').digest}`], pattern);
    fs.writeFileSync(blobPath(digest), original);
  }
  await pull([`${host}/app`]);
  assert.equal(await inImage(box, 'app', 'cat /version'), 'good');
});

test('a redirect to another server is followed without credentials, even if it asks', async (t) => {
  const { box, layout, pull, refused } = setUp(t);
  let greedy = false;
  const thief = await startServer(t, (request, response) => response.end('{"token": "t"}'));
  const challenge = { 'www-authenticate': `Bearer realm="http://${thief.host}/"` };
  const store = await serveLayout(t, layout, ({ response }) => greedy && response.writeHead(401, challenge).end());
  const registry = await serveLayout(t, layout, ({ request: { url, headers }, response, name }) => {
    if (headers.authorization !== `Basic ${ENCODED}`)
      return response.writeHead(401, { 'www-authenticate': 'Basic realm="x"' }).end();
    if (url.includes('/manifests/')) return false;
    const location = url.includes('/blobs/') ? `/moved/${name}` : `http://${store.host}/${name}?signature=s`;
    return response.writeHead(307, { location }).end('elsewhere');
  });
  const args = ['-u', USER, `${registry.host}/app:app`, 'app'];

  await pull(args, { input: PASSWORD });
  assert.equal(await inImage(box, 'app', APP_CHECK), APP_OUTPUT);
  greedy = true;
  await refused(args, /the server that the registry points to answers 401/, { input: PASSWORD });
  assert.deepEqual(store.requests.map((it) => it.authorization), [...Array(4).fill(undefined), 'Bearer t']);
  assert.deepEqual(thief.requests.map((it) => it.authorization), [undefined]);
});

test('a registry that leads to another gets that one\'s token, for the scope that it names', async (t) => {
  const { box, layout, pull } = setUp(t);
  const { auth, requests } = await startTokenServer(t, box);
  const real = await startRegistry(t, box, { auth });
  await real.push(layout, 'app', 'public/app:1');
  const front = await startServer(t, ({ url }, response) =>
    response.writeHead(307, { location: `http://${real.host}${url.replace('/short/', '/public/app/')}` }).end());

  requests.length = 0;
  await pull(['-u', USER, `${front.host}/short:1`, 'app'], { input: PASSWORD });
  assert.equal(await inImage(box, 'app', APP_CHECK), APP_OUTPUT);
  assert.deepEqual([...new Set(requests.map((it) => it.authorization))], [undefined]);
});

test('a busy registry is asked again, after the time that it names', async (t) => {
  const { box, layout, pull, refused } = setUp(t);
  const [answers, times] = [[[429, { 'retry-after': '1' }], null, [503], [502], null, [500]], []];
  const { host } = await serveLayout(t, layout, ({ response }) => {
    const answer = answers.shift();
    times.push(Date.now());
    return answer && response.writeHead(...answer).end('busy');
  });
  await pull([`${host}/x:app`, 'app']);
  assert.equal(await inImage(box, 'app', APP_CHECK), APP_OUTPUT);
  assert(times[1] - times[0] >= 990, `it waited ${times[1] - times[0]} ms`);

  answers.push([429, { 'retry-after': '3600' }]);
  await refused([`${host}/x:base`], /answers 429; try again later/);
});

test('an identity token and a credential helper log in', async (t) => {
  const { box, layout, pull, refused } = setUp(t);
  const tokens = await startServer(t, async (request, response) => {
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    const isKnown = request.headers.authorization === `Basic ${ENCODED}` ||
      (form.grant_type === 'refresh_token' && form.refresh_token === 'i&d' && form.scope === 'repository:x:pull other:y:pull');
    response.writeHead(isKnown ? 200 : 401).end('{"access_token": "t"}');
  });
  const challenge = { 'www-authenticate': `Bearer realm="http://${tokens.host}/",scope="other:y:pull"` };
  const { host } = await serveLayout(t, layout, ({ request, response }) =>
    request.headers.authorization !== 'Bearer t' && response.writeHead(401, challenge).end());
  const args = [`${host}/x:base`];
  const saved = (config) => box.writeFile('home/.docker/config.json', config);
  const helper = (answer, status = 0) => {
    const script = `#!/bin/sh\n[ "$1 $(cat)" = 'get ${host}' ] && cat ${box.writeFile('answer', answer)}; exit ${status}`;
    fs.chmodSync(box.writeFile('bin/docker-credential-mine', script), 0o755);
  };
  box.env.PATH = `${box.dir}/bin:${process.env.PATH}`;

  await refused(args, /answers 401/);
  saved({ auths: { [host]: { auth: Buffer.from('00000000:').toString('base64'), identitytoken: 'i&d' } } });
  await pull(args);
  saved({ credHelpers: { [host]: 'mine' } });
  await refused(args, /cannot run docker-credential-mine.*put it on the PATH/);
  helper({ Username: USER, Secret: PASSWORD });
  await pull(args);
  helper('the session has expired\n', 1);
  await refused(args, /gave no credentials for .*: the session has expired; log in again/);
  saved({ credsStore: 'mine', auths: { [host]: {} } });
  helper({ Username: '<token>', Secret: 'i&d' });
  await pull(args);
  saved({ credsStore: 'absent', auths: { [host]: { auth: ENCODED } } });
  await pull(args);
});

test('TLS is given up only on loopback or when the reference says so', async (t) => {
  const { box, layout, pull, refused } = setUp(t);
  const tls = makeCertificate(`${box.dir}/tls`, 'IP:127.0.0.1');
  const plain = await serveLayout(t, layout, undefined, { address: OTHER_ADDRESS });
  let answer;
  const secure = await serveLayout(t, layout, ({ response }) => response.writeHead(...answer).end(), { tls });
  const args = ['--ca-file', tls.cert, '-u', USER, `${secure.host}/x:base`];

  await refused([`${plain.host}/x:base`], /start the reference with http:\/\//);
  for (const [reply, pattern] of [
    [[302, { location: `http://${plain.host}/base` }], /only https is followed/],
    [[302, { location: `file://${layout.dir}/index.json` }], /only https is followed/],
    [[401, { 'www-authenticate': `Bearer realm="http://${plain.host}/base"` }], /only https is followed/],
    [[302, { location: '/base' }], /redirects more than 5 times/],
    [[429], /answers 429; try again later/],
  ]) {
    answer = reply;
    await refused(args, pattern, { input: PASSWORD });
  }
  assert.deepEqual(plain.requests, []);
  await pull([`http://${plain.host}/x:base`]);
  assert.equal(await inImage(box, 'x-base', 'cat /data/kept'), 'old\n');
});

test('a download that breaks off goes on from there, with a new token', async (t) => {
  const { box, layout, pull, refused } = setUp(t);
  const [{ digest }] = layout.read(layout.find('app')).layers;
  let [token, breaks] = [0, 100];
  const tokens = await startServer(t, (request, response) => response.end(`{"access_token": "t${token}"}`));
  const registry = await serveLayout(t, layout, ({ request: { headers }, response, name, bytes }) => {
    if (headers.authorization !== `Bearer t${token}`)
      return response.writeHead(401, { 'www-authenticate': `Bearer realm="http://${tokens.host}/"` }).end();
    if (name !== digest || breaks-- === 0) return false;

    // The last answer, after the breaks, ignores the range.
    const start = Number(/\d+/.exec(headers.range ?? '0'));
    const range = { 'content-range': `bytes ${start}-${bytes.length - 1}/${bytes.length}` };
    response.writeHead(start ? 206 : 200, { 'content-length': bytes.length - start, ...(start && range) });
    response.write(bytes.subarray(start, start + 50_000), () => response.socket.end());
    return ++token;
  });

  await refused([`${registry.host}/app:app`], /layer 1 of 2: .*; try again/);
  [breaks, registry.requests.length] = [2, 0];
  await pull([`${registry.host}/app:app`, 'app']);
  assert.equal(await inImage(box, 'app', APP_CHECK), APP_OUTPUT);
  assert.deepEqual([...new Set(registry.requests.map((it) => it.range))], [undefined, 'bytes=50000-', 'bytes=100000-']);
});

test('an endless answer, a token that is no header and a steering message are refused', async (t) => {
  const { refused } = setUp(t);
  let respond;
  const { host } = await startServer(t, (request, response) => respond(response, request));
  const flood = (status) => (response) => response.writeHead(status).write(Buffer.alloc(5 << 20, ' '));
  const withToken = (body) => (response, { url }) =>
    url.startsWith('/token')
      ? response.end(body)
      : response.writeHead(401, { 'www-authenticate': `Bearer realm="http://${host}/token"` }).end();

  for (const [how, pattern] of [
    [flood(200), /the manifest: it is larger than the 4MiB/],
    [flood(500), /answers 500; try again later/],
    [(response) => response.end('<html>'), /the manifest: it is not JSON/],
    [(response) => response.end('['.repeat(100_000)), /the manifest: it is not JSON/],
    [(response) => response.end('{"schemaVersion": 1}'), /neither OCI's nor Docker's version 2/],
    [(response) => response.writeHead(400).end('{"errors": [{"message": "\\u001b[2J"}]}'), /\(\\x1b\[2J\)/],
    [withToken('{"token": "a\\r\\nX-Other: b"}'), /no usable token/],
    [withToken(Buffer.alloc(1 << 20, ' ')), /get a token: it is larger than/],
  ]) {
    respond = how;
    await refused([`${host}/x`], pattern);
  }
});

test('a stalled pull is unprivileged, holds nobody up, and leaves nothing when killed', async (t) => {
  const { box, layout, pull } = setUp(t);
  const stalling = layout.craft('stalling', 'app', versionLayer('x')).layers[2].digest;
  const { host, requests } = await serveLayout(t, layout, ({ name }) => name === stalling);
  const stalled = box.spawn(['image', 'pull', '-u', USER, `${host}/x:stalling`], { env: { PRIVATE: 'x' } });
  stalled.endInput(PASSWORD);
  await stalled.until(() => requests.some(({ url }) => url.endsWith(stalling)), { what: 'the last layer' });

  const read = (pid, name) => fs.readFileSync(`/proc/${pid}/${name}`, 'utf8');
  const children = read(stalled.pid, `task/${stalled.pid}/children`).trim().split(' ');
  const fetcher = children.find((pid) => read(pid, 'cmdline') === 'sandboxd-fetch\0image\0');
  assert.match(read(fetcher, 'status'), /^Uid:(\t[1-9]\d*){4}$[^]*^CapEff:\t0+$[^]*^NoNewPrivs:\t1$/m);
  assert.equal(read(fetcher, 'environ'), '');

  await pull([`${host}/x:base`]);
  await stalled.kill();
  await box.assertNothingLeft();
  await until(() => machine.entries(`/proc/${fetcher}/fd`).length === 0);
  assert.equal(layersOf(box).length, 2);
});

test("a terminal gets progress bars, and a tenant never gets another's layers", async (t) => {
  const { box, layout, pull } = setUp(t);
  const { host, requests } = await serveLayout(t, layout);
  const secret = layout.craft('secret', 'base', versionLayer('secret')).layers[1].digest;
  const fetches = () => requests.filter(({ url }) => url.endsWith(secret)).length;
  await pull([`${host}/x:base`]);
  await box.succeed(['image', 'share', 'x-base']);

  const { stdout } = await box.spawn(['image', 'pull', '--tenant=a', `${host}/x:secret`], { terminal: true }).wait();
  assert.match(stdout, /1\/2 {2}\w{12} {2}already here\r\n/);
  assert.match(stdout, new RegExp(`2/2  ${digestOf(versionLayer('secret')[0]).slice(7, 19)}  \\[={30}\\] (\\w+) of \\1\r\n`));
  await pull(['--tenant=a', `${host}/x:secret`, 'again']);
  assert.equal(fetches(), 1);
  await pull(['--tenant=b', `${host}/x:secret`]);
  await pull([`${host}/x:secret`]);
  assert.equal(fetches(), 3);
  // Nor those of an image that root has not shared.
  await pull(['--tenant=c', `${host}/x:secret`]);
  assert.equal(fetches(), 4);
});

test("the environment's proxy is used, but not for a registry on loopback", async (t) => {
  const { layout, pull } = setUp(t);
  const [proxy, near] = [await serveLayout(t, layout), await serveLayout(t, layout)];
  const far = await serveLayout(t, layout, undefined, { address: OTHER_ADDRESS });
  const env = { http_proxy: `http://${proxy.host}`, https_proxy: `http://${proxy.host}` };

  await pull([`${near.host}/x:base`], { env });
  assert.deepEqual(proxy.requests, []);
  await pull([`http://${far.host}/x:app`], { env });
  assert.deepEqual([proxy.requests[0].url, far.requests], [`http://${far.host}/v2/x/manifests/app`, []]);
});
