// What has changed in a sandbox.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { onOneDaemon } from '../../../lib/commands.mjs';
import { shOk } from '../../../lib/index.mjs';
import { show } from '../../../lib/lifecycle.mjs';
import { AS_ROOT, diff, fork, snapshotsOf, take } from '../../../lib/snapshots.mjs';

const PREPARE = `mkdir -p deep/er/est gone/sub swap; for name in same edit mode owner time attribute sly deep/er/est/leaf gone/sub/file swap/file; do echo old >$name; done
  ln -s one link`;
const CHANGE = `set -e; echo more >>edit; chmod 600 mode; chown 42 owner; touch -d 2001-01-01 time; ln -sfn two link; rm -r gone
  python3 -c 'import os; os.setxattr("attribute", "user.a", b"b")'
  touch -r sly /dev/shm/time; echo new >sly; touch -r /dev/shm/time sly
  echo new >deep/er/est/leaf; rm -r swap; echo file >swap; mkdir -p new/dir; touch new/dir/file
  chmod 644 same /etc/issue; touch /tmp/passing; rm /tmp/passing /etc/issue.net`;
const CHANGED = [
  ...['C /etc', 'D /etc/issue.net', 'C /workspace'],
  ...['D gone', 'C attribute', 'C deep', 'C deep/er', 'C deep/er/est', 'C deep/er/est/leaf', 'C edit', 'C link', 'C mode', 'A new'].map(inWorkspace),
  ...['A new/dir', 'A new/dir/file', 'C owner', 'C sly', 'C swap', 'C time'].map(inWorkspace),
];

function inWorkspace(line) {
  return line.replace(' ', ' /workspace/');
}

onOneDaemon('a diff', {}, {
  async 'names each kind of change, and nothing else'({ api, installation }) {
    const sandbox = await api.create();
    assert.deepEqual(await diff(api, sandbox), []);
    await shOk(api, sandbox, PREPARE, AS_ROOT);
    const before = await take(api, sandbox);
    assert.deepEqual(await diff(api, sandbox, { from: before.id }), []);
    await shOk(api, sandbox, CHANGE, AS_ROOT);
    assert.equal(await installation.succeed(['diff', sandbox.id, before.id]), CHANGED.map((line) => `${line}\n`).join(''));
    assert.deepEqual((await installation.json('diff', sandbox.id, before.id))[1], { kind: 'deleted', path: '/etc/issue.net' });

    // An import has the same files under other inodes.
    const input = (await api.ask('GET', `/v1/snapshots/${before.id}/archive`)).bytes;
    await installation.succeed(['snapshot', 'import', 'imported', '-'], { input });
    assert.deepEqual(await diff(api, sandbox, { from: 'imported' }), CHANGED);

    const after = await take(api, sandbox);
    await shOk(api, sandbox, 'rm -r *', AS_ROOT);
    await api.call('POST', `${sandbox.route}/stop`);
    assert.deepEqual(await diff(api, sandbox, { from: before.id, to: after.id }), CHANGED);
    assert.deepEqual(await diff(api, sandbox), ['C /etc', 'D /etc/issue.net']);
    assert.equal((await show(api, sandbox)).state, 'stopped');
    assert.equal((await snapshotsOf(api, sandbox)).length, 2);
  },

  async 'gives the changed files as an archive'({ api, installation }) {
    const sandbox = await api.create();
    await shOk(api, sandbox, 'mkdir dir; echo same >same; echo old >dir/edit; touch gone');
    const { id } = await take(api, sandbox);
    await shOk(api, sandbox, 'echo new >dir/edit; rm gone');
    const file = `${installation.dir}/changes.tar`;
    await installation.succeed(['diff', sandbox.id, id, '--archive', file]);
    assert.equal(execFileSync('tar', ['-tf', file], { encoding: 'utf8' }), './workspace/\n./workspace/.wh.gone\n./workspace/dir/\n./workspace/dir/edit\n');
    assert.equal(execFileSync('tar', ['-xOf', file], { encoding: 'utf8' }), 'new\n');
    const { stdoutBytes } = await installation.sandboxd(['diff', sandbox.id, '--to', id, '--archive', '-']);
    assert.equal(execFileSync('tar', ['-xO'], { input: stdoutBytes, encoding: 'utf8' }), 'old\nsame\n');
  },

  async 'tells forks apart that wrote at the same moment'({ api }) {
    const forks = await fork(api, await api.create(), { count: 2 });
    const writing = (letter) => `for n in $(seq 200); do echo ${letter} >$n; done; touch -d 2001-01-01 *`;
    await Promise.all(forks.map((each, index) => shOk(api, each, writing(index))));
    assert.equal((await diff(api, forks[0], { from: (await take(api, forks[1])).id })).length, 201);
  },

  async 'keeps odd names as text, and streams many'({ api, installation }) {
    const sandbox = await api.create();
    await shOk(api, sandbox, `touch "$(printf 'a\\nD b\\033[2J')" "$(printf 'b\\377"')"; mkdir many; cd many; seq 20000 | xargs touch`);
    const lines = (await installation.succeed(['diff', sandbox.id])).split('\n');
    assert.deepEqual(lines.slice(0, 3), ['C /workspace', 'A /workspace/a\\x0aD b\\x1b[2J', 'A /workspace/b\ufffd"']);
    assert.equal(lines.length, 20005);
    for (let count = 0; count < 10; count++) (await api.open('GET', `${sandbox.route}/diff`)).close();
    await api.refuses(404, /no snapshot "none"/, 'GET', `${sandbox.route}/diff?from=none`);
    await api.refuses(400, /own two checkpoints/, 'GET', `${sandbox.route}/diff?from=a&call=b`);
  },
});
