// Tenants pull, import, build and remove their own images, with a key.
import { gatewaySettings, newAddress, resolver, serveHttp, serveHttps } from '../../../lib/network.mjs';
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { Readable } from 'node:stream';
import test from 'node:test';
import { makeBases, makeContext } from '../../../lib/dockerfiles.mjs';
import { command, startApi, until } from '../../../lib/index.mjs';
import { imageNamed, inImage, layersOf, tarOf } from '../../../lib/oci.mjs';
import { ENCODED, PASSWORD, USER, cleanHome } from '../../../lib/registries.mjs';
import { keyFor } from '../../../lib/tenants.mjs';

const MiB = 1 << 20;
const EVENTS = { accept: 'application/x-ndjson' };
const SMALL = { resources: { disk: '256MiB' } };

const bodyOf = (request, ...members) => Buffer.concat([Buffer.from(`${JSON.stringify(request)}\n`), tarOf(...members)]);

/** A daemon whose image `base` is shared. `as(tenant)` gives that tenant's `api`, and its command line. */
async function start(t, { tenants = {}, policies, gateway } = {}) {
  const settings = { ...gatewaySettings(gateway), listen: '127.0.0.1:0', tenants: { acme: {}, other: {}, ...tenants } };
  const { installation: box, api: root, daemon, port } = await startApi(t, { settings, policies });
  const layout = makeBases(`${box.dir}/layout`);
  await box.succeed(['image', 'import', 'base', layout.dir, '--tag', 'base']);
  await box.succeed(['image', 'share', 'base']);

  async function as(tenant) {
    const key = await keyFor(root, tenant);
    const api = root.with({ port, key });
    const absent = `${box.dir}/absent`;
    const env = { ...cleanHome(box), SANDBOXD_STATE: absent, SANDBOXD_CONFIG: absent, SANDBOXD_URL: `http://127.0.0.1:${port}`, SANDBOXD_KEY: key };
    return {
      api,
      env,
      attempt: (args, options) => box.sandboxd(args, { env, ...options }),
      succeed: (args, options) => box.succeed(args, { env, ...options }),
      build: (name, request, ...members) => api.ask('POST', `/v1/images/${name}/build`, { body: bodyOf(request, ...members) }),
      holds: async () => (await api.call('GET', '/v1/tenants')).tenants[0],
      /** Gives the open reply, once its step runs. */
      async begin(name, script) {
        const body = bodyOf({ dockerfile: `FROM base\nRUN echo running; ${script}`, no_cache: true, ...SMALL });
        const reply = await api.open('POST', `/v1/images/${name}/build`, { body, headers: EVENTS });
        const lines = reply.lines();
        while (!/^running$/m.test((await lines.next()).value.text));
        return { reply, last: async () => (await Readable.from(lines).toArray()).at(-1) };
      },
    };
  }
  return { box, root, daemon, layout, as };
}

const serveRegistry = (t, names, layout, { at, serve = serveHttps, intercept = () => false } = {}) =>
  serve(t, names, {
    at,
    handle(request, reply) {
      const name = request.url.split('/').pop();
      if (!intercept(request, reply)) reply.end(fs.readFileSync(layout.blobPath(name.includes(':') ? name : layout.find(name).digest)));
    },
  });

test('the command line builds, imports and removes with a key, as it does for root', async (t) => {
  const { box, layout, as } = await start(t);
  const [acme, other] = [await as('acme'), await as('other')];
  const dir = makeContext(
    box.dir,
    'FROM base AS first\nARG V\nCOPY . /src\nRUN --mount=type=secret,id=s echo "é $V $(wc -c </run/secrets/s)"\nFROM base\nRUN false',
    'mkdir sub junk; echo a >sub/a; ln sub/a twin; ln -s sub/a link; chmod 751 sub; touch junk/x junk/kept .env; chown -R 90000 .; printf ".env\\njunk\\n!junk/kept" >.dockerignore',
  );
  const args = ['image', 'build', 'team/app:1.4', dir, '--target=first', '--build-arg=V=7', `--secret=id=s,src=${box.writeFile('s', Buffer.from([0, 255, 10]))}`];
  const built = await acme.attempt(args);
  assert.match(built.stderr, /^\[1\/6\] FROM base AS first\n[^]*\né 7 3\n\[4\/6\] done in/);
  assert.equal(built.status, 0);
  await box.succeed(args);
  const image = JSON.parse(await acme.succeed(['image', 'inspect', 'team/app:1.4']));
  assert.deepEqual([image.tenant, image.digest], ['acme', (await imageNamed(box, 'team/app:1.4')).digest]);
  const listing = ['run', '--image', 'team/app:1.4', '--', 'sh', '-c', 'cd /src; echo $(find . | sort); stat -c "%u %a" sub'];
  assert.equal(await acme.succeed(listing), '. ./.dockerignore ./Dockerfile ./junk ./junk/kept ./link ./sub ./sub/a ./twin\n0 751\n');

  const cached = async (who) => (await who.attempt(args)).stderr.match(/\(cached\)/g)?.length ?? 0;
  assert.match((await other.attempt(listing)).stderr, /no image "team\/app:1.4"/);
  assert.deepEqual([await cached(acme), await cached(other)], [2, 0]);
  fs.writeFileSync(`${dir}/sub/a`, 'b');
  assert.equal(await cached(acme), 0);
  assert.match(await acme.succeed(['image', 'prune']), /^freed [1-9]/);
  fs.writeFileSync(`${dir}/sub/a`, 'a\n');
  assert.deepEqual([await cached(acme), await cached(other)], [0, 2]);

  const failed = await acme.attempt(['image', 'build', 'bad', dir]);
  assert.match(failed.stderr, /sandboxd: cannot build "bad": .*Dockerfile:6: the command ended with status 1\n$/);
  assert.equal(failed.status, 1);
  await acme.succeed(['image', 'build', 'scripted', '--from=base', '-eA=b', '-w/tmp', '-c', 'echo $A >/made']);
  assert.equal(await acme.succeed(['run', '--image=scripted', '--', 'sh', '-c', 'cat /made; pwd']), 'b\n/tmp\n');

  await acme.succeed(['image', 'import', 'layout', layout.dir, '--tag=base']);
  await acme.succeed(['image', 'import', 'piped', '-', '--tag=base'], { input: execFileSync('tar', ['-zcC', layout.dir, '.'], { maxBuffer: 1 << 28 }) });
  assert.equal(await acme.succeed(['run', '--image=piped', '--', 'id', '-u']), '0\n');
  assert.match((await acme.attempt(['image', 'import', 'x', '-'], { input: randomBytes(8 * MiB) })).stderr, /not a tar archive/);

  const { route } = await acme.api.create({ image: 'layout' });
  assert.match((await acme.attempt(['image', 'rm', 'layout'])).stderr, /in use by 1 sandbox/);
  assert.match((await other.attempt(['image', 'rm', 'layout', 'base'])).stderr, /no image "layout" of its own[^]*no image "base" of its own/);
  await acme.api.call('DELETE', route);
  await until(async () => (await acme.attempt(['image', 'rm', 'piped'])).status === 0);
  await acme.succeed(['image', 'rm', 'layout']);
  assert.deepEqual(JSON.parse(await acme.succeed(['image', 'ls', '--json'])).map(({ name }) => name), ['base', 'debian', 'scripted', 'team/app:1.4']);
});

test('the command line needs no root for that', async (t) => {
  const { box, as } = await start(t);
  const acme = await as('acme');
  const dir = makeContext(box.dir, 'FROM base\nCOPY . /', 'touch a hidden; chmod 600 hidden');
  // Another user may not be able to reach the checkout.
  const outside = fs.mkdtempSync('/tmp/sandboxd-client-');
  t.after(() => fs.rmSync(outside, { recursive: true }));
  execFileSync('sh', ['-c', 'cp -r bin libexec "$0"; chmod -R a+rX "$0"', outside], { cwd: `${path.dirname(command)}/..` });
  const build = () => acme.attempt(['image', 'build', 'app', '.'], { through: ['sh', '-c', `cd ${dir}; shift; exec setpriv --reuid=65534 --regid=65534 --clear-groups ${outside}/bin/sandboxd "$@"`, 'sh'], env: { ...acme.env, HOME: outside, XDG_RUNTIME_DIR: outside } });

  assert.match((await build()).stderr, /cannot read \.: "hidden": open it: Permission denied/);
  await acme.api.refuses(404, /no image "app"/, 'GET', '/v1/images/app');
  fs.writeFileSync(`${dir}/.dockerignore`, 'hidden');
  assert.equal((await build()).status, 0);
});

test('the routes', async (t) => {
  const { box, root, as } = await start(t);
  const acme = await as('acme');

  await t.test('find the Dockerfile and its .dockerignore in the archive', async () => {
    const files = [{ name: 'a' }, { name: 'b' }, { name: '.dockerignore', text: 'b\nsub' }, { name: 'sub/File.dockerignore', text: 'a\nsub' }];
    const text = 'FROM base\nCOPY [ab] /got/\nRUN ls /got';
    for (const [request, member, expected] of [[{}, { name: 'Dockerfile', text }, 'a'], [{ file: 'sub/File' }, { name: 'sub/File', text }, 'b']]) {
      const reply = await acme.api.open('POST', '/v1/images/app/build', { body: bodyOf(request, member, ...files), headers: EVENTS });
      const events = await Readable.from(reply.lines()).toArray();
      assert.match(events.map((event) => event.text ?? '').join(''), new RegExp(`RUN ls /got\n${expected}\n\\[3/3\\] done`));
      assert.deepEqual(events.at(-1), { type: 'image', image: await acme.api.call('GET', '/v1/images/app') });
    }
    await acme.api.call('POST', '/v1/images/app/build', undefined, { body: '{"dockerfile": "FROM base"}' });
    const padded = Buffer.concat([bodyOf({}, { name: 'Dockerfile', text: 'FROM base\nRUN seq 200000' }), Buffer.alloc(8 * MiB)]);
    assert.equal((await acme.api.ask('POST', '/v1/images/app/build', { body: padded })).status, 201);
  });

  await t.test('say what is wrong, and change nothing', async () => {
    const state = async () => [layersOf(box), await acme.api.call('GET', '/v1/images')];
    const before = await state();
    const outside = box.writeFile('outside', 'FROM base');
    for (const [status, message, body] of [
      [400, /must start with a JSON object/, tarOf({ name: 'Dockerfile', text: 'FROM base\n' })],
      [400, /must start with a JSON object/, Buffer.alloc(9 * MiB, 'x')],
      [400, /build_args/, bodyOf({ build_args: {} })],
      [400, /must be text in base64/, bodyOf({ encoding: 'base64', dockerfile: 'FROM base' })],
      [413, /more than 1MiB/, bodyOf({ dockerfile: 'x'.repeat(MiB + 1) })],
      [403, /resources.memory may be/, bodyOf({ resources: { memory: '64GiB' } })],
      [403, /online/, bodyOf({ policy: 'online' })],
      [422, /the context has no Dockerfile/, bodyOf({}, { name: 'a' })],
      [422, /the context has no Dockerfile/, bodyOf({}, { name: 'Dockerfile', symlink: outside })],
      [422, /there is no file/, bodyOf({ file: outside })],
      [422, /Dockerfile:2: there is no "link"/, bodyOf({ dockerfile: 'FROM base\nCOPY link /' }, { name: 'link', symlink: outside })],
      [422, /its context: /, bodyOf({}, { name: 'Dockerfile', text: 'FROM base' }).subarray(0, -1024)],
      [422, /its context: /, bodyOf({}, { name: '../Dockerfile', text: 'FROM base' })],
    ])
      await acme.api.refuses(status, message, 'POST', '/v1/images/app/build', undefined, { body });
    await acme.api.refuses(400, /cannot be an image's name/, 'PUT', '/v1/images/..%2Fx', undefined, { body: tarOf({ name: 'a' }) });
    await acme.api.refuses(400, /give a "reference"/, 'POST', '/v1/images/app/pull', {});
    const { code, output } = await acme.api.refuses(422, /status 3/, 'POST', '/v1/images/app/build', { from: 'base', script: 'echo why; exit 3' });
    assert.deepEqual([code, output], ['image_failed', 'why\n']);
    assert.deepEqual(await state(), before);
  });

  await t.test("leave root's images alone", async () => {
    await box.succeed(['image', 'build', 'private', '--from=base', '-c', 'echo secret >/secret']);
    for (const request of [{ dockerfile: 'FROM private' }, { dockerfile: 'FROM base\nCOPY --from=private /secret /' }])
      assert.match((await acme.build('app', request)).json.error.message, /cannot pull .*library\/private.* is refused/);
    await acme.api.refuses(422, /no image "private"/, 'POST', '/v1/images/app/build', { from: 'private', script: ':' });
    assert.equal((await root.call('POST', '/v1/images/mine/build', { from: 'private', script: 'cat /secret' })).tenant, 'default');
    await root.call('POST', '/v1/images/private/build', { from: 'base', script: 'echo planted >/secret' });
    const found = (...flags) => inImage(box, 'private', 'cat /secret', ...flags);
    assert.deepEqual([await found(), await found('--tenant=default'), await inImage(box, 'mine', 'cat /secret')], ['secret\n', 'planted\n', 'secret\n']);
    await until(async () => (await root.ask('DELETE', '/v1/images/private')).status === 204);
    await root.refuses(404, /no image "private" of its own/, 'DELETE', '/v1/images/private');
  });

  await t.test('take many at once, in turns', async () => {
    const replies = await Promise.all(Array.from({ length: 9 }, (_, n) => acme.build(`many-${n}`, { dockerfile: 'FROM base\nRUN head -c 9 /dev/urandom >/id' })));
    assert.equal(new Set(replies.map(({ json }) => json.digest ?? assert.fail(json.error.message))).size, 1);
  });

  await t.test('remove an image while prunes wait for a build', async () => {
    const { reply } = await acme.begin('slow', 'sleep 600');
    const prunes = Array.from({ length: 5 }, () => acme.api.call('DELETE', '/v1/build-cache'));
    await acme.api.call('DELETE', '/v1/images/many-0');
    reply.close();
    await Promise.all(prunes);
  });

  await t.test("go with their tenant, cache and all", async () => {
    const late = root.with({ tenant: 'acme' }).ask('POST', '/v1/images/late/build', { json: { from: 'base', script: 'sleep 600' } });
    await until(async () => (await acme.holds()).live_sandboxes === 1);
    await root.call('DELETE', '/v1/tenants/acme');
    assert.match((await late).json.error.message, /its tenant is being removed/);
    await root.call('DELETE', '/v1/images/mine');
    await box.succeed(['image', 'rm', 'private']);
    await until(() => layersOf(box).length === 3);
  });
});

test("a pull and a build keep to the tenant's network, and never use root's logins", async (t) => {
  const policies = {
    open: { network: { mode: 'public', inject: [{ host: 'registry.test', path_prefix: '/v2/barred/', refuse: true }] } },
    inner: { network: { mode: 'allow-list', allow: ['fixed.test'] } },
  };
  const address = newAddress('private');
  const { box, layout, root, as } = await start(t, {
    policies,
    tenants: { acme: { policies: ['default', 'open', 'inner'] } },
    gateway: { hosts: { 'fixed.test': address } },
  });
  const acme = await as('acme');
  const inner = await serveRegistry(t, 'inner.test', layout, { at: 'private' });
  const fixed = await serveRegistry(t, 'fixed.test', layout, { at: address });
  resolver.answers.delete('fixed.test');
  const registry = await serveRegistry(t, 'registry.test', layout, {
    intercept({ url, headers }, reply) {
      if (url.includes('/away/')) return reply.writeHead(307, { location: `https://inner.test${url}` }).end();
      if (url.includes('/realm/')) return reply.writeHead(401, { 'www-authenticate': 'Bearer realm="https://inner.test/base"' }).end();
      return url.includes('/locked/') && headers.authorization !== `Basic ${ENCODED}` && reply.writeHead(401, { 'www-authenticate': 'Basic' }).end();
    },
  });
  const refused = (reference, message, policy = 'open', status = 403) => acme.api.refuses(status, message, 'POST', '/v1/images/app/pull', { reference, policy });

  await refused('registry.test/x:base', /registry.test:443 is refused.*"network" can allow it/, 'default');
  await refused('registry.test/x:base', /is refused/, 'inner');
  await refused('registry.test/barred/x:base', /is refused/);
  assert.deepEqual(registry.requests, []);
  for (const reference of ['inner.test/x', `${inner.address}/x`, 'registry.test/away/x', 'registry.test/realm/x', '127.0.0.1:9/x'])
    await refused(`${reference}:base`, /is refused/);
  assert.deepEqual([inner.connections, fixed.connections], [[], []]);
  assert.equal(await acme.succeed(['image', 'pull', '--policy=inner', 'fixed.test/x:base']), 'x-base\n');
  await serveRegistry(t, 'plain.test', layout, { at: 'private', serve: serveHttp });
  await root.call('POST', '/v1/images/app/pull', { reference: 'http://plain.test/x:base' });

  // The file that root's pull reads when no variable names another.
  execFileSync('sh', ['-ec', 'mount -t tmpfs tmpfs /run; mkdir -p /run/containers/0']);
  t.after(() => execFileSync('umount', ['/run']));
  fs.writeFileSync('/run/containers/0/auth.json', JSON.stringify({ auths: { 'registry.test': { auth: ENCODED } } }));
  await box.succeed(['image', 'pull', '--ca-file', gatewaySettings().gateway.ca_file, 'registry.test/locked/x:base', 'roots']);
  await refused('registry.test/locked/x:base', /answers 401/, 'open', 422);
  const from = { dockerfile: 'FROM registry.test/locked/x:base\nRUN wget -qO- http://up.test/', policy: 'open' };
  assert.match((await acme.build('app', from)).json.error.message, /answers 401/);

  await serveHttp(t, 'up.test');
  await acme.succeed(['image', 'pull', '--policy=open', '-u', USER, 'registry.test/locked/x:base'], { input: PASSWORD });
  assert.equal((await acme.build('app', from)).status, 201);
  assert.equal((await acme.build('app', { ...from, policy: undefined, no_cache: true })).status, 422);
  assert.equal((await root.ask('POST', '/v1/images/app/build', { body: bodyOf({ dockerfile: 'FROM base\nRUN wget -qO- http://up.test/' }) })).status, 201);
});

test('images and their cache count against the disk ceiling, for as long as anything keeps them', async (t) => {
  const { box, root, as } = await start(t, { tenants: { acme: { disk: '400MiB' } } });
  const acme = await as('acme');
  const held = async () => Math.round((await acme.holds()).disk_bytes / (50 * MiB)) * 50;
  const rootOf = (size) => {
    const dir = makeContext(box.dir, '', `mkdir bin; cp /bin/busybox bin; ln -s busybox bin/sh; head -c ${size}M /dev/urandom >data`);
    return { body: execFileSync('tar', ['-cC', dir, '.'], { maxBuffer: 1 << 30 }) };
  };
  const large = rootOf(150);

  await acme.api.call('PUT', '/v1/images/a', undefined, large);
  assert.equal(await held(), 150);
  const { route } = await acme.api.create({ image: 'a', resources: { disk: '32MiB' } });
  await acme.api.call('POST', `${route}/stop`);
  await acme.api.call('PUT', '/v1/images/a', undefined, large);
  assert.equal(await held(), 300);
  const before = layersOf(box);
  await acme.api.refuses(429, /past its disk ceiling of 400MiB.*images/, 'PUT', '/v1/images/b', undefined, large);
  assert.deepEqual([await held(), layersOf(box)], [300, before]);
  await acme.api.refuses(429, /disk ceiling/, 'POST', '/v1/sandboxes', SMALL);
  await acme.api.call('DELETE', route);
  await acme.api.call('DELETE', '/v1/images/a');
  await until(async () => (await held()) === 0);

  const filling = (...sizes) => ({ dockerfile: `FROM base${sizes.map((size, n) => `\nRUN head -c ${size * MiB} /dev/urandom >/${n}`).join('')}`, ...SMALL });
  assert.equal((await acme.build('app', filling(150, 150, 150))).status, 429);
  await acme.api.call('DELETE', '/v1/build-cache');
  assert.equal((await acme.build('app', filling(200))).status, 201);
  await acme.api.call('DELETE', '/v1/images/app');
  assert.equal(await held(), 200);
  await acme.api.call('DELETE', '/v1/build-cache');
  assert.equal(await held(), 0);
  const usage = await root.with({ tenant: 'acme' }).call('GET', '/v1/usage');
  assert(usage.tenants[0].image_mib_ms > 0 && usage.sandboxes.find(({ name }) => name === 'image:a').cpu_ms > 0, JSON.stringify(usage));
});

test('a build counts as a sandbox, and its CPU time is spent', async (t) => {
  const { as } = await start(t, { tenants: { acme: { max_sandboxes: 1, cpu_time_per_month: '2s' } } });
  const [acme, other] = [await as('acme'), await as('other')];
  const { reply } = await acme.begin('app', 'sleep 600');
  assert.deepEqual(await acme.holds().then((it) => [it.live_sandboxes, it.cpu]), [1, 1]);
  await acme.api.refuses(429, /max_sandboxes of 1/, 'POST', '/v1/sandboxes', {});
  assert.equal((await acme.build('second', { dockerfile: 'FROM base' })).status, 429);
  await other.api.call('DELETE', '/v1/build-cache');
  reply.close();
  await until(async () => (await acme.holds()).live_sandboxes === 0);

  const { error } = await (await acme.begin('app', 'while :; do :; done')).last();
  assert.match(`${error.code} ${error.message}`, /^tenant_limit .*spent its cpu_time_per_month/);
  const rows = (await acme.api.call('GET', '/v1/usage')).sandboxes;
  assert.deepEqual(rows.map(({ name }) => name), ['image:app', 'image:app']);
  assert(rows[1].cpu_ms > 1500 && rows[1].cpu_ms < 4000, `${rows[1].cpu_ms}`);
  assert.equal((await acme.build('app', { dockerfile: 'FROM base' })).status, 429);
});

test('a build ends with its caller, its key and the daemon, and leaves nothing', async (t) => {
  const { box, root, daemon, as } = await start(t);
  const before = layersOf(box);
  for (const end of [
    (acme, reply) => reply.close(),
    async () => Promise.all((await root.call('GET', '/v1/keys')).keys.map(({ id }) => root.call('DELETE', `/v1/keys/${id}`))),
    () => daemon.stop(),
  ]) {
    const acme = await as('acme');
    const { reply } = await acme.begin('app', 'sleep 600');
    reply.stream.on('error', () => {});
    assert.notDeepEqual(layersOf(box), before);
    await end(acme, reply);
    await until(() => `${layersOf(box)}` === `${before}`);
  }
  await box.assertNothingLeft();
});
