// Every route, called with no key, a wrong key, another tenant's key and the owner's.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { repository, shOk, startApi } from '../../../lib/index.mjs';
import { operations } from '../../../lib/openapi.mjs';
import { keyFor } from '../../../lib/tenants.mjs';

const guarded = operations.filter((operation) => operation.path.startsWith('/v1/'));
const shapeOf = (method, route) => `${method} ${route.replaceAll(/\{\w+\}/g, '*')}`;

test('the description has every route of the server, and no other', () => {
  const dir = path.join(repository, 'sandboxd/control');
  const described = guarded.map((operation) => shapeOf(operation.method, operation.path)).sort();
  // A host serves one of these two tables, which have the same routes.
  for (const unused of ['api/hosts.c', 'fleet/api/routes.c']) {
    const served = fs
      .readdirSync(dir, { recursive: true })
      .filter((file) => file.endsWith('.c') && file !== unused)
      .flatMap((file) => [...fs.readFileSync(path.join(dir, file), 'utf8').matchAll(/\{"([A-Z]+)",\s+"(\/v1\/[^"]*)"([^}]*)/g)]);
    assert.deepEqual(served.map(([, method, route]) => `${method} ${route}`).sort(), described);
    for (const [route] of served) assert.match(route, /ABOUT_/);
  }
});

/** One of each thing that a path can name, by the name of its parameter. */
async function furnish(api) {
  const sandbox = await api.create({ name: 'private-box', labels: { mark: 'private-label' } });
  const post = (route, json) => api.call('POST', `${sandbox.route}/${route}`, json);
  await shOk(api, sandbox, 'echo private-text > file');
  await post('snapshots', { name: 'private-state' });
  await post('commands', { id: 'private-job', command: 'cat', terminal: true, background: true });
  await api.call('PUT', '/v1/secrets/private-token', { value: 'private-value' });
  await api.call('POST', '/v1/volumes', { name: 'private-data' });
  await api.call('POST', '/v1/images/private-image/build', { script: ':' });
  const preview = await post('previews', { port: 8123 });
  return {
    sandbox: sandbox.id,
    snapshot: 'private-state',
    volume: 'private-data',
    image: 'private-image',
    command: 'private-job',
    preview: preview.id,
    secret: 'private-token',
    port: '8123',
  };
}

/** What an operation needs besides its path, so that only the caller decides its fate. */
const file = { query: { path: 'file' } };
const here = { query: { path: '.' } };
const EXTRAS = {
  runCommand: { json: { command: 'true' } },
  readCommandOutput: { query: { follow: false } },
  signalCommand: { json: { signal: 'CONT' } },
  resizeCommand: { json: { rows: 1, columns: 1 } },
  downloadFile: file,
  uploadFile: file,
  statFile: file,
  removeFile: file,
  downloadArchive: file,
  uploadArchive: { ...here, body: Buffer.alloc(1024) },
  listFiles: here,
  watchFiles: here,
  makeDirectory: { query: { path: 'dir' } },
  moveFile: { query: { path: 'dir', to: 'moved' } },
  openTunnel: { headers: { connection: 'upgrade', upgrade: 'tcp' } },
  createPreview: { json: { port: 1 } },
  migrateSandbox: { json: { image: 'debian' } },
  restoreSandbox: { json: { snapshot: 'private-state' } },
  setSecret: { json: { value: 'new' } },
  buildImage: { json: { from: 'private-image', script: ':' } },
  pullImage: { json: { reference: 'registry.test/x' } },
};

/** The owner's requests that are right, and yet cannot succeed. */
const FAILURES = { openTunnel: 'port_closed', importSnapshot: 'exists', importImage: 'image_failed', pullImage: 'forbidden' };

async function attempt(api, operation, things) {
  const route = operation.path.replaceAll(/\{(\w+)\}/g, (_, name) => {
    assert(things[name], `this test has no ${name} for ${operation.path}`);
    return things[name];
  });
  const reply = await api.open(operation.method, route, EXTRAS[operation.operationId]);
  if (reply.headers['content-type'] === 'application/x-ndjson') reply.close();
  else await reply.read();
  return reply;
}

test('every route', async (t) => {
  const settings = { listen: '127.0.0.1:0', tenants: { owner: {}, other: {} } };
  const { api: root, port } = await startApi(t, { settings });
  const [ownerKey, otherKey] = [await keyFor(root, 'owner'), await keyFor(root, 'other')];
  const as = (key) => root.with({ port, key });
  const owner = as(ownerKey);
  const things = { ...(await furnish(owner)), session: 'sesn_1', tenant: 'owner', key: 'k', host: 'host-1' };
  const forKeys = guarded.filter((operation) => !operation['x-root-only']);
  const naming = forKeys.filter((operation) => operation.path.includes('{'));

  await t.test('refuses a missing or wrong key', async () => {
    const nearly = ownerKey.slice(0, -1) + (ownerKey.endsWith('0') ? '1' : '0');
    for (const operation of guarded) {
      for (const api of [as(undefined), as(nearly), root.with({ key: nearly })]) {
        const { status, json } = await attempt(api, operation, things);
        assert.deepEqual([status, json.error.code], [401, 'unauthorized'], operation.operationId);
      }
    }
  });

  await t.test("that is root's refuses any key", async () => {
    for (const operation of guarded.filter((it) => it['x-root-only']))
      for (const api of [owner, root.with({ key: ownerKey })])
        assert.equal((await attempt(api, operation, things)).status, 403, operation.operationId);
  });

  await t.test("refuses a key that claims to be another tenant's", async () => {
    const claimant = as(otherKey).with({ tenant: 'owner' });
    for (const operation of forKeys)
      assert.equal((await attempt(claimant, operation, things)).status, 403, operation.operationId);
  });

  await t.test("answers for another tenant's thing as for none", async () => {
    const absent = Object.fromEntries(Object.keys(things).map((name) => [name, 'absent']));
    const blurred = ({ status, text }, names) =>
      Object.values(names).reduce((rest, name) => rest.replaceAll(new RegExp(`\\b${name}\\b`, 'g'), '*'), `${status} ${text}`);
    // Each tenant has names of its own, so setting a secret or making an image makes one more of the caller's.
    for (const operation of naming.filter(({ operationId }) => !['setSecret', 'buildImage', 'importImage', 'pullImage'].includes(operationId))) {
      const theirs = await attempt(as(otherKey), operation, things);
      const nobodys = await attempt(as(otherKey), operation, absent);
      assert(theirs.status >= 400, operation.operationId);
      assert.equal(blurred(theirs, things), blurred(nobodys, absent), operation.operationId);
    }
  });

  await t.test("lists nothing of another tenant's", async () => {
    const marks = new RegExp(`private|owner|${things.sandbox}`);
    for (const operation of forKeys.filter((it) => it.method === 'GET' && !naming.includes(it))) {
      const widens = operation.parameters.some(({ name }) => name === 'all_tenants');
      const reply = await as(otherKey).open('GET', operation.path, {
        query: widens ? { all_tenants: true } : {},
      });
      assert.equal(reply.status, 200, operation.operationId);
      if (operation.operationId === 'streamEvents') {
        await owner.call('POST', `/v1/sandboxes/${things.sandbox}/pause`);
        const { id } = await as(otherKey).create();
        assert.equal((await reply.lines().next()).value.sandbox, id);
        reply.close();
      } else {
        assert.doesNotMatch((await reply.read()).text, marks, operation.operationId);
      }
    }
    assert.match((await owner.ask('GET', '/v1/sandboxes')).text, marks);
  });

  await t.test('lets the owner do the same', async () => {
    const last = ['killCommand', 'deleteCommand', 'stopSandbox', 'migrateSandbox', 'restoreSandbox', 'removeFile'];
    last.push('deleteSnapshot', 'deleteVolume', 'deleteImage', 'deleteSandbox');
    const rank = ({ operationId }) => last.indexOf(operationId);
    for (const operation of [...naming].sort((a, b) => rank(a) - rank(b))) {
      const { operationId: id } = operation;
      const { json, text } = await attempt(owner, operation, things);
      assert.equal(json?.error?.code, FAILURES[id], `${id}: ${text}`);
    }
  });
});
