// Programs find an ordinary Linux box, which tells the truth about its size.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import test from 'node:test';
import { Installation, host, scaled, shOk, sleep, startApi, until } from '../../lib/index.mjs';
import { OpenSandbox } from '../../lib/open-sandbox.mjs';

const MiB = 2 ** 20;
const GiB = 2 ** 30;
const JAVA = fs.realpathSync('/usr/lib/jvm/default-java/bin/java').replace('/usr', '/host');
const PYTHON = '/host/bin/python3'; // the one that the host's psutil was built for
const BOOT_ID = '/proc/sys/kernel/random/boot_id';
const FREE = `free -m | awk '/^Mem:/ { print $2, $3 }'`;

// The JDK's settings are links into the host's /etc.
const javaSettings = fs.readdirSync('/etc').filter((name) => /^java-.*openjdk$/.test(name));
const PROGRAMS = [{ source: '/usr', target: '/host' }, ...javaSettings.map((name) => ({ source: `/etc/${name}`, target: `/etc/${name}` }))];

const numbers = (text) => text.trim().split(/\s+/).map(Number);
const hold = (mebibytes) => `python3 -c 'import os, time
held = b"x" * (${mebibytes} << 20)
if os.fork() == 0:
    os.closerange(0, 3)
    time.sleep(1000)'`;

test('a sandbox of 1 GiB', async (t) => {
  const installation = Installation.for(t);
  const begun = performance.now();
  const policy = { resources: { cpu: 1, memory: '1GiB' }, mounts: PROGRAMS };
  const sandbox = await OpenSandbox.start(installation, { policy });
  const java = (body) => sandbox.succeed(`cat >A.java <<'END'
    class A { public static void main(String[] words) throws Exception { ${body} } }
END
    ${JAVA} A.java`);

  await t.test('has its true size for a JVM, Node and psutil', async () => {
    const [total, heap, cores] = numbers(await java(`
      var system = (com.sun.management.OperatingSystemMXBean) java.lang.management.ManagementFactory.getOperatingSystemMXBean();
      System.out.println(system.getTotalMemorySize() + " " + Runtime.getRuntime().maxMemory() + " " + system.getAvailableProcessors());`));
    assert.deepEqual([total, cores], [GiB, 1]);
    assert(heap > GiB / 5 && heap <= GiB / 4, `a heap of ${heap}`);

    const node = numbers(await sandbox.succeed(`node -p '[os.totalmem(), process.constrainedMemory(), v8.getHeapStatistics().heap_size_limit].join(" ")'`));
    assert.deepEqual(node.slice(0, 2), [GiB, GiB]);
    assert(node[2] < GiB, `a heap of ${node[2]}`);
    assert.equal(await sandbox.succeed(`${PYTHON} -c 'import psutil; print(psutil.virtual_memory().total)'`), `${GiB}`);
  });

  await t.test('shows the memory in use, also to a reader that keeps the file open', async () => {
    assert(numbers(await sandbox.succeed(FREE))[1] < 100);
    const [total, used] = numbers(await sandbox.succeed(`${hold(700)}; sleep 1; ${FREE}`));
    assert(total === 1024 && used >= 700 && used < 800, `${used} of ${total}`);
    const [before, after] = numbers(await sandbox.succeed(`${PYTHON} -c 'import os, psutil, time
print(psutil.virtual_memory().available >> 20)
file = os.open("/proc/meminfo", os.O_RDONLY)
os.system("pkill -of time.sleep.1000")
time.sleep(${scaled(2000) / 1000})
print(int(os.pread(file, 4096, 0).split()[7]) >> 10)'`));
    assert(before < 324 && after > 900, `${before} MiB were available, and then ${after}`);
  });

  await t.test('does not wake while it is idle', async () => {
    const wakes = () => host.processStatus(sandbox.runner).voluntary_ctxt_switches;
    const isQuiet = async () => {
      const before = wakes();
      await sleep(2000);
      return wakes() === before;
    };
    await until(isQuiet, { what: 'the runner to rest' });
    const before = wakes();
    await sandbox.succeed('free');
    assert.notEqual(wakes(), before, 'a reader wakes it');
  });

  await t.test('has an uptime of its own, which the ages of its processes agree with', async () => {
    const [uptime, age] = numbers(await sandbox.succeed('cut -d" " -f1 /proc/uptime; ps -o etimes= 1'));
    assert(uptime > 1 && uptime <= (performance.now() - begun) / 1000, `up for ${uptime} s`);
    assert(Math.abs(uptime - age) < scaled(2000) / 1000, `up for ${uptime} s, and pid 1 for ${age}`);
  });

  await t.test('speaks UTF-8, unless LANG is set', async () => {
    assert.equal(await sandbox.succeed('echo é | wc -m'), '2');
    assert.equal(await java('java.nio.file.Files.createFile(java.nio.file.Path.of("\\u00e9.txt"));'), '');
    assert.equal(await sandbox.succeed('ls *.txt'), 'é.txt');
    assert.equal((await installation.run('echo é | wc -m', { flags: ['-e', 'LANG=C'] })).stdout, '3\n');
  });

  await t.test('lets another user open /dev/stdout, but not the streams of others', async () => {
    const { stdout, stderr } = await installation.run(`sudo -u nobody sh -c 'echo hi >/dev/stdout; echo ho >/dev/stderr'`);
    assert.deepEqual([stdout, stderr], ['hi\n', 'ho\n']);
    await sandbox.refuse('sudo -u nobody sh -c "echo hi >/proc/$$/fd/1"; exit', /Permission denied/);
  });
});

test("a login shell keeps the image's or the policy's PATH", async (t) => {
  const installation = Installation.for(t);
  const sandbox = await OpenSandbox.start(installation, { policy: { env: { PATH: '/opt/tool/bin:/usr/bin:/bin' } } });
  await sandbox.succeed(`echo 'PATH=/venv/bin:$PATH:/last' >~/.profile`);
  const kept = /^\/venv\/bin:\/opt\/tool\/bin:\/usr\/bin:\/bin:\/usr\/local\/bin:.*:\/last$/m;

  assert.match(await sandbox.succeed(`bash -leuc 'echo $PATH'`), kept);
  assert.match(await sandbox.succeed(`echo 'echo; echo $PATH' | bash -li 2>/dev/null`), kept);
  assert.doesNotMatch(await sandbox.succeed(`BASH_ENV= bash -lc 'echo $PATH'`), /opt/);
  assert.equal(await sandbox.succeed(`PATH=/bin bash -xc 'echo $PATH'`), '+ echo /bin\n/bin', 'other shells are left alone');
});

test('each start has a new boot id, and a new limit shows', async (t) => {
  const { api, installation } = await startApi(t);
  const sandbox = await api.create({ resources: { memory: '256MiB' } });
  const bootId = () => shOk(api, sandbox, `cat ${BOOT_ID}`);
  const first = await bootId();
  assert.match(first, /^[0-9a-f-]{36}\n$/);
  assert.equal(await bootId(), first);

  assert.equal(numbers(await shOk(api, sandbox, FREE))[0], 256);
  await api.call('PATCH', `${sandbox.route}/policy`, { resources: { memory: '512MiB' } });
  assert.equal(numbers(await shOk(api, sandbox, `sleep 1; ${FREE}`))[0], 512);

  await installation.succeed(['stop', sandbox.id]);
  assert.equal(new Set([first, await bootId(), fs.readFileSync(BOOT_ID, 'utf8')]).size, 3);
});

/** Whether so many MiB fit into /dev/shm of a sandbox that was warm, and no more. */
async function assertSharedMemory(t, resources, mebibytes) {
  const { api, installation } = await startApi(t, { policies: { default: { warm: 1 } } });
  await until(() => installation.warmIds().length > 0, { what: 'a warm sandbox' });
  const sandbox = await api.create({ resources });
  const fill = `head -c ${2 * mebibytes}M /dev/zero 2>&1 >/dev/shm/file | grep -c 'No space'; stat -c %s /dev/shm/file`;
  assert.deepEqual(numbers(await shOk(api, sandbox, fill)), [1, mebibytes * MiB]);
}

test('/dev/shm takes half of the memory', (t) => assertSharedMemory(t, { memory: '128MiB' }, 64));

test('resources.shm sets the size of /dev/shm', (t) => assertSharedMemory(t, { shm: '24MiB' }, 24));

test('busy sandboxes are spread over the cores', async (t) => {
  const installation = Installation.for(t);
  const cores = new Set();
  // Other tests load the cores too, so the very next one need not differ.
  for (let i = 0; i < 6 && cores.size < 2; i++) {
    const sandbox = await OpenSandbox.start(installation, { policy: { resources: { cpu: 1 } } });
    await sandbox.succeed('timeout 20 sh -c "while :; do :; done" &>/dev/null &');
    cores.add(host.processStatus(sandbox.runner).Cpus_allowed_list);
  }
  for (const list of cores) assert.match(list, /^\d+$/);
  assert.equal(cores.size, Math.min(os.availableParallelism(), 2));
});

test('the default image', async (t) => {
  const sandbox = await OpenSandbox.start(Installation.for(t), { policy: { sudo: false } });

  await t.test('knows the time zones', async () => {
    assert.equal(await sandbox.succeed('for zone in US/Eastern Asia/Tokyo; do TZ=$zone date -d @0 +%Z; done'), 'EST\nJST');
  });

  await t.test('lets its user install with pip and npm', async () => {
    await sandbox.succeed(`set -e; mkdir -p wheel/a-1.dist-info package; cd wheel
      echo 'def main(): print("from pip")' >a.py
      printf 'Metadata-Version: 2.1\\nName: a\\nVersion: 1\\n' >a-1.dist-info/METADATA
      printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' >a-1.dist-info/WHEEL
      printf '[console_scripts]\\nby-pip = a:main\\n' >a-1.dist-info/entry_points.txt
      touch a-1.dist-info/RECORD; python3 -m zipfile -c ../a-1-py3-none-any.whl *
      cd ../package; printf '#!/bin/sh\\necho from npm\\n' >b
      echo '{ "name": "b", "version": "1.0.0", "bin": { "by-npm": "b" } }' >package.json
      pip install --no-index ../a-1-py3-none-any.whl; npm install -g --offline .`);
    for (const shell of ['bash -c', 'bash -lc']) assert.equal(await sandbox.succeed(`${shell} 'by-pip; by-npm'`), 'from pip\nfrom npm');
  });

  await t.test('has ss', async () => {
    const listen = `import os, socket; server = socket.create_server(("127.0.0.1", 4321)); os.system("ss -ltn")`;
    assert.match(await sandbox.succeed(`python3 -c '${listen}'`), /^State .*\nLISTEN .* 127\.0\.0\.1:4321 .*$/);
  });
});
