// Commands through the API. `sandbox` is what api.create() gives.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import test from 'node:test';
import { startApi } from './api.mjs';
import { restartsOf } from './scenario.mjs';

/** Runs shell text, or a list of words, and gives the result. `options` join the request. */
export function sh(api, sandbox, script, options = {}) {
  return api.call('POST', `/v1/sandboxes/${sandbox.id}/commands`, { command: script, ...options });
}

/** The standard output of a command that must succeed. */
export async function shOk(api, sandbox, script, options) {
  const result = await sh(api, sandbox, script, options);
  assert.equal(result.exit_code, 0, `${script} gave ${JSON.stringify(result).slice(0, 4000)}`);
  return result.stdout;
}

/** Starts a command in the background, and gives the `route` that leads to it. */
export async function startBackground(api, sandbox, script, options) {
  const result = await sh(api, sandbox, script, { background: true, ...options });
  assert.equal(result.ended, null, `${script} gave ${JSON.stringify(result)}`);
  return `/v1/sandboxes/${sandbox.id}/commands/${result.id}`;
}

/** How many of the sandbox's processes have exactly this command line. */
export async function countProcesses(api, sandbox, line) {
  return Number((await sh(api, sandbox, ['pgrep', '-cxf', line])).stdout);
}

/** What `seq 1 COUNT` prints. */
export function seqOutput(count) {
  return execFileSync('seq', ['1', String(count)], { maxBuffer: Infinity });
}

export const AS_LINES = { accept: 'application/x-ndjson' };
export const AS_FRAMES = { accept: 'application/vnd.sandboxd.frames' };

/** The events of a reply in frames. Output comes as {type: 'stdout' or 'stderr', bytes}. */
export async function* framesOf(reply) {
  let rest = Buffer.alloc(0);
  for await (const chunk of reply.stream) {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= 8 && rest.length >= 8 + rest.readUInt32LE(0)) {
      const [type, bytes] = [rest.readUInt32LE(4), rest.subarray(8, 8 + rest.readUInt32LE(0))];
      rest = rest.subarray(8 + bytes.length);
      if (type > 0) yield { type: type === 1 ? 'stdout' : 'stderr', bytes };
      else if (bytes.length > 0) yield JSON.parse(bytes);
    }
  }
  assert.equal(rest.length, 0, 'the reply ends inside a frame');
}

export async function collect(events) {
  const all = [];
  for await (const event of events) all.push(event);
  return all;
}

/** Runs `cases`, functions by name, at the same time, on one daemon: {api, installation, daemon}. */
export function onOneDaemon(name, options, cases) {
  test(name, { concurrency: true }, async (t) => {
    const started = await startApi(t, options);
    await Promise.all(Object.entries(cases).map(([title, run]) => t.test(title, () => run(started))));
    assert.deepEqual(restartsOf(started.daemon), []);
  });
}
