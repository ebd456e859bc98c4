// Anthropic's own worker, as a child process that serves a stand-in.
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { Child } from './child.mjs';

const MAIN = fileURLToPath(new URL('official-worker-main.mjs', import.meta.url));

/**
 * Gives a Child that is stopped when the test `t` ends. Its tools run on the host with no
 * isolation, in its `workdir`: by default a new directory that is removed afterwards. With `user`,
 * a numeric id, it runs as that user and group, who is given the `workdir`.
 */
export function startOfficialWorker(t, api, { workdir, maxIdleMs = 60_000, env, user } = {}) {
  const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'official-worker-')));
  const cwd = workdir ?? path.join(home, 'workspace');
  fs.mkdirSync(cwd, { recursive: true });
  if (user) for (const dir of [home, cwd]) fs.chownSync(dir, user, user);
  const worker = new Child(process.execPath, [MAIN, String(maxIdleMs), String(user ?? '')], {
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
