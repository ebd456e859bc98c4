// Random policies and random histories of snapshots, each against a model. SANDBOXD_TEST_SEED picks others.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import test from 'node:test';
import { Installation, shOk, startApi } from '../../../lib/index.mjs';
import { pick, randomSeries } from '../../../lib/random.mjs';
import { AS_ROOT, diff, fork, grow, listing, restore, routeOf, take, untilKept } from '../../../lib/snapshots.mjs';

const SEED = process.env.SANDBOXD_TEST_SEED ?? '1';

/** A list holds the choices for a value. Each is written as `policy show` writes it. */
const HOOK = [null, { command: 'one', timeout: '2m' }, { command: 'two', timeout: '5s' }];
const CHOICES = {
  image: ['debian', 'other'],
  user: ['user', '7:8'],
  sudo: [true, false],
  warm: [0, 2],
  env: { A: ['1', '', null], B: ['é"', null], a: ['lower', null] },
  resources: { cpu: [0.5, 3], memory: ['64MiB', '2GiB'], pids: [8, 99], disk: ['16MiB', '1TiB'] },
  budget: { cpu_time: [null, '1s'], lifetime: [null, '8h'] },
  idle: { pause_after: [null, '9s'], sleep_after: [null, '7s'], stop_after: [null, '1m'], delete_after: [null, '2d'] },
  mounts: [[], [{ source: '/a', target: '/b', writable: true }], [{ source: '/c', target: '/b', writable: false }]],
  syscalls: { allow: [[], ['bpf'], ['keyctl']], deny: [[], ['ptrace'], ['chroot']] },
  startup: HOOK,
  finish: HOOK,
  tools: { x: HOOK, y: HOOK },
};

function somePolicy(random, choices = CHOICES) {
  const chosen = Object.entries(choices).filter(() => random() < 0.5);
  return Object.fromEntries(chosen.map(([key, it]) => [key, Array.isArray(it) ? pick(random, it) : somePolicy(random, it)]));
}

/** The manual's rules: objects merge, lists replace, null takes a variable or a tool away, and some idle times turn others off. */
function merged(base, changes, choices = CHOICES) {
  const result = { ...base };
  if (choices === CHOICES.idle && 'stop_after' in changes) result.sleep_after = null;
  if (choices === CHOICES.idle && 'delete_after' in changes) result.delete_unnamed_after = null;
  for (const [key, value] of Object.entries(changes)) {
    result[key] = Array.isArray(choices[key]) ? value : merged(base[key], value, choices[key]);
    if (value === null && [CHOICES.env, CHOICES.tools].includes(choices)) delete result[key];
  }
  return result;
}

test('a chain of policies resolves as the manual says, to a file that resolves to itself', async (t) => {
  const installation = Installation.for(t, { image: false });
  const show = async (reference) => JSON.parse(await installation.succeed(['policy', 'show', reference]));
  const builtIn = await show('default');
  for (let round = 0; round < 60; round++) {
    const random = randomSeries(SEED, 'policies', round);
    const chain = Array.from({ length: 1 + (round % 5) }, () => somePolicy(random));
    const names = chain.map((_, i) => (i === 0 ? 'default' : `p${i}`));
    chain.forEach((policy, i) => installation.writePolicy(names[i], { ...(i > 1 && { extends: names[i - 1] }), ...policy }));

    const resolved = await show(names.at(-1));
    assert.deepEqual(resolved, chain.reduce((base, changes) => merged(base, changes), builtIn), JSON.stringify(chain));
    assert.deepEqual(await show(installation.writeFile('resolved.json', resolved)), resolved);
  }
});

/** Shell text. Any of it may fail, as long as it fails in the model too. */
function someChanges(random) {
  const place = () => Array.from({ length: pick(random, [1, 1, 2, 2, 3]) }, () => pick(random, ['a', 'b', 'c'])).join('/');
  const number = () => Math.floor(random() * 1000);
  const changes = [
    (to) => `rm -rf ${to}; mkdir -p ${to}`,
    (to) => `mkdir -p ${to}`,
    (to) => `mkdir -p ${to}; echo ${number()} > ${to}/f${number() % 4}`,
    (to) => `rm -rf ${to}; echo ${number()} > ${to}`,
    (to) => `rm -rf ${to}`,
    (to) => `rm -rf ${to}; ln -s nowhere/${number()} ${to}`,
    (to) => `mv -T ${place()} ${to}`,
    (to) => `find ${to} -type f -exec sh -c 'echo ${number()} >> "$0"' {} ';'`,
    (to) => `ln ${place()} ${to}`,
    (to) => `chmod ${pick(random, ['700', '755', '1777'])} ${to}`,
    (to) => `chown -h ${number()}:${number()} ${to}`,
  ];
  return `umask 022; {\n${Array.from({ length: 8 }, () => pick(random, changes)(place())).join('\n')}\n} 2>/dev/null`;
}

test('whatever is snapshotted, restored, forked, grown, exported and deleted, each sandbox has the files of its own history', async (t) => {
  const { api, installation } = await startApi(t, { settings: { max_sandboxes: 200 } });
  const random = randomSeries(SEED, 'snapshots');
  const list = listing({ times: false });
  const inModel = (cwd, script) => execFileSync('bash', ['-c', script], { cwd, encoding: 'utf8' });
  const [sandboxes, snapshots] = [[], []];
  const someSize = () => pick(random, ['32MiB', '1GiB', '9GiB', '70GiB']);
  let imports = 0;

  /** Each has a `model`: a directory on the host, which begins as a copy of its parent's. */
  function add(kind, made, parent) {
    const model = fs.mkdtempSync(`${installation.dir}/model-`);
    if (parent) inModel(model, `cp -a ${parent.model}/. .`);
    kind.push({ ...made, model });
  }
  const removeOld = (kind, route) => kind.length > 1 && api.call('DELETE', route(kind.splice(random() * (kind.length - 1), 1)[0]));
  async function deepen(sandbox) {
    add(snapshots, await take(api, sandbox), sandbox);
    add(sandboxes, await api.create({ snapshot: snapshots.at(-1).id, resources: { disk: someSize() } }), snapshots.at(-1));
  }
  const moves = [
    deepen,
    async (sandbox) => add(snapshots, await take(api, sandbox), sandbox),
    async (sandbox) => {
      const snapshot = pick(random, snapshots);
      const { backup_snapshot: name } = await restore(api, sandbox, snapshot.id);
      assert.deepEqual(await diff(api, sandbox, { from: snapshot.id }), []);
      if (random() < 0.3) await restore(api, sandbox, name);
      else inModel(sandbox.model, `find . -mindepth 1 -delete; cp -a ${snapshot.model}/. .`);
    },
    async (sandbox) => {
      const { limits } = await api.call('GET', routeOf(sandbox));
      await grow(api, sandbox, limits.disk_bytes + pick(random, [1, 200, 20_000]) * 2 ** 20);
    },
    async (sandbox) => add(sandboxes, (await fork(api, sandbox))[0], sandbox),
    (sandbox) => api.call('POST', `${routeOf(sandbox)}/stop`),
    () => removeOld(sandboxes, routeOf),
    () => removeOld(snapshots, ({ id }) => `/v1/snapshots/${id}`),
    async () => {
      const original = pick(random, snapshots);
      const input = (await api.ask('GET', `/v1/snapshots/${original.id}/archive`)).bytes;
      const id = (await installation.succeed(['snapshot', 'import', `copy${imports++}`, '-'], { input })).trim();
      add(snapshots, { id }, original);
    },
  ];

  add(sandboxes, await api.create());
  await deepen(sandboxes[0]);
  for (let round = 0; round < 100; round++) {
    const sandbox = random() < 0.8 ? sandboxes.at(-1) : pick(random, sandboxes);
    const script = `${someChanges(random)}\n${list}`;
    assert.equal(await shOk(api, sandbox, script, AS_ROOT), inModel(sandbox.model, script), `round ${round}: ${script}`);
    await pick(random, moves)(sandbox);
  }

  for (const snapshot of snapshots) add(sandboxes, await api.create({ snapshot: snapshot.id }), snapshot);
  for (const { id } of snapshots) await api.call('DELETE', `/v1/snapshots/${id}`);
  for (const sandbox of sandboxes) {
    assert.equal(await shOk(api, sandbox, list, AS_ROOT), inModel(sandbox.model, list));
    await api.call('DELETE', routeOf(sandbox));
  }
  await untilKept(installation, { records: 0, layers: 0 });
});
