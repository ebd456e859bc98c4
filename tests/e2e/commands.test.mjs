// Commands through the API.
import assert from 'node:assert/strict';
import test from 'node:test';
import { sh, shOk, startApi } from '../lib/index.mjs';

test('a command gives its output and its status', async (t) => {
  const { api, installation } = await startApi(t);
  const sandbox = await api.create();
  assert.equal(await shOk(api, sandbox, 'cat; id -un', { input: 'a', user: 'root' }), 'aroot\n');
  assert.equal((await sh(api, sandbox, 'sleep 9', { timeout: 0.1 })).ended, 'timeout');
  const stdout = await installation.succeed(['exec', sandbox.id, '--', 'echo', 'hi']);
  assert.equal(stdout, 'hi\n');
});
