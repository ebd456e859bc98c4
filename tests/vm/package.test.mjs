// The Debian package under systemd, from installation to removal. It runs only in the guest.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { Api, Child, StandIn, build, host, until } from '../lib/index.mjs';
import { HeldCommand, assertRanOnce } from '../lib/scenario.mjs';

const DEB = `${build}/sandboxd.deb`;
const STATE = '/var/lib/sandboxd';

/** Not synchronous, since the stand-in answers from this process. */
async function attempt(script) {
  const shell = new Child('sh', ['-ec', script], { env: { PATH: '/usr/sbin:/usr/bin' } });
  shell.endInput();
  const { status, stdout, stderr } = await shell.wait();
  return { status, output: (stdout + stderr).trim() };
}

async function run(script) {
  const { status, output } = await attempt(script);
  if (status !== 0) assert.fail(`${script}: ${output}\n${(await attempt('journalctl -n 30 -u "sandboxd*"')).output}`);
  return output;
}

const mainPid = () => run('systemctl show --value -p MainPID sandboxd');

test('the package', async (t) => {
  const api = await StandIn.start();
  const session = api.createSession();
  let held;

  await t.test('installs, and its service comes up with no key and no image', async () => {
    // A disk of its own, as operators often give it; the image's layers are then only linked.
    await run(`mkdir -m 700 /mnt/state ${STATE}; mount --bind /mnt/state ${STATE}; dpkg -i ${DEB}`);
    assert.equal(await run('systemctl is-enabled sandboxd; systemctl is-active sandboxd'), 'enabled\nactive');
    assert.equal(await run('sandboxd ls --json; systemd-analyze verify sandboxd.service 2>&1 | grep -v man || true'), '[]');
    await run(`cp -al ${build}/test-images/layers /mnt/state; cp -a ${build}/test-images/images /mnt/state`);
  });

  await t.test('serves a session with the key in a credential, as users of its own', async () => {
    fs.mkdirSync('/etc/credstore', { mode: 0o700, recursive: true });
    fs.writeFileSync('/etc/credstore/sandboxd.environment-key', `${api.environment.key}\n`);
    fs.appendFileSync('/etc/default/sandboxd', `ANTHROPIC_ENVIRONMENT_ID=${api.environment.id}\nANTHROPIC_BASE_URL=${api.url}\n`);
    await run('systemctl restart sandboxd');
    held = await HeldCommand.start(session);
    assert.match(host.contents(`/proc/${held.pid}/cgroup`), /sandboxd\.slice\/sandboxd-sandboxes\.service\/sandboxd-\w+\n/);
    const users = await run(`ps -o user:20,comm --no-headers --sort=comm --ppid ${await mainPid()}`);
    assert.deepEqual(users.split('\n').map((line) => line.split(' ')[0]), ['sandboxd', 'sandboxd-gateway', 'root']);
  });

  await t.test('reloads good settings, and fails on bad ones', async () => {
    const pid = await mainPid();
    fs.writeFileSync('/etc/sandboxd/sandboxd.json', '{ "max_sandboxs": 7 }');
    assert.notEqual((await attempt('systemctl reload sandboxd')).status, 0);
    fs.writeFileSync('/etc/sandboxd/sandboxd.json', '{ "max_sandboxes": 7 }');
    await run('systemctl reload sandboxd');
    await until(async () => /did you mean.*settings reloaded/s.test(await run('journalctl -u sandboxd')));
    assert.equal(await mainPid(), pid);
  });

  await t.test('is upgraded in the middle of a command, which goes on and is answered once', async () => {
    const pid = await mainPid();
    await run(`cd /tmp; dpkg-deb -R ${DEB} next; sed -i 's/^Version: .*/&+next/' next/DEBIAN/control
      dpkg-deb -Znone -b next; dpkg -i next.deb`);
    assert.match(await run("dpkg-query -W -f '${Version}' sandboxd"), /\+next$/);
    assert.notEqual(await mainPid(), pid);
    await held.finish();
    await assertRanOnce(session);
  });

  await t.test('rotates its audit log, which goes on in a new file', async () => {
    await run('logrotate --force /etc/logrotate.d/sandboxd');
    assert.match(await run('zcat /var/log/sandboxd/control/audit.log-*.gz'), /"session\.claimed"/);
    await session.bash('echo later');
    await until(() => host.contents(`${STATE}/control/audit.log`).includes('echo later'));
  });

  await t.test('`sandboxd run` works from a login shell, with a warm sandbox and without', async () => {
    await run('systemctl start systemd-user-sessions systemd-logind');
    const script = 'cat /proc/self/cgroup; sandboxd run -- id -un; sandboxd run --policy small -- cat /sys/fs/cgroup/memory.max';
    assert.match(await run(`runuser -l root -c '${script}'`), /session-\w+\.scope\nuser\n536870912$/);
  });

  await t.test('builds an image for the API, within its limits', async () => {
    const request = { script: 'cat /sys/fs/cgroup/memory.max >/limit', resources: { memory: '256MiB' } };
    await new Api({ socketPath: `${STATE}/api.sock` }).call('POST', '/v1/images/built/build', request);
    assert.equal(await run('sandboxd run --image built -- cat /limit'), '268435456');
  });

  await t.test('gives even a paused sandbox time to save when its unit stops, as at a shutdown', async () => {
    const entry = "trap 'sleep 1; echo saved > saved; exit' TERM; touch up; sleep 6000 & wait";
    await run(`sandboxd create --name db -- bash -c "${entry}"; sandboxd exec db -- sh -c 'until [ -e up ]; do sleep 1; done'
      sandboxd pause db; systemctl stop sandboxd-sandboxes; systemctl start sandboxd`);
    assert.equal(await run('sandboxd exec db -- cat saved; sandboxd rm db'), 'saved');
  });

  await t.test('is removed with no process, cgroup or loop device left, and purged with no file left', async () => {
    const { runner } = await HeldCommand.start(session);
    await run('dpkg -r sandboxd');
    assert.deepEqual(host.processStatus(runner), {});
    const left = () => attempt(`pgrep -a sandboxd || true; losetup -a; find /sys/fs/cgroup -name 'sandboxd*.service' -o -name 'sandboxd-*'`);
    await until(async () => (await left()).output === '', { what: 'all to go', timeoutMs: 5000 }).catch(async () => assert.fail((await left()).output));
    assert.equal(await run(`ls ${STATE}/sandboxes | wc -l`), '1');

    await run('rm /etc/sandboxd/sandboxd.json /etc/credstore/sandboxd.*; dpkg -P sandboxd');
    assert.equal(await run(`ls -A ${STATE}; umount ${STATE}; rmdir ${STATE}; find /etc /usr /var/log /var/lib -xdev -name '*sandboxd*'`), '');
  });
});
