// Anthropic's own worker, as a child process that serves a stand-in.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { Child } from './child.mjs';

const MAIN = fileURLToPath(new URL('official-worker-main.mjs', import.meta.url));

/**
 * Gives a Child that is stopped when the test `t` ends. Its tools run on the host with no
 * isolation, in its `workdir`: by default a new directory that is removed afterwards.
 */
export function startOfficialWorker(t, api, { workdir, maxIdleMs = 60_000, env } = {}) {
  const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'official-worker-')));
  const cwd = workdir ?? path.join(home, 'workspace');
  fs.mkdirSync(cwd, { recursive: true });
  const worker = new Child(process.execPath, [MAIN, String(maxIdleMs)], {
    cwd,
    env: { HOME: home, TMPDIR: home, ...api.workerEnv(), ...env },
  });
  worker.workdir = cwd;
  t.after(async () => {
    await worker.stop();
    fs.rmSync(home, { recursive: true });
  });
  return worker;
}
