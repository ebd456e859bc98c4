// The TypeScript client, and its package.
import '../lib/own-network.mjs';
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { text } from 'node:stream/consumers';
import test from 'node:test';
import { Sandboxd, SandboxdError } from 'sandboxd';
import { makeCertificate } from '../lib/certificate.mjs';
import { examplesOn, runModule } from '../lib/clients.mjs';
import { makeContext } from '../lib/dockerfiles.mjs';
import { assertFilterIsHeard } from '../lib/filtered.mjs';
import { Installation, startApi, until } from '../lib/index.mjs';
import { makeLayout } from '../lib/oci.mjs';
import { serveLayout } from '../lib/registries.mjs';
import { keyFor } from '../lib/tenants.mjs';

const clientOf = (installation) => new Sandboxd({ socketPath: `${installation.state}/api.sock` });

test('the client', async (t) => {
  const { installation } = await startApi(t);
  const client = clientOf(installation);

  await t.test("runs the manual's examples", async () => {
    const [first, evaluation] = examplesOn('guides/typescript.md', 'js');
    assert.equal(await runModule(first, installation.env), '0 42\n');
    assert.equal(await runModule(evaluation, installation.env), '45 of 50 passed\n');
    assert.deepEqual(await client.list(), []);
  });

  await t.test('shows services and their output', async () => {
    const sandbox = await client.create({ services: { db: { command: 'echo up; touch up; exec sleep 600', ready: 'test -e up' } } });
    assert.deepEqual((await sandbox.services()).map(({ name, state }) => [name, state]), [['db', 'running']]);
    assert.deepEqual(await sandbox.serviceOutput('db'), { stdout: 'up\n', stderr: '' });
    await sandbox.delete();
  });

  await t.test('builds, imports, pulls and deletes images', async (t) => {
    const context = makeContext(
      installation.dir,
      'FROM debian\nARG V\nCOPY . /src\nRUN --mount=type=secret,id=s echo $V $(cat /run/secrets/s) $(cd /src; find . | sort)',
      'mkdir junk; touch a .env junk/x junk/kept; printf "\\357\\273\\277.env\\r\\n junk \\r\\n!junk/kept\\r\\nDockerfile\\r\\n.dockerignore" >.dockerignore',
    );
    let output = '';
    const onProgress = (event) => (output += event.text ?? '');
    const built = await client.buildImage('team/app:1', { context, args: { V: '7' }, secrets: { s: 'é' }, onProgress });
    assert.match(output, /\n7 é \. \.\/a \.\/junk \.\/junk\/kept\n/);
    assert.deepEqual(await client.getImage('team/app:1'), built);
    await assert.rejects(client.buildImage('bad', { dockerfile: 'FROM debian\nRUN exit 3' }), { code: 'image_failed', message: /Dockerfile:2/ });
    const stop = new AbortController();
    const endless = { dockerfile: 'FROM debian\nRUN sleep 600', signal: stop.signal, onProgress: () => stop.abort() };
    await assert.rejects(client.buildImage('bad', endless), { name: 'AbortError' });
    await client.buildImage('scripted', { script: 'touch /made', from: 'team/app:1' });

    const layout = makeLayout(`${installation.dir}/layout`);
    const { host } = await serveLayout(t, layout);
    const states = new Set();
    const pulled = await client.pullImage(`${host}/x:app`, { onProgress: ({ state }) => states.add(state) });
    const archive = execFileSync('tar', ['-cC', layout.dir, '.'], { maxBuffer: 1 << 28 });
    assert.deepEqual([pulled.name, states.has('done')], [`${host}/x:app`, true]);
    assert.equal((await client.importImage('loaded', archive, { tag: 'app' })).digest, pulled.digest);
    for (const name of ['team/app:1', 'scripted', pulled.name, 'loaded']) await client.deleteImage(name);
    assert((await client.pruneBuildCache()).freed_bytes > 0);
    assert.deepEqual((await client.images()).map(({ name }) => name), ['debian']);
  });

  await t.test('takes a sandbox through its life', async () => {
    const sandbox = await client.create({ name: 'dev', labels: { 'a b': 'c&d' } });
    await client.create();
    assert.deepEqual((await client.list({ labels: { 'a b': 'c&d' } })).map(({ id }) => id), [sandbox.id]);
    for (const [call, state] of [['pause', 'paused'], ['stop', 'stopped'], ['start', 'running'], ['refresh', 'running']])
      assert.equal((await sandbox[call]()).state, state);
    assert.deepEqual((await sandbox.update({ labels: { 'a b': null } })).labels, {});
    assert.deepEqual(await sandbox.changePolicy({ resources: { memory: '256M' } }), { unchanged: [], at_next_start: [] });
    assert.equal(sandbox.info.limits.memory_bytes, 256 << 20);
    const { id } = await sandbox.snapshot('saved');
    assert.deepEqual([(await client.getSnapshot('saved')).id, (await client.snapshots()).length], [id, 1]);
    await client.deleteSnapshot('saved');
    await (await client.get('dev')).delete();
    await assert.rejects(client.get('dev'), (error) => error instanceof SandboxdError && error.status === 404 && error.code === 'not_found');
    await assert.rejects(client.create({ memory: 1 }), { code: 'bad_request', message: /memory/ });
  });

  await t.test('compares, restores and shares files', async () => {
    await client.createVolume('data', { size: '32MiB' });
    const sandbox = await client.create({ volumes: [{ name: 'data', target: '/data', writable: true }], checkpoints: { every: 'call' } });
    await sandbox.run('echo one | tee file /data/file', { id: 'writing' });
    const changes = [{ kind: 'changed', path: '/workspace' }, { kind: 'added', path: '/workspace/file' }];
    assert.deepEqual(await sandbox.diff({ call: 'writing' }), changes);
    assert.match(await new Response(await sandbox.diffArchive()).text(), /workspace\/file.*one\n/s);
    const backup = await sandbox.restore({ before_call: 'writing' });
    assert.equal((await sandbox.run('ls; cat /data/file')).stdout, 'one\n');
    await sandbox.restore(backup);
    assert.equal(await sandbox.files.readText('file'), 'one\n');
    assert.equal((await client.snapshots({ sandbox: sandbox.id, kind: 'backup' })).length, 2);
    assert.deepEqual([(await client.getVolume('data')).sandboxes, (await client.volumes()).length], [[sandbox.id], 1]);
    await sandbox.delete();
    await client.deleteVolume('data');
  });

  await t.test('knows the policies, images and secrets', async () => {
    const { default: usual, policies } = await client.policies();
    assert.deepEqual([usual, policies.online.network.mode, (await client.images())[0].name], ['default', 'public', 'debian']);
    for (const [call, shared] of [['shareImage', true], ['unshareImage', false]]) {
      await client[call]('debian');
      assert.equal((await client.images())[0].shared, shared);
    }
    await client.setSecret('token', 'value');
    assert.match(await installation.succeed(['secret', 'ls']), /token/);
    await client.deleteSecret('token');
    await assert.rejects(client.deleteSecret('token'), { code: 'not_found' });
  });

  await t.test('handles files', async () => {
    const sandbox = await client.create();
    const { files } = sandbox;
    assert.equal((await files.write('a/é', '\ufefftext', { mode: '0600' })).mode, '0600');
    await files.move('a/é', { to: 'b' });
    assert.deepEqual([await files.readText('b'), (await files.stat('b')).size], ['\ufefftext', 7]);
    await files.mkdir('many');
    await sandbox.run('touch many/{1..1500}');
    assert.equal((await files.list('many')).length, 1500);
    await files.remove('many', { recursive: true });
    await assert.rejects(files.stream('many'), { code: 'file_not_found' });
  });

  await t.test('talks to a command', async () => {
    const sandbox = await client.create();
    assert.deepEqual(await sandbox.run(['cat'], { input: 'in' }), { ended: 'exit', exit_code: 0, signal: null, message: null, stdout: 'in', stderr: '' });
    await assertFilterIsHeard(async (script) => (await sandbox.run(script)).stdout);
    assert.equal((await sandbox.run(['missing'])).exit_code, 127);
    assert.equal((await sandbox.run('sleep 100', { timeout: 0.2 })).ended, 'timeout');
    const terminal = await sandbox.spawn('read line; stty size', { terminal: true });
    await terminal.resize({ rows: 5, columns: 6 });
    await terminal.write('\n');
    assert.match(await text(terminal.stdout), /5 6/);
    const sleeping = await sandbox.spawn(['sleep', '100']);
    await sleeping.signal('TERM');
    assert.equal((await sleeping.wait()).signal, 15);
    const detaching = `import { Sandboxd } from 'sandboxd';
      (await (await new Sandboxd().get('${sandbox.id}')).spawn('seq 1 2000000; touch done; sleep 600')).detach();`;
    await runModule(detaching, installation.env);
    await until(() => sandbox.files.stat('done').catch(() => false));
  });
});

test('a command is followed through a restart of the daemon', async (t) => {
  const { installation, daemon } = await startApi(t);
  const client = clientOf(installation);
  const command = await (await client.create()).spawn('echo one; cat; echo three', { input: true });
  await daemon.kill();
  await until(() => client.list().then(() => false, (error) => error.code === 'unreachable' && /sandboxd serve/.test(error.message)));
  await installation.serve();
  await command.write('two\n', { close: true });
  assert.deepEqual([await text(command.stdout), (await command.wait()).exit_code], ['one\ntwo\nthree\n', 0]);
});

test('a remote daemon is verified', async (t) => {
  const installation = Installation.for(t);
  const { cert, key } = makeCertificate(`${installation.dir}/daemon`, 'IP:127.0.0.1');
  const tls = { cert_file: cert, key_file: key };
  const { api } = await startApi(t, { settings: { listen: '127.0.0.1:7443', tls, tenants: { acme: { policies: ['small', 'strict'] } } } });
  const options = { url: 'https://127.0.0.1:7443/', key: `${await keyFor(api, 'acme')}\n` };
  await assert.rejects(new Sandboxd(options).list(), { code: 'unreachable', message: /certificate/ });
  const client = new Sandboxd({ ...options, ca: fs.readFileSync(tls.cert_file, 'utf8') });
  const { default: usual, policies } = await client.policies();
  assert.deepEqual([usual, Object.keys(policies)], ['small', ['small', 'strict']]);
  assert.equal((await (await client.create()).run('echo far')).stdout, 'far\n');
  assert.throws(() => new Sandboxd({ url: 'host:7070' }), /write it like https/);
});

test('a key on TCP', async (t) => {
  const tenants = { acme: { max_requests: 100, max_sandboxes: 1 }, narrow: { requests_per_second: 1 } };
  const { api, port } = await startApi(t, { settings: { listen: '127.0.0.1:0', tenants } });
  const clientFor = async (tenant) => new Sandboxd({ url: `http://127.0.0.1:${port}`, key: await keyFor(api, tenant) });
  const client = await clientFor('acme');
  const sandbox = await client.create();

  await t.test('has every call of a burst served', async () => {
    const words = Array.from({ length: 300 }, (_, index) => `${index}`);
    const results = await Promise.all(words.map((word) => sandbox.run(['printf', word])));
    assert.deepEqual(results.map(({ stdout }) => stdout), words);
  });

  await t.test('waits its turn with a stream too, but not for good at a ceiling', async () => {
    const { files } = await (await clientFor('narrow')).create();
    const written = files.write('file', (async function* () { yield Buffer.from('whole'); })());
    await assert.rejects(client.create(), { code: 'tenant_limit', message: /max_sandboxes/ });
    assert.equal((await written).size, 5);
  });

  await t.test('gives a command input of any size, which it need not read', async () => {
    const input = 'é\u0001'.repeat(2 << 20);
    assert((await sandbox.run(['cat'], { input })).stdout === input);
    assert.deepEqual((await sandbox.run('head -c 2; exit 3', { input })).stdout, 'é');
    await assert.rejects(sandbox.run('true', { env: { BIG: input } }), { code: 'too_large', status: 413 });
  });

  await t.test("is told of a sandbox's cap on commands by file calls too", async () => {
    const route = `/v1/sandboxes/${sandbox.id}/commands`;
    const start = () => api.ask('POST', route, { json: { command: ['sleep', '600'], background: true } });
    await Promise.all(Array.from({ length: 8 }, async () => {
      while ((await start()).status < 300);
    }));
    for (const call of [() => sandbox.run('true'), () => sandbox.files.stat('.'), () => sandbox.files.write('a', 'b')])
      await assert.rejects(call(), { status: 409, message: /256 commands/ });
  });
});
