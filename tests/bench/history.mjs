// Times the first call of a session with a long history, beside the official worker, and reads the
// peak memory of each. Usage: node tests/bench/history.mjs
import assert from 'node:assert/strict';
import { processStatus } from '../lib/host.mjs';
import { Installation, startOfficialWorker } from '../lib/index.mjs';
import { programOf } from '../lib/scenario.mjs';
import { StandIn } from '../stand-in/index.mjs';

const SIZES = [10_000, 20_000, 40_000, 80_000];
const ROUNDS = 3;

/** Each gives the pid of the process that reads the history. */
const WORKERS = {
  async sandboxd(context, api) {
    return programOf(await Installation.for(context).serve({ api }), 'control');
  },
  async official(context, api) {
    return (await startOfficialWorker(context, api)).pid;
  },
};

function sessionWithHistory(api, size) {
  const session = api.createSession();
  const call = { name: 'bash', input: { command: 'make' }, evaluated_permission: 'allow' };
  const content = [{ type: 'text', text: 'x'.repeat(500) }];
  while (session.events.history.length < size) {
    const { id } = session.events.append({ type: 'agent.tool_use', ...call });
    session.events.append({ type: 'user.tool_result', tool_use_id: id, content });
  }
  return session;
}

/** From the opening of the stream, so that neither start-up nor the wait for a poll counts. */
async function measure(startWorker, size) {
  const cleanUps = [];
  const api = await StandIn.start();
  try {
    const session = sessionWithHistory(api, size);
    const call = session.begin('bash', { command: 'echo ran' });
    const opened = api.requested({ kind: 'stream', session }).then(() => performance.now());
    const pid = await startWorker({ after: (cleanUp) => cleanUps.push(cleanUp) }, api);
    assert.equal((await call.result({ timeoutMs: 120_000 })).text, 'ran');
    const ms = performance.now() - (await opened);
    return { ms, mebibytes: parseInt(processStatus(pid).VmHWM, 10) / 1024 };
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
}

const median = (runs, key) => runs.map((run) => run[key]).sort((a, b) => a - b)[ROUNDS >> 1];
const row = (cells) => console.log(cells.map((cell) => String(cell).padStart(14)).join(''));

console.log(`\nThe first result after a long history, median of ${ROUNDS}\n`);
row(['events', 'sandboxd ms', 'official ms', 'ratio', 'sandboxd MiB', 'official MiB']);
for (const size of SIZES) {
  const [ours, theirs] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    ours.push(await measure(WORKERS.sandboxd, size));
    theirs.push(await measure(WORKERS.official, size));
  }
  const times = [ours, theirs].map((runs) => median(runs, 'ms'));
  const memory = [ours, theirs].map((runs) => median(runs, 'mebibytes').toFixed());
  row([size, ...times.map((ms) => ms.toFixed()), (times[0] / times[1]).toFixed(2), ...memory]);
}
