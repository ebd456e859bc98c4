// Host paths in a sandbox, and images that try to steer its mounts.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { Installation } from '../../lib/index.mjs';
import { OpenSandbox } from '../../lib/open-sandbox.mjs';

const OWNER = 4242;

function makeDirectory(installation, name, mode, owner = 0) {
  const dir = path.join(installation.dir, name);
  fs.mkdirSync(dir, { recursive: true });
  fs.chownSync(dir, owner, owner);
  fs.chmodSync(dir, mode);
  return dir;
}

function assertNotStarted({ status, stdout, stderr }, reason) {
  assert.deepEqual({ status, stdout }, { status: 125, stdout: '' });
  assert.match(stderr, reason);
}

test("a policy's mounts", async (t) => {
  const installation = Installation.for(t);
  const data = makeDirectory(installation, 'data', 0o777);
  const owned = makeDirectory(installation, 'owned', 0o755, OWNER);
  const open = makeDirectory(installation, 'open', 0o777);
  const file = installation.writeFile('file', 'first\n');
  fs.chownSync(file, OWNER, OWNER);
  installation.writeFile('data/public', 'public');
  fs.symlinkSync(installation.writeFile('canary', 'canary'), `${data}/link`);
  for (const dir of ['data', 'open']) {
    installation.writeFile(`${dir}/private`, 'private', { mode: 0o600 });
    execFileSync('mknod', ['-m', '666', path.join(installation.dir, dir, 'zero'), 'c', '1', '5']);
  }
  const mounts = [
    { source: data, target: '/data' },
    { source: owned, target: '/new/parents/owned', writable: true },
    { source: open, target: '/open', writable: true },
    { source: file, target: '/etc/fixed' },
    { source: file, target: '/etc/changing', writable: true },
  ];
  const sandbox = await OpenSandbox.start(installation, { policy: { mounts } });

  await t.test('are read-only unless the policy says otherwise', async () => {
    assert.equal(await sandbox.succeed('cat /data/public'), 'public');
    await sandbox.refuse('sudo touch /data/new', /Read-only file system/);
    await sandbox.succeed('touch /open/new');
  });

  await t.test('may be single files', async () => {
    assert.equal(
      await sandbox.succeed('echo second >> /etc/changing; cat /etc/fixed'),
      'first\nsecond',
    );
    assert.equal(fs.readFileSync(file, 'utf8'), 'first\nsecond\n');
    await sandbox.refuse(
      'sudo truncate -s 0 /etc/fixed',
      /Read-only file system|Permission denied/,
    );
  });

  await t.test("give nothing of the host's root, and lead nowhere else", async () => {
    for (const dir of ['/data', '/open'])
      await sandbox.refuse(`sudo cat ${dir}/private`, /Permission denied/);
    await sandbox.refuse('sudo chmod 666 /open/private', /Operation not permitted/);
    await sandbox.refuse('cat /data/link /data/../canary', /No such file.*\n.*No such file/);
  });

  await t.test('carry neither devices nor setuid', async () => {
    await sandbox.succeed('head -c 1 /dev/zero >/dev/null');
    for (const dir of ['/data', '/open'])
      await sandbox.refuse(`head -c 1 ${dir}/zero >/dev/null`, /Permission denied/);
    const setuid = (dir) => `sudo install -m 4755 /usr/bin/id ${dir}/id && ${dir}/id -u`;
    assert.equal(await sandbox.succeed(setuid('/tmp')), '0');
    assert.equal(await sandbox.succeed(setuid('/open')), '1000');
    for (const { target } of mounts)
      assert.match(await sandbox.succeed(`findmnt -no VFS-OPTIONS ${target}`), /nosuid,nodev/);
  });

  await t.test("write the user's files as the source's owner, and nothing as root", async () => {
    const write = `touch user && sudo touch root given && sudo chown 42:4 given &&
      stat -c %u:%g user root given`;
    for (const dir of ['/new/parents/owned', '/open'])
      assert.equal(await sandbox.succeed(`cd ${dir} && ${write}`), '1000:1000\n0:0\n42:4');
    const owners = (name) => [fs.statSync(name).uid, fs.statSync(name).gid];
    assert.deepEqual(owners(`${owned}/user`), [OWNER, OWNER]);
    for (const name of ['owned/root', 'owned/given', 'open/user', 'open/root', 'open/id'])
      for (const id of owners(path.join(installation.dir, name))) assert(id > 2 ** 30, name);
  });

  await t.test("belong to the policy's user, if that is root or a number", async () => {
    const dir = makeDirectory(installation, 'chowned', 0o755);
    fs.chownSync(dir, OWNER, 0);
    const mounts = [{ source: dir, target: '/m', writable: true }, { source: owned, target: '/owned', writable: true }];
    for (const [user, id] of [['root', 0], ['2000:2000', 2000]]) {
      const { stdout, stderr } = await installation.run(`touch /m/${id} && stat -c %u /m/${id} /owned/given`, { policy: { user, mounts } });
      assert.equal(stdout + stderr, `${id}\n42\n`);
      const { uid, gid } = fs.statSync(`${dir}/${id}`);
      assert(uid === OWNER && gid > 2 ** 30, `${uid}:${gid}`);
    }
    const earlier = await installation.run('echo more >>/owned/root', { policy: { user: 'root', mounts } });
    assert.deepEqual([earlier.status, earlier.stderr], [0, ''], 'root still has what it wrote through sudo');
  });

  await t.test('need a source, and a target that is no link and is of the same kind', async () => {
    const start = (mount) => installation.run('echo ran', { policy: { mounts: [mount] } });
    assertNotStarted(
      await start({ source: `${data}/absent`, target: '/data' }),
      /data\/absent: No such file or directory; create it/,
    );
    assertNotStarted(await start({ source: data, target: '/bin/data' }), /symbolic link/);
    assertNotStarted(await start({ source: data, target: '/etc/passwd' }), /must be a directory/);
  });
});

test("a mount's source follows root's links, and none that a sandbox could have made", async (t) => {
  const installation = Installation.for(t);
  const { dir } = installation;
  installation.writeFile('private/inner/file', 'canary');
  fs.mkdirSync(`${dir}/shared`);
  fs.chownSync(`${dir}/shared`, OWNER, OWNER);
  fs.symlinkSync('../absolute/inner', `${dir}/shared/relative`);
  fs.symlinkSync(`${dir}/private`, `${dir}/absolute`);
  fs.symlinkSync('loop', `${dir}/loop`);
  const run = (script, source, writable) => installation.run(script, { policy: { mounts: [{ source, target: '/m', writable }] } });

  const linking = `ln -s ${dir}/private /m/users && sudo ln -s ${dir}/private /m/roots`;
  assert.equal((await run(linking, `${dir}/shared`, true)).status, 0);
  for (const source of ['shared/users/inner', 'shared/roots', 'loop'])
    assertNotStarted(await run('echo ran', `${dir}/${source}`), /only links that root owns are followed/);
  assert.equal((await run('cat /m/file', `${dir}/shared/relative`)).stdout, 'canary');
  assert.equal((await run('cat /m', `${dir}/shared/relative/file`)).stdout, 'canary');
});

test("an image's links cannot steer the mounts", async (t) => {
  const installation = Installation.for(t, { image: false });
  const canary = path.dirname(installation.writeFile('canary/null', 'canary'));

  // These images are links alone, and borrow the host's programs.
  async function runImage(name, links) {
    const root = makeDirectory(installation, name, 0o755);
    const all = { bin: 'usr/bin', lib: 'usr/lib', lib64: 'usr/lib64', ...links };
    for (const [link, target] of Object.entries(all)) {
      fs.mkdirSync(path.dirname(path.join(root, link)), { recursive: true });
      fs.symlinkSync(target, path.join(root, link));
    }
    await installation.succeed(['image', 'import', name, root]);
    const policy = { image: name, mounts: [{ source: '/usr', target: '/usr' }] };
    return installation.run('echo lost > /dev/null; stat -c "%F %t:%T" /dev/null', { policy });
  }

  const { stdout, stderr } = await runImage('null', { 'dev/null': `${canary}/null` });
  assert.equal(stdout + stderr, 'character special file 1:3\n');
  for (const name of ['dev', 'proc'])
    assertNotStarted(await runImage(name, { [name]: canary }), RegExp(`/${name} .*symbolic link`));
  assert.deepEqual(fs.readdirSync(canary), ['null']);
  assert.equal(fs.readFileSync(`${canary}/null`, 'utf8'), 'canary');
});
