// Tool calls, and a new session's first result, beside the official worker. One stand-in serves
// both, and every time is taken there.
import assert from 'node:assert/strict';
import { StandIn, sleep, startOfficialWorker, until } from '../../lib/index.mjs';
import { compare } from '../lib/figures.mjs';
import { Subject } from '../lib/subject.mjs';

const [CALL_ROUNDS, SESSION_ROUNDS] = [200, 20];
const [CALL_PAUSE_MS, SESSION_PAUSE_MS] = [5, 40];
const TARGET = { atMost: 0.3 };
const NOTE = 'a small file';
const TRUE = { name: 'bash', input: { command: 'true' }, answer: /^/ };
const READ = { name: 'read', input: { file_path: 'note' }, answer: new RegExp(NOTE) };

/** Makes a call, and gives the moment at which its result arrived. */
async function answeredAt(standIn, session, { name, input, answer }) {
  const { text, isError } = await session.call(name, input);
  assert(!isError && answer.test(text), `${name} gave ${text}`);
  return standIn.requests.findLast((request) => request.kind === 'send' && request.session === session.id).at;
}

async function timeCall(standIn, session, call) {
  const began = performance.now();
  return (await answeredAt(standIn, session, call)) - began;
}

/** From the poll's answer, so that neither a worker's rest between polls nor the stand-in's counts. */
async function timeFirstResult(standIn, environment) {
  const isOpenPoll = ({ kind, path, status }) => kind === 'poll' && path.includes(environment.id) && !status;
  await until(() => standIn.requests.some(isOpenPoll), { what: 'a poll' });
  const session = standIn.createSession({ environment });
  const ms = (await answeredAt(standIn, session, TRUE)) - session.items[0].polledAt;
  await end(session);
  return ms;
}

function end(session) {
  session.terminate();
  return session.released();
}

async function measureCalls(scope, standIn, environments) {
  const [ours, theirs] = environments.map((environment) => standIn.createSession({ environment }));
  for (const session of [ours, theirs]) await session.bash(`echo ${NOTE} > note`);
  const comparisons = [];
  for (const [title, call] of [['`bash` `true`', TRUE], ['a small `read`', READ]]) {
    const times = await scope.interleave(
      { ours: () => timeCall(standIn, ours, call), theirs: () => timeCall(standIn, theirs, call) },
      { rounds: CALL_ROUNDS, warmUps: 20, settle: () => sleep(CALL_PAUSE_MS) },
    );
    comparisons.push(compare(`Tool call: ${title}`, times.ours, 'official worker', times.theirs, TARGET));
  }
  await Promise.all([ours, theirs].map(end));
  return comparisons;
}

export default async function measure(scope) {
  const standIn = await StandIn.start();
  const environments = [standIn.environment, standIn.createEnvironment()];
  const subject = await new Subject(scope).serve({ standIn });
  startOfficialWorker(scope, { workerEnv: () => standIn.workerEnv(environments[1]) });

  const calls = await measureCalls(scope, standIn, environments);
  const settle = async () => {
    // One that is on its way out may be gone by now.
    for (const { id } of (await subject.api.call('GET', '/v1/sandboxes')).sandboxes)
      await subject.api.ask('DELETE', `/v1/sandboxes/${id}`);
    await subject.settle();
    await sleep(SESSION_PAUSE_MS);
  };
  const { ours, theirs } = await scope.interleave(
    { ours: () => timeFirstResult(standIn, environments[0]), theirs: () => timeFirstResult(standIn, environments[1]) },
    { rounds: SESSION_ROUNDS, warmUps: 2, settle },
  );
  return { comparisons: [...calls, compare("A new session's first result", ours, 'official worker', theirs, TARGET)] };
}
