// A host that runs an earlier release is upgraded. `make test-upgrade` builds that release.
import { gatewaySettings, serveHttps } from '../lib/network.mjs';
import assert from 'node:assert/strict';
import test from 'node:test';
import { startBackground } from '../lib/commands.mjs';
import { TOKEN, injecting } from '../lib/gateway.mjs';
import { Api, Installation, StandIn, sh, shOk, until } from '../lib/index.mjs';
import { reaches } from '../lib/lifecycle.mjs';
import { HeldCommand, assertRanOnce } from '../lib/scenario.mjs';
import { diff, fork, grow, restore, take } from '../lib/snapshots.mjs';

const oldBuild = process.env.SANDBOXD_OLD_BUILD ?? assert.fail('run `make test-upgrade FROM=REVISION`');
const OLD = { through: ['sh', '-c', 'shift; exec "$0" "$@"', `${oldBuild}/bin/sandboxd`] };

test('sandboxes live through an upgrade, with their commands and their network', async (t) => {
  const up = await serveHttps(t, 'up.test');
  const standIn = await StandIn.start();
  const installation = Installation.for(t);
  const old = (args, options) => installation.succeed(args, { ...OLD, ...options });
  installation.writeSettings(gatewaySettings());
  installation.writePolicy('online', { network: injecting('up.test') });
  await old(['secret', 'set', 'token'], { input: TOKEN });
  const daemon = await installation.serve({ api: standIn, ...OLD });

  const create = async (name, ...flags) => {
    await old(['create', '--name', name, ...flags]);
    return { id: name, route: `/v1/sandboxes/${name}` };
  };
  const dev = await create('dev', '--policy', 'online', '-e', 'PRICE=$5', '--timeout', '1h', '--', 'sleep', '601');
  const paused = await create('paused', '--', 'sleep', '602');
  await old(['pause', 'paused']);
  await old(['exec', 'dev', '-d', '--id', 'job', '--', 'sh', '-c', 'echo 1 | tee file; until [ -e go ]; do sleep 0.1; done; echo 2; exit 3']);
  await old(['exec', 'dev', '--', 'sh', '-c', 'until [ -s file ]; do sleep 0.1; done']);
  await old(['snapshot', 'create', 'dev', 'before']);
  await old(['snapshot', 'export', 'before', `${installation.dir}/before.tar`]);
  // Each is a layer on the last, and the ninth is merged.
  let link = await create('link0');
  for (let depth = 1; depth <= 10; depth++) {
    await old(['exec', link.id, '--', 'sh', '-c', `echo ${depth} >>chain; rm -f last*; touch last${depth}`]);
    await old(['snapshot', 'create', link.id, `chain${depth}`]);
    link = await create(`next${depth}`, '--from', `chain${depth}`);
    if (depth >= 7) await create(`link${depth}`, '--from', `chain${depth}`);
  }
  await old(['stop', 'link8']);
  const session = standIn.createSession();
  const held = await HeldCommand.start(session);
  await daemon.stop();

  await installation.serve({ api: standIn });
  const api = Api.local(installation);
  assert.equal(await shOk(api, dev, 'touch go; pgrep -cxf "sleep 601"; echo $PRICE; curl -sS https://up.test'), '1\n$5\nok');
  assert.equal(up.requests.at(-1).headers.authorization, `Bearer ${TOKEN}`);
  const { stdout, status } = await installation.sandboxd(['attach', 'dev', 'job']);
  assert.deepEqual([stdout, status], ['1\n2\n', 3]);
  await held.finish();
  await assertRanOnce(session);
  await reaches(api, paused, 'paused');
  assert.equal(await shOk(api, dev, 'id -un'), 'user\n');

  // Its runner cannot say whose processes those are, so they are kept.
  await api.call('PATCH', `${dev.route}/policy`, { idle: { sleep_after: 1 } });
  await reaches(api, dev, 'paused');
  assert.equal(await shOk(api, paused, 'pgrep -cxf "sleep 602"'), '1\n');

  await installation.succeed(['snapshot', 'import', 'imported', `${installation.dir}/before.tar`]);
  assert.equal(await shOk(api, await api.create({ snapshot: 'imported' }), 'cat file'), '1\n');
  assert.equal(await shOk(api, await api.create({ snapshot: 'before' }), 'cat file; echo $PRICE'), '1\n$5\n');

  for (const depth of [7, 8, 10]) {
    const sandbox = { id: `link${depth}` };
    const files = `${depth}\nchain\nlast${depth}\n`;
    const assertWhole = async (each) => assert.equal(await shOk(api, each, 'wc -l <chain; ls'), files);
    await assertWhole(sandbox);
    await assertWhole((await fork(api, sandbox))[0]);
    await shOk(api, sandbox, 'rm chain');
    assert.deepEqual(await diff(api, sandbox, { from: `chain${depth}` }), ['C /workspace', 'D /workspace/chain']);
    await restore(api, sandbox, `chain${depth}`);
    await grow(api, sandbox, '11GiB');
    await assertWhole(sandbox);
  }

  // Its disk moves into the pool at its next start, and is cloned from then on.
  await shOk(api, dev, 'head -c 20M /dev/urandom >big');
  await api.call('POST', `${dev.route}/stop`);
  await shOk(api, dev, 'test -s big');
  await take(api, dev);
  await shOk(api, dev, 'echo >>file');
  assert((await take(api, dev)).added_bytes < 1 << 20);

  // From its next start on, it has this release's runner.
  await api.call('POST', `${paused.route}/stop`);
  await startBackground(api, paused, "trap 'echo saved > saved; exit' TERM; touch up; sleep 600 & wait");
  await until(async () => (await sh(api, paused, 'ls up')).exit_code === 0);
  await api.call('POST', `${paused.route}/stop`);
  assert.equal(await shOk(api, paused, 'cat saved'), 'saved\n');
});
