// The real ssh, scp, sftp and rsync, after `sandboxd ssh-config`.
import { OTHER_ADDRESS } from '../../lib/own-network.mjs';
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import crypto from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import test from 'node:test';
import { examplesOn } from '../../lib/clients.mjs';
import { countProcesses } from '../../lib/commands.mjs';
import { Child, command, shOk, startApi, until } from '../../lib/index.mjs';
import { Layout } from '../../lib/oci.mjs';
import { keyFor } from '../../lib/tenants.mjs';

/** ssh finds its files by the password database, so a folder covers the real ones in this test's mounts. */
function coverSshFolder(installation) {
  const [real, own] = [path.join(os.userInfo().homedir, '.ssh'), path.join(installation.dir, 'dot-ssh')];
  const made = fs.mkdirSync(real, { recursive: true, mode: 0o700 });
  fs.mkdirSync(own, { mode: 0o700 });
  execFileSync('mount', ['--bind', own, real]);
  return () => {
    execFileSync('umount', [real]);
    if (made) fs.rmdirSync(real);
  };
}

test('ssh', async (t) => {
  const settings = { listen: '127.0.0.1:0', tenants: { acme: {} } };
  const { api, installation, port } = await startApi(t, { settings });
  const uncover = coverSshFolder(installation);
  const config = path.join(installation.dir, 'dot-ssh/config');
  const start = (text, env) => new Child('sh', ['-c', text], { cwd: installation.dir, env });
  const attempt = (text, { input, env } = {}) => {
    const child = start(text, env);
    child.endInput(input);
    return child.wait();
  };
  const shell = async (text, options) => {
    const { status, stdout, stderr } = await attempt(text, options);
    assert.equal(status, 0, `${text}: ${stderr}`);
    return stdout;
  };
  const own = 'Host *\n  ForwardAgent yes\r\n  User nobody';
  const odd = 'a "b" \\c\\\\ $d #e\nf';
  const dev = await api.create({ name: 'dev', env: { ODD: odd } });

  try {
    await t.test("follows the manual, and keeps the user's own configuration", async () => {
      fs.writeFileSync(config, own, { mode: 0o640 });
      installation.writeFile('project/a.txt', 'text');
      installation.writeFile('notes.txt', 'notes');
      const env = { ...installation.env, PATH: `${path.dirname(command)}:${process.env.PATH}` };
      assert.match(await shell(`set -e\n${examplesOn('guides/ssh.md', 'sh')[0]}`, { env }), /^Linux$/m);
      assert.equal(await shOk(api, dev, 'cat /workspace/project/a.txt /home/user/notes.txt'), 'textnotes');
      await installation.succeed(['ssh-config']);
      assert.match(fs.readFileSync(config, 'utf8').replace(own, ''), /^Include ".*\/sandboxd\/config"\n$/);
      assert.equal(fs.statSync(config).mode & 0o777, 0o640);
      assert.match(await shell('ssh -G dev.sandboxd'), /^forwardagent no$/m);
      assert.match(await shell('ssh -G elsewhere.test'), /^forwardagent yes$/m);
    });

    await t.test("passes bytes, statuses and the sandbox's variables, and says nothing of its own", async () => {
      const input = crypto.randomBytes(10_000_000);
      const { status, stdoutBytes, stderr } = await attempt("ssh dev.sandboxd 'cat; echo aside >&2; exit 7'", { input });
      assert.deepEqual([status, stdoutBytes.equals(input), stderr], [7, true, 'aside\n']);
      assert.equal(await shell("ssh dev.sandboxd 'whoami; printenv ODD'"), `user\n${odd}\n`);
      assert.equal(await shell(`ssh root@${dev.id}.sandboxd 'whoami; echo $HOME'`), 'root\n/root\n');
    });

    await t.test("logs in as the image's user", async () => {
      const layout = new Layout(`${installation.dir}/layout`);
      layout.derive('base', undefined, 'mkdir etc; echo app:x:1234:1234::/:/bin/sh >etc/passwd');
      for (const [User, login] of [['', 'root'], ['app', 'app'], ['1234:1234', 'app']]) {
        layout.craft('own', 'base', [], (image) => (image.config.config = { User }));
        await installation.succeed(['image', 'import', '--tag', 'own', `own${User.length}`, layout.dir]);
        const own = await api.create({ name: 'own', image: `own${User.length}` });
        assert.match(await shell('ssh -G own.sandboxd'), new RegExp(`^user ${login}$`, 'm'));
        assert.match(await shell('ssh -G other@own.sandboxd'), /^user other$/m);
        assert.match(await shell('ssh -G dev.sandboxd'), /^user user$/m);
        await api.call('DELETE', own.route);
      }
    });

    await t.test('gives terminals, even with no sudo, and wakes the sandbox', async () => {
      const strict = await api.create({ name: 'Strict.One', policy: 'strict' });
      await api.call('POST', `${strict.route}/stop`);
      for (const host of ['Strict.One', 'root@dev']) assert.match(await shell(`ssh -tt ${host}.sandboxd tty`), /^\/dev\/pts\/\d/);
    });

    await t.test('copies out, and forwards ports, with none opened on the host', async () => {
      await shell('scp dev.sandboxd:notes.txt by-scp && scp -O dev.sandboxd:notes.txt by-rcp && sftp -q dev.sandboxd:notes.txt by-sftp');
      assert.equal(await shell('cat by-scp by-rcp by-sftp'), 'notesnotesnotes');
      const server = start(`exec ssh -L ${installation.dir}/socket:localhost:8000 dev.sandboxd 'python3 -u -m http.server 8000'`);
      await server.output(/Serving HTTP/);
      assert.equal(await shell('curl -sS --unix-socket socket http://localhost/notes.txt'), 'notes');
      assert.deepEqual((await shell('ss -Hltn')).match(/:\d+ /g), [`:${port} `]);
      await server.stop();
    });

    await t.test('leaves background jobs, and nothing of its own, however it ends', async () => {
      await shell("ssh dev.sandboxd 'nohup sleep 701 >/dev/null 2>&1 &'");
      const cut = start("exec ssh dev.sandboxd 'setsid sleep 702 >/dev/null 2>&1 & exec yes' >/dev/null");
      await until(() => countProcesses(api, dev, 'sleep 702'));
      await cut.kill();
      await shell('for i in $(seq 20); do ssh dev.sandboxd true; done');
      let left;
      await until(async () => !(left = await shOk(api, dev, 'ls /dev/shm; pgrep -l "^(sshd|yes)" || true')), { what: () => `${left} to go` });
      assert.deepEqual([await countProcesses(api, dev, 'sleep 701'), await countProcesses(api, dev, 'sleep 702')], [1, 1]);
    });

    await t.test('says why it cannot connect', async () => {
      assert.match((await attempt('ssh missing.sandboxd true')).stderr, /there is no sandbox "missing"/);
      assert.match((await attempt('ssh nobody-here@dev.sandboxd true')).stderr, /nobody-here/);
      await shOk(api, await api.create({ name: 'bare' }), 'sudo rm /usr/sbin/sshd');
      const { status, stderr } = await attempt('ssh bare.sandboxd true');
      assert.deepEqual([status, /install openssh-server/.test(stderr)], [255, true]);
      await shell(`ssh-keygen -q -t ed25519 -N '' -f other`);
      const stranger = "ssh -F none -i other -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null";
      assert.match((await attempt(`${stranger} -o 'ProxyCommand=dot-ssh/sandboxd/proxy dev user' user@${OTHER_ADDRESS} true`)).stderr, /Permission denied/);
    });

    await t.test("reaches a remote daemon, and only the key's own sandboxes", async () => {
      await api.with({ tenant: 'acme' }).create({ name: 'theirs' });
      const env = { SANDBOXD_URL: `http://127.0.0.1:${port}`, SANDBOXD_KEY: await keyFor(api, 'acme') };
      const file = path.join(installation.dir, 'with space/config');
      await installation.succeed(['ssh-config', '--file', file], { env });
      assert.equal(await shell("ssh -F 'with space/config' theirs.sandboxd whoami"), 'user\n');
      assert.match((await attempt("ssh -F 'with space/config' dev.sandboxd true")).stderr, /there is no sandbox "dev"/);
      assert.equal(fs.statSync(path.join(installation.dir, 'with space/sandboxd/proxy')).mode & 0o777, 0o700);
    });

    await t.test('is taken away again', async () => {
      await installation.succeed(['ssh-config', '--remove']);
      assert.deepEqual([fs.readdirSync(path.dirname(config)), fs.readFileSync(config, 'utf8')], [['config'], own]);
    });
  } finally {
    uncover();
  }
});
