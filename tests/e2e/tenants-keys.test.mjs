// Keys, and what they may choose.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { startApi } from '../lib/api.mjs';
import { keyFor } from '../lib/tenants.mjs';

const listen = '127.0.0.1:0';

test('a key is shown once, is kept hashed, outlasts the daemon and stops working when removed', async (t) => {
  const settings = { listen, tenants: { acme: {}, zenith: {} } };
  const { installation, daemon, api, port } = await startApi(t, { settings });
  const key = (await installation.succeed(['key', 'create', 'acme'])).trim();
  const other = await keyFor(api, 'zenith');
  assert.match(key, /^e2b_[0-9a-f]{40}$/);
  assert.equal((await api.with({ port, key }).create()).tenant, 'acme');

  const digest = createHash('sha256').update(key).digest('hex');
  const id = digest.slice(0, 12);
  assert.deepEqual((await installation.json('key', 'ls')).map((it) => it.tenant), ['acme', 'zenith']);
  assert.deepEqual((await installation.json('key', 'ls', '--tenant', 'acme')).map((it) => it.id), [id]);
  assert.match(await installation.succeed(['key', 'ls']), new RegExp(`^ID +TENANT +CREATED\n${id} +acme +20`));

  const home = path.join(installation.state, 'control');
  const files = fs.readdirSync(home).filter((name) => name.startsWith('sandboxd.db'));
  const stored = files.map((name) => fs.readFileSync(path.join(home, name), 'latin1')).join('');
  assert(stored.includes(digest));
  assert(!stored.includes(key.slice(4)) && !daemon.stderr.includes(key.slice(4)));

  await daemon.stop();
  await installation.serve();
  await api.with({ key }).call('GET', '/v1/sandboxes');
  for (const wrong of [key.slice(0, -1), `${key}0`, key.toUpperCase(), digest, id])
    await api.with({ key: wrong }).refuses(401, /key is wrong/, 'GET', '/v1/sandboxes');
  await api.with({ key }).refuses(403, /only root/, 'POST', '/v1/keys', { tenant: 'acme' });
  await api.refuses(400, /no tenant "acne"; list it/, 'POST', '/v1/keys', { tenant: 'acne' });

  await api.with({ tenant: 'zenith' }).refuses(404, /no key has that id/, 'DELETE', `/v1/keys/${id}`);
  await installation.succeed(['key', 'rm', id]);
  await api.with({ key }).refuses(401, /key is wrong/, 'GET', '/v1/sandboxes');
  await api.with({ key: other }).call('GET', '/v1/sandboxes');
  assert.equal((await installation.sandboxd(['key', 'rm', id])).status, 1);
});

test("a key chooses among its tenant's policies, and root among all", async (t) => {
  const tenants = { plain: {}, narrow: { policies: ['small', 'strict'] } };
  const { api } = await startApi(t, { settings: { tenants } });
  const as = async (tenant) => api.with({ key: await keyFor(api, tenant) });
  const [plain, narrow, unlisted] = [await as('plain'), await as('narrow'), await as('default')];

  assert.equal((await plain.create()).policy, 'default');
  assert.equal((await narrow.create()).policy, 'small');
  assert.equal((await narrow.create({ policy: 'strict' })).policy, 'strict');
  for (const policy of ['default', 'large', 'missing'])
    await narrow.refuses(403, /may not use .*; choose among small, strict$/, 'POST', '/v1/sandboxes', { policy });
  for (const caller of [plain, unlisted])
    await caller.refuses(403, /choose among default$/, 'POST', '/v1/sandboxes', { policy: 'small' });

  assert.equal((await api.with({ tenant: 'plain' }).create({ policy: 'small' })).tenant, 'plain');
  await api.with({ tenant: 'absent' }).refuses(400, /no tenant "absent"/, 'POST', '/v1/sandboxes', {});
});
