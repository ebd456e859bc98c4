// Images run as they say: their user, command, stop signal and health check.
import assert from 'node:assert/strict';
import test from 'node:test';
import { shOk, startApi, until } from '../../../lib/index.mjs';
import { Layout, tarOf } from '../../../lib/oci.mjs';

const ACCOUNTS = `mkdir -p etc var/lib/app; chown 1234:1234 var/lib/app
  printf 'root:x:0:0::/root:/bin/sh\\napp:x:1234:1234::/var/lib/app:/bin/sh\\ntoor:x:0:0::/:/bin/sh\\n' >etc/passwd
  printf 'root:x:0:\\napp:x:1234:\\nstaff:x:50:app\\n' >etc/group`;
const SERVER = `trap 'echo TERM >>/log; exit' TERM; trap 'echo USR1 >>/log; exit' USR1; pwd >>/log; while :; do sleep 0.05; done`;
const IMAGES = {
  plain: {},
  app: { User: 'app', Entrypoint: ['sh', '-c', 'echo "$0 $(pwd) $(id -un)"'], Cmd: ['word'] },
  toor: { User: 'toor' },
  failing: { Cmd: ['sh', '-c', 'echo no data >&2; exit 1'] },
  server: {
    Cmd: ['sh', '-c', SERVER],
    StopSignal: 'SIGUSR1',
    Healthcheck: { Test: ['CMD-SHELL', '[ -e /log ] && [ ! -e /sick ]'], Interval: 1e8, Retries: 2 },
  },
};

test('images run as they say', async (t) => {
  const policies = { paths: { env: { TOOLS: '$HOME/bin:$USER' } } };
  const { api, installation: box } = await startApi(t, { policies });
  const layout = new Layout(`${box.dir}/layout`);
  layout.derive('base', undefined, ACCOUNTS);
  for (const [name, own] of Object.entries(IMAGES)) {
    layout.craft(name, 'base', [], ({ config }) => (config.config = own));
    await box.succeed(['image', 'import', '--tag', name, name, layout.dir]);
  }
  const run = (image, script, ...flags) => box.succeed(['run', '--image', image, ...flags, '--', 'sh', '-c', script]);
  const untilEntry = (sandbox, check) =>
    until(async () => (await api.call('GET', sandbox.route)).services.find(check), { what: `an entry with ${check}` });

  await t.test("commands run as the image's user, or as root, and own the workspace", async () => {
    assert.equal(await run('plain', 'id -u; stat -c %u /workspace'), '0\n0\n');
    assert.equal(await run('app', 'id -G; echo $HOME; stat -c %U /workspace'), '1234 50\n/var/lib/app\napp\n');
    assert.equal(await run('app', 'echo $TOOLS', '--policy', 'paths'), '/var/lib/app/bin:app\n');
    assert.equal(await box.succeed(['run', '--', 'id', '-un']), 'user\n');
    assert.equal(await shOk(api, await api.create({ image: 'plain', user: 'app' }), 'id -un'), 'app\n');

    const sandbox = await api.create({ image: 'app', startup: { command: 'id -un >hook' } });
    await api.call('PUT', `${sandbox.route}/files`, undefined, { query: { path: 'sent' }, body: 'x' });
    assert.equal(await shOk(api, sandbox, 'cat hook; stat -c %U sent'), 'app\napp\n');
  });

  await t.test('with no sudo, an image alone never gives root', async () => {
    assert.equal(await run('plain', 'id -un', '--policy', 'strict'), 'user\n');
    assert.equal(await run('app', 'id -un', '--policy', 'strict'), 'app\n');
    await assert.rejects(run('toor', 'id -u', '--policy', 'strict'), /root by another name/);
    assert.equal(await run('toor', 'id -u'), '0\n');

    layout.craft('sly', 'base', [tarOf({ name: 'etc/passwd', text: 'root:x:0:0::/:/bin/sh\nuser:x:0:0::/:/bin/sh\n' })]);
    await box.succeed(['image', 'import', '--tag', 'sly', 'sly', layout.dir]);
    await assert.rejects(run('sly', 'id -u', '--policy', 'strict'), /root by another name/);
    assert.equal(await run('sly', 'id -u', '--user', 'user'), '0\n');
  });

  await t.test("`run` with no command runs the image's, with or without the daemon", async () => {
    assert.equal(await box.succeed(['run', '--image', 'app']), 'word / app\n');
    await box.succeed(['volume', 'create', 'data', '--size', '16MiB']);
    assert.equal(await box.succeed(['run', '--image', 'app', '-v', 'data:/data', '-w', '/etc']), 'word /etc app\n');
    await assert.rejects(box.succeed(['run', '--image', 'plain']), /no command of its own/);
  });

  await t.test('it becomes the entry, unless that is refused or replaced', async () => {
    const entryOf = async (...flags) =>
      (await api.call('GET', `/v1/sandboxes/${(await box.succeed(['create', '--image', 'app', ...flags])).trim()}`)).entry;
    assert.deepEqual(await entryOf(), [...IMAGES.app.Entrypoint, 'word']);
    assert.deepEqual(await entryOf('--', 'id'), ['id']);
    assert.deepEqual(await entryOf('--no-entry', '--name', 'bare'), []);
    assert.deepEqual((await api.call('POST', '/v1/sandboxes/bare/fork', {})).sandboxes[0].services, []);
  });

  await t.test('an entry that fails shows in `ls` and `logs`', async () => {
    const sandbox = await api.create({ image: 'failing' });
    assert.equal((await untilEntry(sandbox, ({ state }) => state === 'failed')).exit_code, 1);
    assert.match(await box.succeed(['ls']), /running \(entry failed\)/);
    assert.match(await box.succeed(['logs', sandbox.id]), /service\.failed entry error: exit status 1\n +\| no data/);
  });

  await t.test('its health is checked, and a stop sends its own signal', async () => {
    const sandbox = await api.create({ image: 'server' });
    await untilEntry(sandbox, ({ health }) => health === 'healthy');
    await shOk(api, sandbox, ': >/sick');
    await untilEntry(sandbox, ({ health }) => health === 'unhealthy');
    assert.match(await box.succeed(['ls']), /running \(entry unhealthy\)/);
    await shOk(api, sandbox, 'rm /sick');
    await untilEntry(sandbox, ({ health }) => health === 'healthy');
    const other = "trap 'echo other >/other; exit' TERM; : >/armed; while :; do sleep 0.05; done";
    await api.call('POST', `${sandbox.route}/commands`, { command: other, background: true });
    await shOk(api, sandbox, 'until [ -e /armed ]; do sleep 0.05; done');
    await api.call('POST', `${sandbox.route}/stop`);
    assert.match(await shOk(api, sandbox, 'cat /other /log'), /^other\n\/\nUSR1\n/);
  });
});
