// Taking snapshots, starting from them, forking, and giving the space back.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { sh, shOk, startApi, until } from '../../../lib/index.mjs';
import { untilNoLayers } from '../../../lib/oci.mjs';
import {
  AS_ROOT,
  CHANGED_DIRS,
  CHANGES,
  attributesOf,
  fork,
  listed,
  listing,
  routeOf,
  take,
  untilKept,
} from '../../../lib/snapshots.mjs';

const stateOf = async (api, sandbox) => (await api.call('GET', routeOf(sandbox))).state;

test('the commands take, list, start from and remove snapshots', async (t) => {
  const { installation, api } = await startApi(t);
  const run = async (...args) => (await installation.succeed(args)).trim();
  const refused = async (pattern, ...args) => {
    const { status, stdout, stderr } = await installation.sandboxd(args);
    assert.notEqual(status, 0);
    assert.equal(stdout, '');
    assert.match(stderr, pattern);
  };
  const source = await api.create({ name: 'dev', env: { MARK: 'kept' } });
  await shOk(api, source, 'echo first > file');

  const id = await run('snapshot', 'create', 'dev', 'base');
  await shOk(api, source, 'echo later > file');
  const unnamed = await run('snapshot', 'create', 'dev');
  const [first, second] = await installation.json('snapshot', 'ls');
  assert.deepEqual(
    [first.id, first.name, first.sandbox, first.image, first.layers, second.id, second.name],
    [id, 'base', source.id, 'debian', 1, unnamed, null],
  );
  assert.match(await run('snapshot', 'ls'), new RegExp(`^ID +NAME.*\n${id} +base +debian +1 `));
  assert.equal(await run('snapshot', 'ls', '-q'), `${id}\n${unnamed}`);
  const page = await api.call('GET', '/v1/snapshots?limit=1');
  const rest = await api.call('GET', `/v1/snapshots?limit=1&cursor=${page.next_cursor}`);
  assert.deepEqual([page.snapshots, rest], [[first], { snapshots: [second], next_cursor: null }]);

  const made = await run('create', '--from', 'base');
  assert.equal(await run('exec', made, '--', 'sh', '-c', 'cat file; echo $MARK'), 'first');
  const forks = (await run('fork', 'dev', '--count', '2', '--label', 'run=1')).split('\n');
  assert.deepEqual((await run('ls', '-q', '--label', 'run=1')).split('\n'), forks);
  assert.equal(await run('exec', forks[1], '--', 'cat', 'file'), 'later');
  assert.equal((await installation.json('snapshot', 'ls')).length, 2);

  await refused(/already named "base"/, 'snapshot', 'create', 'dev', 'base');
  await refused(/looks like an id/, 'snapshot', 'create', 'dev', id);
  await refused(/name/, 'snapshot', 'create', 'dev', '../up');
  await refused(/no sandbox "absent"/, 'snapshot', 'create', 'absent');
  await refused(/no snapshot "absent"/, 'create', '--from', 'absent');
  await refused(/count/, 'fork', 'dev', '--count', '0');
  await refused(/count/, 'fork', 'dev', '--count', 'many');
  await refused(/memory/, 'fork', 'dev', '--memory', 'lots');
  await refused(/keeps its image/, 'fork', 'dev', '--image', 'debian');
  await refused(/did you mean "export"/, 'snapshot', 'exprot');
  await refused(/no snapshot "absent"/, 'snapshot', 'rm', 'absent', 'base', unnamed);
  assert.deepEqual(await installation.json('snapshot', 'ls'), []);
  assert.equal((await installation.json('ls')).length, 4);
});

test('a snapshot leaves its sandbox running, paused, stopped or past its budget', async (t) => {
  const { api } = await startApi(t);
  const source = await api.create();
  const contents = async (snapshot, request) =>
    shOk(api, await api.create({ snapshot: snapshot.id, ...request }), 'cat file');

  for (const [state, action] of [
    ['running', 'start'],
    ['paused', 'pause'],
    ['stopped', 'stop'],
  ]) {
    await shOk(api, source, `echo ${state} > file`);
    await api.call('POST', `${source.route}/${action}`);
    const snapshot = await take(api, source);
    assert.equal(await stateOf(api, source), state);
    assert.equal(await contents(snapshot), `${state}\n`);
  }

  const spent = await api.create({ budget: { cpu_time: '1s' } });
  await sh(api, spent, 'echo spent > file; while :; do :; done');
  await until(async () => (await stateOf(api, spent)) === 'stopped');
  await api.refuses(409, /budget/, 'POST', `${spent.route}/commands`, { command: 'true' });
  assert.equal(await contents(await take(api, spent)), 'spent\n');
});

test('a snapshot is of one moment, and the writer goes on', async (t) => {
  const { api } = await startApi(t);
  const source = await api.create();
  const writer = 'i=0; while :; do i=$((i+1)); echo $i >> a; echo $i >> b; done';
  await shOk(api, source, `(${writer}) > /dev/null 2>&1 & until [ -s b ]; do sleep 0.01; done`);
  const [copy] = await fork(api, source);
  const lines = async (sandbox, file) => Number(await shOk(api, sandbox, `wc -l < ${file}`));
  const [a, b] = [await lines(copy, 'a'), await lines(copy, 'b')];
  assert(b > 0 && (a === b || a === b + 1), `a has ${a} lines, and b ${b}`);
  await shOk(api, copy, `seq ${a} | cmp - a`);
  await until(async () => (await lines(source, 'b')) > a);
});

test('forks get the entry command, do not repeat startup, and are all or none', async (t) => {
  const { installation, api } = await startApi(t, { settings: { max_sandboxes: 4 } });
  const unready = await api.create({ startup: { command: 'sleep 600' }, wait: false });
  await api.refuses(409, /not set up yet/, 'POST', `${unready.route}/snapshots`);
  await api.call('DELETE', unready.route);

  const entry = ['sleep', '600'];
  const source = await api.create({ startup: { command: 'echo set up >> log' }, entry });
  await api.refuses(503, /max_sandboxes of 4/, 'POST', `${source.route}/fork`, { count: 4 });
  await api.refuses(400, /reuse/, 'POST', `${source.route}/fork`, { reuse: true });
  await untilKept(installation, { records: 1, layers: 0 });

  const forks = await fork(api, source, { count: 3, resources: { memory: '128MiB' } });
  assert.equal(forks[2].limits.memory_bytes, 128 << 20);
  assert.deepEqual((await api.call('GET', routeOf(forks[2]))).entry, entry);
  assert.equal(await shOk(api, forks[2], 'cat log'), 'set up\n');
});

test('owners, installed packages and renamed directories reach a fork', async (t) => {
  const { api } = await startApi(t);
  const source = await api.create();
  await shOk(
    api,
    source,
    `set -e
    touch f; chown 42:4 f
    mkdir -p /srv/repo /tmp/hello/DEBIAN /tmp/hello/usr/bin
    printf '%s\\n' 'Package: hello' 'Version: 1' 'Architecture: all' 'Maintainer: x' \\
      'Description: x' > /tmp/hello/DEBIAN/control
    printf '#!/bin/sh\\necho hello\\n' > /tmp/hello/usr/bin/hello
    chmod 755 /tmp/hello/usr/bin/hello
    cd /srv/repo; dpkg-deb -b /tmp/hello hello.deb
    { dpkg-deb -f hello.deb; echo Filename: ./hello.deb; echo Size: $(stat -c %s hello.deb)
      echo SHA256: $(sha256sum hello.deb | cut -c-64); } > Packages
    rm -f /etc/apt/sources.list.d/*
    echo 'deb [trusted=yes] copy:/srv/repo ./' > /etc/apt/sources.list
    apt-get update; apt-get install -y hello
    mkdir /workspace/made; echo inside > /workspace/made/file`,
    AS_ROOT,
  );
  const rename = (sandbox, from, to) =>
    shOk(api, sandbox, ['python3', '-c', `import os; os.rename("${from}", "${to}")`], AS_ROOT);
  await rename(source, '/etc/skel', '/etc/bones');

  const [child] = await fork(api, source);
  assert.equal(await shOk(api, child, 'stat -c %u:%g f; hello'), '42:4\nhello\n');
  await rename(child, '/workspace/made', '/workspace/moved');
  await rename(child, '/etc/bones', '/srv/bones');

  const [grandchild] = await fork(api, child);
  assert.equal(
    await shOk(api, grandchild, 'ls; cat moved/file; ls -d /{etc,srv}/{skel,bones}/.bashrc; true'),
    'f\nmoved\ninside\n/srv/bones/.bashrc\n',
  );
});

test('20 rounds of changes match a reference tree, through forks of forks', async (t) => {
  const { installation, api } = await startApi(t);
  const reference = path.join(installation.dir, 'reference');
  const list = listing({ times: false });
  fs.mkdirSync(reference);

  let sandbox = await api.create(),
    parent;
  for (let round = 1; round <= 20; round++) {
    const script = `set -e; umask 022
      mkdir -p dir${round % 4}/sub; echo ${round} > dir${round % 4}/sub/file${round}
      echo ${round} > added${round}; chown ${round}:${round + 1} added${round}
      chmod ${(0o600 + round).toString(8)} added${round}
      ln -sfn added${round} link; echo pair > pair${round}; ln pair${round} twin${round}
      echo ${round} >> edited; rm -f added${round - 5} {pair,twin}${round - 4}
      old=dir${(round + 2) % 4}; rm -rf $old; mkdir $old; echo new > $old/${round}`;
    await shOk(api, sandbox, script, AS_ROOT);
    await api.call('POST', `${sandbox.route}/stop`);
    if (round % 3 === 0) {
      const snapshot = await take(api, sandbox);
      await api.call('DELETE', sandbox.route);
      sandbox = await api.create({ snapshot: snapshot.id });
      if (parent) await api.call('DELETE', `/v1/snapshots/${parent.id}`);
      parent = snapshot;
    }
    const options = { cwd: reference, encoding: 'utf8' };
    const expected = execFileSync('bash', ['-c', `${script}\n${list}`], options);
    assert.equal(await shOk(api, sandbox, list, AS_ROOT), expected, `round ${round}`);
  }
});

test('a snapshot of a sandbox that came from one has one layer, and all the files', async (t) => {
  const { installation, api } = await startApi(t);
  const describe = async (sandbox) =>
    (await listed(api, sandbox, CHANGED_DIRS)) + (await attributesOf(api, sandbox));

  let sandbox = await api.create();
  await shOk(
    api,
    sandbox,
    `${CHANGES}
    echo no whiteout > .wh.tree
    python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'`,
    AS_ROOT,
  );
  const depths = [];
  for (let round = 1; round <= 9; round++) {
    await shOk(api, sandbox, `echo ${round} >> log; rm -f only*; touch only${round}`);
    const before = round === 9 && (await describe(sandbox));
    const snapshot = await take(api, sandbox);
    depths.push(snapshot.layers);
    await api.call('DELETE', sandbox.route);
    sandbox = await api.create({ snapshot: snapshot.id });
    await api.call('DELETE', `/v1/snapshots/${snapshot.id}`);
    if (!before) continue;
    assert.equal(await describe(sandbox), before);
    assert(snapshot.disk_bytes < 32 << 20, `the layer takes ${snapshot.disk_bytes} bytes`);
  }
  assert.deepEqual(depths, Array(9).fill(1));
  await untilKept(installation, { records: 1, layers: 0 });
});

test('a layer holds no deleted data, and goes with its last user', async (t) => {
  const { installation, api } = await startApi(t);
  const source = await api.create();
  await shOk(api, source, 'head -c 8M /dev/urandom > kept; head -c 40M /dev/zero > gone; sync');
  await shOk(api, source, 'rm gone');
  const { disk_bytes: bytes } = await take(api, source, 'base');
  assert(bytes > 8 << 20 && bytes < 20 << 20, `the snapshot takes ${bytes} bytes`);
  await api.call('DELETE', source.route);
  const inUse = await installation.sandboxd(['image', 'rm', 'debian']);
  assert.equal(inUse.status, 1, 'the image of a snapshot was removed');

  // The snapshot may go before the launcher has heard of the sandbox.
  const child = await api.create({ snapshot: 'base', wait: false });
  await api.call('DELETE', '/v1/snapshots/base');
  assert.equal(await shOk(api, child, 'stat -c %s kept'), `${8 << 20}\n`);
  await take(api, child, 'base');
  await untilKept(installation, { records: 2, layers: 1 });
  await api.call('DELETE', child.route);
  await api.call('DELETE', '/v1/snapshots/base');
  await installation.succeed(['image', 'rm', 'debian']);
  await untilNoLayers(installation);
});

test('100 forks are independent of each other and of their source', async (t) => {
  const { api } = await startApi(t, { settings: { max_sandboxes: 101 } });
  const source = await api.create();
  await shOk(api, source, 'echo shared > file; touch doomed{0..99}');
  const forks = await fork(api, source, { count: 100 });
  assert.equal(new Set(forks.map(({ id }) => id)).size, 100);

  await Promise.all(
    forks.map((it, i) => shOk(api, it, `echo ${i} >> file; rm doomed${i}; : > /tmp/own${i}`)),
  );
  await shOk(api, source, 'echo source >> file');
  const look = 'cat file; echo /tmp/own*; for i in {0..99}; do [ -e doomed$i ] || echo $i; done';
  const seen = await Promise.all(forks.map((it) => shOk(api, it, look)));
  assert.deepEqual(
    seen,
    forks.map((it, i) => `shared\n${i}\n/tmp/own${i}\n${i}\n`),
  );
  assert.equal(await shOk(api, source, look), 'shared\nsource\n/tmp/own*\n');
  await Promise.all(forks.map((it) => api.call('DELETE', routeOf(it))));
});
