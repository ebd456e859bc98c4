// What a sandbox shares with the host and with its neighbour: namespaces, ids and privileges.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import test from 'node:test';
import { Installation, build, host } from '../../lib/index.mjs';
import { OpenSandbox } from '../../lib/open-sandbox.mjs';

const NAMESPACES = ['cgroup', 'ipc', 'mnt', 'net', 'pid', 'user', 'uts'];
const DENIED = /Permission denied/;
const READ_ONLY = /Read-only file system/;
// Docker's default capabilities, less NET_RAW and MKNOD.
const KEPT = '00000000a00405fb';
const NONE = '0000000000000000';

const read = (file) => fs.readFileSync(file, 'utf8');

async function privileges(sandbox, prefix = '') {
  const status = await sandbox.succeed(`${prefix} cat /proc/self/status`);
  const fields = status.matchAll(/^(Uid|Groups|Cap\w+|NoNewPrivs|Seccomp):\t(\S*)/gm);
  return Object.fromEntries([...fields].map(([, name, value]) => [name, value]));
}

test('two sandboxes side by side', async (t) => {
  const installation = Installation.for(t);
  const canary = installation.writeFile('canary/file', 'canary');
  const mountsBefore = host.mounts('');
  const a = await OpenSandbox.start(installation, {
    env: { HOST_ONLY: 'canary' },
    through: ['sh', '-ec', 'exec 7<"${0%/*}"; test -e /dev/fd/7/file; exec "$@"', canary],
  });
  const b = await OpenSandbox.start(installation, { policy: { sudo: false }, flags: ['-u', '0'] });

  await t.test('each has seven namespaces of its own', async () => {
    const inside = (sandbox) => sandbox.succeed(`readlink /proc/self/ns/{${NAMESPACES}}`);
    const all = [
      ...NAMESPACES.map((name) => fs.readlinkSync(`/proc/self/ns/${name}`)),
      ...(await inside(a)).split('\n'),
      ...(await inside(b)).split('\n'),
    ];
    for (const link of all) assert.match(link, /^\w+:\[\d+\]$/);
    assert.equal(new Set(all).size, 3 * NAMESPACES.length);
  });

  await t.test("each has 65,536 ids of its own, far from the host's users", async () => {
    const firstId = async (sandbox) => {
      const [users, groups] = (await sandbox.succeed('cat /proc/self/[ug]id_map')).split(/\n\s*/);
      const [inside, outside, count] = users.split(/\s+/).map(Number);
      assert.equal(groups, users);
      assert.deepEqual([inside, count], [0, 65536]);
      assert(outside >= 2 ** 30 && outside + count < 2 ** 31);
      assert.equal(host.processStatus(sandbox.runner).Uid, Array(4).fill(outside).join('\t'));
      return outside;
    };
    assert(Math.abs((await firstId(a)) - (await firstId(b))) >= 65536);
  });

  await t.test('files, processes and shared memory stay in their sandbox', async () => {
    const look = `ls /workspace/mine /tmp/mine /etc/mine /dev/shm/mine 2>/dev/null | wc -l
      pgrep -cx sleep; ipcs -m | grep -c ^0x; true`;
    await a.succeed(`sudo touch {/workspace,/tmp,/etc,/dev/shm}/mine && ipcmk -M 4096
      sleep 1000 &>/dev/null & until pgrep -x sleep; do :; done`);
    assert.equal(await a.succeed(look), '4\n1\n1');
    assert.equal(await b.succeed(look), '0\n0\n0');
    await a.refuse(`sudo cat ${canary} /proc/self/root/../..${canary}`, /No such file/);
  });

  await t.test("the host's mount table and users see nothing", () => {
    assert.deepEqual(host.mounts(''), mountsBefore);
    assert.match(read(`/proc/${a.runner}/mountinfo`), / \/ \/ .* - overlay /);

    fs.chmodSync(installation.dir, 0o755);
    const nobody = { cwd: installation.dir, uid: 65534, gid: 65534, encoding: 'utf8' };
    assert.equal(spawnSync('ls', ['canary'], nobody).stdout, 'file\n');
    for (const place of ['state', `/proc/${a.runner}/root/`])
      assert.notEqual(spawnSync('ls', [place], nobody).status, 0);
  });

  await t.test('pid 1 runs from a sealed copy, and is closed even to root', async () => {
    const exe = `/proc/${a.runner}/exe`;
    assert.match(fs.readlinkSync(exe), /^\/memfd:/);
    assert(read(exe) === read(`${build}/libexec/sandboxd/sandboxd-runner`));
    await b.succeed('cat /proc/$$/environ /proc/$$/exe >/dev/null && stat -L /proc/$$/fd/0; exit');
    for (const script of [': >> /proc/1/exe', 'cat /proc/1/environ', 'stat -L /proc/1/fd/3'])
      await b.refuse(script, DENIED);
    await b.succeed('kill -9 1');
    assert.equal(await b.succeed('echo alive'), 'alive');
  });

  await t.test("none of the caller's descriptors, signals or variables comes in", async () => {
    assert.equal(await a.succeed('ls /proc/$$/fd; true'), '0\n1\n2');
    for (const fd of host.entries(`/proc/${a.runner}/fd`))
      assert(!fs.statSync(`/proc/${a.runner}/fd/${fd}`, { throwIfNoEntry: false })?.isDirectory());
    assert.equal(await a.succeed('trap -p'), '', 'no signal is ignored');
    const variables = await a.succeed('env');
    assert.match(variables, /^HOME=\/home\/user$/m);
    assert.doesNotMatch(variables, /HOST_ONLY|SANDBOXD/);
  });

  await t.test('the user has no capabilities, and root only a few', async () => {
    const common = { CapInh: NONE, CapAmb: NONE, CapBnd: KEPT, Seccomp: '2' };
    const user = { ...common, Uid: '1000', Groups: '1000', CapPrm: NONE, CapEff: NONE };
    const root = { ...common, Uid: '0', Groups: '0', CapPrm: KEPT, CapEff: KEPT };
    assert.deepEqual(await privileges(a), { ...user, NoNewPrivs: '0' });
    assert.deepEqual(await privileges(a, 'sudo'), { ...root, NoNewPrivs: '0' });
    assert.deepEqual(await privileges(b), { ...root, NoNewPrivs: '1' });
    await b.succeed('mknod /tmp/fifo p && chown 42:4 /tmp/fifo');
    await b.refuse('mknod /tmp/device c 1 3', /Operation not permitted/);
  });

  await t.test("setuid leads to the sandbox's root only where the policy has sudo", async () => {
    const asUser = 'setpriv --reuid=1000 --regid=1000 --clear-groups';
    const fixture = 'install -m 4755 /usr/bin/id /tmp/id';
    assert.equal(await a.succeed(`sudo ${fixture} && /tmp/id -u && sudo -n id -u`), '0\n0');
    assert.equal(await b.succeed(`${fixture} && ${asUser} /tmp/id -u`), '1000');
    await b.refuse(`${asUser} sudo -n id -u`, /no new privileges/);
    assert.match(await b.succeed('findmnt -no VFS-OPTIONS /'), /nosuid,nodev/);
    assert.match(await a.succeed('findmnt -no VFS-OPTIONS /'), /^rw,nodev/);
  });

  await t.test("/dev is minimal, and the kernel's settings are read-only", async () => {
    const devices = 'fd full null ptmx pts random shm stderr stdin stdout tty urandom zero';
    assert.equal(await b.succeed('echo $(ls /dev)'), devices);
    assert.equal(await b.succeed('ls /dev/pts'), 'ptmx');
    await b.refuse(': < /dev/tty', /No such device/);
    assert.equal(await b.succeed('cat /proc/sys/user/max_user_namespaces'), '0');
    await b.refuse('echo 1 > /proc/sys/user/max_user_namespaces', READ_ONLY);
    await b.refuse('echo 1500 > /sys/class/net/lo/mtu', READ_ONLY);
    assert.match(read('/proc/partitions'), /loop/);
    assert.equal(await b.succeed('cat /proc/partitions; ls /sys/devices/virtual/block'), '');
  });

  await t.test('programs run from /dev/shm, and not from /dev', async () => {
    assert.equal(await a.succeed('stat -c "%a %U" /dev /dev/shm'), '755 root\n1777 root');
    assert.equal(await a.succeed('cp /bin/echo /dev/shm && /dev/shm/echo ran; rm /dev/shm/echo'), 'ran');
    await a.refuse('sudo cp /bin/echo /dev && /dev/echo ran', /Permission denied/);
    assert.match(await a.succeed('findmnt -no VFS-OPTIONS /dev/shm'), /^rw,nosuid,nodev,relatime$/);
  });

  await t.test('its cgroup is the root of its view, and cannot be changed', async () => {
    for (const line of (await b.succeed('cat /proc/self/cgroup')).split('\n'))
      assert.match(line, /:\/$/);
    const others = 'find /sys/fs/cgroup -mindepth 2 -type d -o -name release_agent -o -name "sandboxd*"';
    assert.equal(await b.succeed(others), '');
    if (fs.existsSync('/sys/fs/cgroup/cgroup.controllers')) {
      assert.equal(await b.succeed('find /sys/fs/cgroup -mindepth 1 -type d'), '');
      assert.equal(await b.succeed('cat /sys/fs/cgroup/memory.max'), String(2 ** 30));
      await b.refuse('echo max > /sys/fs/cgroup/memory.max', READ_ONLY);
      return;
    }
    assert(fs.existsSync('/sys/fs/cgroup/memory/release_agent'), 'the host has what the sandbox must not find');
    assert.equal(await b.succeed('cat /sys/fs/cgroup/memory/memory.limit_in_bytes'), String(2 ** 30));
    assert.equal(await b.succeed('ls -A /sys/fs/cgroup/cpuset'), '');
    for (const group of ['cpu', 'cpuacct', 'memory', 'pids']) {
      await b.succeed(`grep -x 1 /sys/fs/cgroup/${group}/cgroup.procs`);
      assert.match(await b.succeed(`findmnt -no VFS-OPTIONS -T /sys/fs/cgroup/${group}/`), /^ro,nosuid,nodev,noexec/);
      await b.refuse(`mkdir /sys/fs/cgroup/${group}/new`, READ_ONLY);
    }
    for (const file of ['memory.limit_in_bytes', 'cgroup.event_control'])
      await b.refuse(`: > /sys/fs/cgroup/memory/${file}`, /Read-only file system|Permission denied/);
    await b.refuse('umount /sys/fs/cgroup/cpuset', /superuser|not permitted/);
  });

  await t.test('its only network is a loopback of its own', async () => {
    const server = net.createServer((socket) => socket.end()).listen(0, '127.0.0.1');
    await once(server, 'listening');
    try {
      const { port } = server.address();
      const connect = `: < /dev/tcp/127.0.0.1/${port}`;
      await once(net.connect(port, '127.0.0.1').resume(), 'end');
      await a.refuse(connect, /Connection refused/);

      await a.succeed(`python3 -c 'import os, socket, time
server = socket.create_server(("127.0.0.1", ${port}))
os.fork() or time.sleep(1000)'`);
      await a.succeed(connect);
      await b.refuse(connect, /Connection refused/);
    } finally {
      server.close();
    }
    assert.equal(await a.succeed('cd /sys/class/net; grep -lx 0x9 */flags'), 'lo/flags');
    assert.equal(await a.succeed('tail -n +2 /proc/net/route'), '');
  });
});
