// A sandbox of `sandboxd run` that stays open and takes one script after another.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { childrenOf } from './host.mjs';

const LOOP = `while IFS= read -r -d '' script; do
  bash -c "$script" </dev/null 2>&1; printf '\\0%d\\0' $?
done`;

/** The host's view of a `sandboxd run` whose command has started. */
export function processesOf(caller) {
  const [launcher] = childrenOf(caller.pid);
  const runner = childrenOf(launcher.Pid).find((child) => child.NSpid.endsWith('\t1'));
  const [, id] = /sandboxd-([0-9a-f]+)$/m.exec(fs.readFileSync(`/proc/${runner.Pid}/cgroup`));
  return { id, launcher: Number(launcher.Pid), runner: Number(runner.Pid) };
}

export class OpenSandbox {
  #scripts = 0;

  /** Takes the options of `spawnRun`. It ends with the installation, or with `close`. */
  static async start(installation, { flags = [], ...options } = {}) {
    const sandbox = new OpenSandbox();
    sandbox.caller = installation.spawnRun(LOOP, { ...options, flags: ['-i', ...flags] });
    await sandbox.succeed('true');
    return Object.assign(sandbox, processesOf(sandbox.caller));
  }

  /** Gives {status, output}, with both streams in `output`, trimmed. */
  async run(script) {
    const first = 2 * this.#scripts++;
    const answer = () => {
      const [output, status, end] = this.caller.stdout.split('\0').slice(first);
      return end !== undefined && { status: Number(status), output: output.trim() };
    };
    this.caller.write(`${script}\0`);
    return this.caller.until(answer, { what: `the end of ${script}` });
  }

  /** Gives the output of a script that must succeed. */
  async succeed(script) {
    const { status, output } = await this.run(script);
    assert.equal(status, 0, `${script} exited with ${status}: ${output}`);
    return output;
  }

  /** The script must fail, and say something that matches `reason`. */
  async refuse(script, reason) {
    const { status, output } = await this.run(script);
    assert.notEqual(status, 0, `${script} succeeded: ${output}`);
    assert.match(output, reason, `${script} said: ${output}`);
  }

  async close() {
    this.caller.endInput();
    const { status, stderr } = await this.caller.wait();
    assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  }
}
