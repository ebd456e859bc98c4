// `sandboxd doctor` passes a fit host, and names the fault and the remedy on any other.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { constants } from 'node:os';
import test from 'node:test';
import { Installation } from '../../lib/index.mjs';
import * as lacking from '../../lib/lacking.mjs';

const { ENODEV, ENOSPC, ENOSYS } = constants.errno;
const CHECKS = [
  ...['root', 'kernel', 'cgroups', 'user namespaces', 'overlayfs', 'loop devices', 'mkfs.ext4'],
  ...['state directory', 'snapshots', 'settings'],
  ...['default', 'large', 'online', 'small', 'strict'].map((name) => `policy ${name}`),
  ...['image', 'trial sandbox'],
];

/** `expected` has a pattern for each check that must fail; no other may. */
async function assertFailures(installation, options, expected) {
  const { status, stdout, stderr } = await installation.sandboxd(['doctor', '--json'], options);
  const failed = JSON.parse(stdout).filter((line) => line.status === 'failed');
  assert.deepEqual([status, stderr], [1, '']);
  assert.deepEqual(
    failed.map((line) => line.check),
    Object.keys(expected),
  );
  for (const { check, detail } of failed) assert.match(detail, expected[check]);
}

test('a fit host passes every check, as text and as JSON', async (t) => {
  const installation = Installation.for(t);
  const expected = CHECKS.map((check) => ['ok', check]);
  const lines = (await installation.succeed(['doctor'])).trim().split('\n');
  assert.deepEqual(
    lines.map((line) => line.split(/ {2,}/, 2)),
    expected,
  );
  assert.deepEqual(
    (await installation.json('doctor')).map((line) => [line.status, line.check]),
    expected,
  );
});

test('a new host lacks only the image, and gets no state directory', async (t) => {
  const installation = Installation.for(t, { image: false });
  await assertFailures(installation, {}, { image: /sudo make image/ });
  assert(!fs.existsSync(installation.state));
});

test('each thing that the host lacks fails its own check', async (t) => {
  const installation = Installation.for(t);
  const without = (call, errno) => lacking.withoutCall(installation, call, errno);
  for (const [through, expected] of [
    [lacking.AS_NOBODY, { root: /run it with sudo/, policies: /Permission denied/ }],
    [['setarch', '--uname-2.6'], { kernel: /2\.6.* is too old; boot 5\.19/ }],
    [lacking.NO_CGROUPS, { cgroups: /; .*mount/ }],
    [lacking.READ_ONLY_CGROUPS, { cgroups: /must be mounted, writable/ }],
    [without('unshare', ENOSPC), { 'user namespaces': /user\.max_user_namespaces/ }],
    [without('fsopen', ENODEV), { overlayfs: /modprobe overlay/ }],
    [lacking.NO_LOOP_DEVICES, { 'loop devices': /modprobe loop/ }],
    [lacking.NO_MKFS, { 'mkfs.ext4': /install e2fsprogs/ }],
    [without('seccomp', ENOSYS), { 'trial sandbox': /the kernel needs seccomp/ }],
  ])
    await assertFailures(installation, { through }, expected);
});

test("a state directory that is full, or another user's, fails", async (t) => {
  const installation = Installation.for(t);
  const through = lacking.afterMounting('mount -t tmpfs -o size=1M,mode=700 x "$SANDBOXD_STATE"');
  const full = { 'state directory': /has 1(\.0)?MiB free; free at least/, image: /no image/ };
  await assertFailures(installation, { through }, full);
  fs.chownSync(installation.state, 65534, 65534);
  await assertFailures(installation, {}, { 'state directory': /root's alone; set SANDBOXD_STATE/ });
});

test('the settings and every policy are read, and the default policy is tried', async (t) => {
  const installation = Installation.for(t);
  installation.writeSettings({ max_sandboxs: 1 });
  installation.writePolicy('good', { sudo: false });
  installation.writePolicy('typo', { sudoo: false });
  const typos = { settings: /sandboxd\.json:2: .*"max_sandboxes"/, 'policy typo': /:2: .*"sudo"/ };
  await assertFailures(installation, {}, typos);

  fs.rmSync(installation.config, { recursive: true });
  installation.writePolicy('default', { image: 'other' });
  await assertFailures(installation, {}, { image: /sandboxd image import other/ });
  installation.writePolicy('default', { mounts: [{ source: '/absent', target: '/data' }] });
  await assertFailures(installation, {}, { 'trial sandbox': /\/absent.*; create it/ });
});
