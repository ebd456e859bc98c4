#!/usr/bin/env node
// Saves a small state of this release, for every later one to open. Run it once for each new format.
// Usage: sudo node tests/stored/make.mjs tests/stored/NAME.tar.zst
import { execFileSync } from 'node:child_process';
import path from 'node:path';
import { Files } from '../lib/files.mjs';
import { Api, Installation, StandIn } from '../lib/index.mjs';
import { RELEASE_SOON } from '../lib/serving.mjs';
import { fork, routeOf, take } from '../lib/snapshots.mjs';
import { keyFor } from '../lib/tenants.mjs';
import { LABELS, POLICY, SECRET, SESSION_FILE, SETTINGS } from './contents.mjs';

const [installation, standIn] = [new Installation({ image: false }), await StandIn.start()];
try {
  // File operations and tools need no programs in the image.
  installation.writeFile('tiny/etc/release', 'from the image');
  await installation.succeed(['image', 'import', 'tiny', `${installation.dir}/tiny`]);
  await installation.succeed(['image', 'share', 'tiny']);
  installation.writeSettings(SETTINGS);
  for (const name of ['default', 'kept']) installation.writePolicy(name, POLICY);
  const daemon = await installation.serve({ api: standIn, args: RELEASE_SOON });
  const root = Api.local(installation);
  const api = root.with({ tenant: 'acme' });
  const write = (sandbox, path, body) => new Files(api, { route: routeOf(sandbox) }).ask('PUT', { path }, { body });

  const parent = await api.create({ name: 'parent', policy: 'kept', labels: LABELS });
  await write(parent, 'first', 'one');
  await write(parent, 'doomed', 'gone');
  await take(api, parent, 'base');
  const [child] = await fork(api, parent);
  await write(child, 'second', 'two');
  await api.ask('DELETE', `${routeOf(child)}/files`, { query: { path: 'doomed' } });
  await write(parent, 'first', 'changed');
  installation.writeFile('base.tar', (await api.ask('GET', '/v1/snapshots/base/archive')).bytes);
  const key = await keyFor(root, 'acme');
  const preview = await root.with({ key }).call('POST', `${parent.route}/previews`, { port: 8000 });
  await installation.succeed(['secret', 'set', '--tenant', 'acme', 'token'], { input: SECRET });

  const session = standIn.createSession();
  await session.call('write', { file_path: 'note', content: SESSION_FILE });
  await session.endTurn();
  await installation.succeed(['drain']);
  const usage = await root.call('GET', '/v1/usage');
  installation.writeFile('made.json', { key, child: child.id, session: session.id, preview, usage });
  await daemon.stop();

  const parts = ['state', 'base.tar', 'made.json'];
  const flags = ['--sparse', '--numeric-owner', '--exclude=*.sock', '--exclude=state/templates/*', '--exclude=state/disks.spare', '-I', 'zstd -19'];
  execFileSync('tar', [...flags, '-C', installation.dir, '-cf', path.resolve(process.argv[2]), ...parts]);
} finally {
  await installation.close();
}
