// The first call of a session with a long history, beside the official worker, and the peak memory
// of each.
import assert from 'node:assert/strict';
import { processStatus } from '../../lib/host.mjs';
import { Installation, StandIn, startOfficialWorker } from '../../lib/index.mjs';
import { programOf } from '../../lib/scenario.mjs';
import { compare, format, summarize } from '../lib/figures.mjs';
import { Scope } from '../lib/scope.mjs';

const SIZES = [10_000, 20_000, 40_000, 80_000];
const ROUNDS = 3;

/** Each gives the pid of the process that reads the history. */
const WORKERS = {
  ours: async (scope, api) => programOf(await Installation.for(scope).serve({ api }), 'control'),
  theirs: (scope, api) => startOfficialWorker(scope, api).pid,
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
async function sample(startWorker, size) {
  const [scope, api] = [new Scope(), await StandIn.start()];
  try {
    const session = sessionWithHistory(api, size);
    const call = session.begin('bash', { command: 'echo ran' });
    const pid = await startWorker(scope, api);
    assert.equal((await call.result({ timeoutMs: 120_000 })).text, 'ran');
    const arrival = (kind) => api.find({ kind, session })[0].at;
    return { ms: arrival('send') - arrival('stream'), mebibytes: parseInt(processStatus(pid).VmHWM, 10) / 1024 };
  } finally {
    await scope.close();
  }
}

export default async function measure(scope) {
  const [comparisons, rows] = [[], []];
  for (const size of SIZES) {
    const { ours, theirs } = await scope.interleave(
      { ours: () => sample(WORKERS.ours, size), theirs: () => sample(WORKERS.theirs, size) },
      { rounds: ROUNDS, warmUps: size === SIZES[0] ? 1 : 0 },
    );
    const times = (samples) => samples.map(({ ms }) => ms);
    const memory = (samples) => format(summarize(samples.map(({ mebibytes }) => mebibytes)).median);
    comparisons.push(compare(`The first result after ${format(size)} events`, times(ours), 'official worker', times(theirs)));
    rows.push([format(size), memory(ours), memory(theirs)]);
  }
  const head = ['Events', 'sandboxd', 'Official worker'];
  return { comparisons, tables: [{ title: 'Peak memory over a long history, in MiB', head, rows }] };
}
