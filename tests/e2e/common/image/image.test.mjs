// sandboxd image import, ls and rm.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { test } from 'node:test';
import { makeTree } from '../../../lib/image-tree.mjs';
import { Installation, host, until } from '../../../lib/index.mjs';

const tar = (tree, ...flags) =>
  execFileSync('tar', [...flags, '-C', tree, '-c', '.'], { maxBuffer: 2 ** 28 });
const fresh = (t) => Installation.for(t, { image: false });
const layers = (box) => host.entries(`${box.state}/layers`);
const names = async (box) => (await box.json('image', 'ls')).map(({ name }) => name);
const runArgs = (image, script) => ['run', '-i', '--image', image, '--', 'sh', '-c', script];
const inImage = (box, image, script) => box.succeed(runArgs(image, script));

async function assertRefused(box, args, pattern, options) {
  const { status, stdout, stderr } = await box.sandboxd(['image', ...args], options);
  assert.match(stderr, pattern);
  assert.match(stderr, /^sandboxd: [^\n]+\n$/);
  assert.deepEqual({ status, stdout }, { status: 1, stdout: '' });
}

test('a directory becomes an image with its owners, modes, links and names', async (t) => {
  const box = fresh(t);
  const tree = makeTree(box, 'one');
  fs.chownSync(`${tree}/version`, 42, 65535);
  fs.chmodSync(`${tree}/version`, 0o4755);
  fs.linkSync(`${tree}/version`, `${tree}/naïve 名`);
  await box.succeed(['image', 'import', 'mine', tree]);

  const script = `id; pwd; stat -c '%u:%g %a %h' '/naïve 名'; echo ok >/tmp/a >~/a >a; cat a`;
  assert.equal(
    await inImage(box, 'mine', script),
    'uid=1000(user) gid=1000(user) groups=1000(user)\n/workspace\n42:65535 4755 2\nok\n',
  );
  const [image] = await box.json('image', 'ls');
  assert.equal(image.name, 'mine');
  assert(image.size > 2 ** 20 && image.size < 2 ** 27, `a size of ${image.size}`);
  assert(Math.abs(Date.parse(image.created_at) - Date.now()) < 3600_000);
  assert.match(await box.succeed(['image', 'ls']), new RegExp(`^NAME .*\nmine +${image.id} `));
});

test('a tar may be plain, gzip or zstd, in a file or on standard input', async (t) => {
  const box = fresh(t);
  const tree = makeTree(box, 'one');
  fs.writeFileSync(`${tree}/é`, '!');
  const file = (...flags) => box.writeFile('a name with $ and ".tar', tar(tree, ...flags));
  await box.succeed(['image', 'import', 'plain', file('--format=pax')]);
  await box.succeed(['image', 'import', 'gzip', file('--gzip')]);
  await box.succeed(['image', 'import', 'zstd', '-'], { input: tar(tree, '--zstd') });

  assert.deepEqual(await names(box), ['gzip', 'plain', 'zstd']);
  for (const name of await names(box))
    assert.equal(await inImage(box, name, 'cat /version /é'), 'one!');
});

test('a bad source gets one message and leaves the old image as it was', async (t) => {
  const box = fresh(t);
  const tree = makeTree(box, 'one');
  const whole = tar(tree);
  await box.succeed(['image', 'import', 'mine', tree]);
  const before = { images: await box.json('image', 'ls'), layers: layers(box) };

  for (const [input, pattern] of [
    ['', /the input is empty/],
    ['<html>Not Found</html>', /not a tar archive/],
    ['BZh91AY&SY', /not a tar archive/],
    [whole.subarray(0, whole.length / 2), /cut short/],
    [tar(tree, '-P', '--transform=s,^./version,../\x1b[2J,'), /\\x1b\[2J.*must not hold "\.\."/],
  ])
    await assertRefused(box, ['import', 'mine', '-'], pattern, { input });

  await assertRefused(box, ['import', 'mine', `${tree}/absent`], /No such file.*name a directory/);
  await assertRefused(box, ['import', '../mine', tree], /cannot be an image's name/);
  const levels = `z${'/d'.repeat(1100)}`;
  execFileSync('sh', ['-ec', `mkdir -p ${levels}; cd ${levels}; mkdir -p ${levels}`], { cwd: tree });
  await assertRefused(box, ['import', 'mine', tree], /more than 2048 levels deep|longer than 4094 bytes/);
  execFileSync('rm', ['-r', `${tree}/z`]);

  assert.deepEqual({ images: await box.json('image', 'ls'), layers: layers(box) }, before);
  assert.equal(await inImage(box, 'mine', 'cat /version'), 'one');
  await box.assertNothingLeft();
});

test('a sandbox keeps its files when the image is replaced, and blocks its removal', async (t) => {
  const box = fresh(t);
  await box.succeed(['image', 'import', 'mine', makeTree(box, 'one')]);
  const sandbox = box.spawn(runArgs('mine', 'echo ready; read line; cat /version'));
  await sandbox.output(/ready/);
  await assertRefused(box, ['rm', 'mine'], /in use by 1 sandbox; .*`sandboxd rm`/);

  await box.succeed(['image', 'import', 'mine', makeTree(box, 'two')]);
  assert.equal(await inImage(box, 'mine', 'cat /version'), 'two');
  assert.equal(layers(box).length, 2);
  sandbox.endInput('\n');
  assert.equal((await sandbox.wait()).stdout, 'ready\none');
  await box.assertNothingLeft();
  assert.equal(layers(box).length, 1);

  await assertRefused(box, ['rm', 'other', 'mine'], /no image "other"/);
  assert.deepEqual([await names(box), layers(box)], [[], []]);
});

test('imports at the same time all succeed and leave one layer for each name', async (t) => {
  const box = fresh(t);
  const tree = makeTree(box, 'one');
  const importAs = (name) => box.succeed(['image', 'import', name, tree]);
  await Promise.all(['a', 'b', 'a', 'b'].map(importAs));
  assert.deepEqual(await names(box), ['a', 'b']);
  assert.equal(layers(box).length, 2);
});

test('what a killed import leaves is cleared away', async (t) => {
  const box = fresh(t);
  const tree = makeTree(box, 'one');
  const stalled = box.spawn(['image', 'import', 'stalled', '-']);
  stalled.write(tar(tree).subarray(0, 20_000));
  await until(() => box.leftovers().some((line) => line.startsWith('loop')));
  await stalled.kill();
  await box.assertNothingLeft();

  // As if it had died between making the layer and writing the manifest.
  await box.succeed(['image', 'import', 'orphan', tree]);
  const [orphan] = layers(box);
  fs.rmSync(`${box.state}/images/orphan.json`);
  await box.succeed(['image', 'import', 'whole', tree]);
  assert.deepEqual(await names(box), ['whole']);
  assert.equal(layers(box).length, 1);
  assert(!layers(box).includes(orphan));
});

test('a newer manifest is refused and kept, and a damaged one can be removed', async (t) => {
  const box = fresh(t);
  const manifest = `${box.state}/images/mine.json`;
  await box.succeed(['image', 'import', 'mine', makeTree(box, 'one')]);
  assert.equal(fs.statSync(manifest).mode & 0o777, 0o644);

  fs.writeFileSync(manifest, '{"format": 2}');
  await assertRefused(box, ['rm', 'mine'], /"mine" has format 2.*upgrade sandboxd/);
  assert.equal(layers(box).length, 1);

  fs.writeFileSync(manifest, '{"format": 1, "id"');
  assert.match((await box.sandboxd(['image', 'ls'])).stderr, /"mine" is damaged; import it again/);
  await box.succeed(['image', 'rm', 'mine']);
  assert.deepEqual(layers(box), []);
});

test('on a new host, errors give the remedy and make nothing', async (t) => {
  const box = fresh(t);
  assert.deepEqual(await names(box), []);
  await assertRefused(box, ['rm', 'mine'], /no image "mine"/);
  assert.match((await box.run('true')).stderr, /no image "debian".*`sudo make image`/);
  const through = ['unshare', '--user'];
  await assertRefused(box, ['import', 'mine', '/srv'], /needs root; run it with sudo/, { through });
  assert(!fs.existsSync(box.state));
});

test('the default image has working tools and nothing of the host that built it', async (t) => {
  const { status, stdout, stderr } = await Installation.for(t).run(`set -e
    echo 'int main(void) { return 0; }' >a.c && make -s a && ./a
    python3 -m venv env && env/bin/pip --version >/dev/null
    npm init -y >/dev/null && node -e 'require("./package.json")'
    git init -q -b main && git add a.c && git commit -qm first
    hash curl rg ps rsync ssh /usr/sbin/sshd && test -s /etc/ssl/certs/ca-certificates.crt
    sudo -n id -u
    sudo find /etc -name 'ssh_host_*' -o -name machine-id; cat /etc/resolv.conf /etc/hostname
    ! grep -ri proxy /etc/apt/apt.conf.d /etc/environment`);
  assert.deepEqual({ status, stdout, stderr }, { status: 0, stdout: '0\nsandbox\n', stderr: '' });
});
