// Many sandboxes at once, each until `node -v` has returned, beside as many bare `node -v`.
import assert from 'node:assert/strict';
import { WITH_AGENT_IMAGE, inputs } from '../../lib/clients.mjs';
import { SPREAD_HEAD, amount, compare, spreadCells, trimmed } from '../lib/figures.mjs';
import { commandLaps, requestLaps } from '../lib/stopwatch.mjs';
import { COLD, Subject, creatingAndRunning, exitedWell } from '../lib/subject.mjs';

const ROUNDS = 5;
const COPIES = 100;
const TRIMMED_SHARE = 0.05;
/** The default image's Node takes so long to load that it would hide the cost of a start. */
const image = 'agent';
const options = { copies: COPIES, pauseMs: 500 };

/** Every time counts from the first one's beginning, so that waiting for a CPU counts too. */
function outcomeOf(laps, wentWell) {
  const began = Math.min(...laps.map((lap) => lap.began));
  const failures = laps.filter((lap) => !wentWell(lap));
  if (failures.length > 0) console.error(`${failures.length} failed, one with: ${failures[0].text}`);
  return {
    lastMs: Math.max(...laps.map((lap) => lap.ended)) - began,
    times: laps.filter(wentWell).map((lap) => lap.ended - began),
    failures: failures.length,
  };
}

async function burst(subject, request) {
  const laps = requestLaps(subject.socket, creatingAndRunning(request, ['node', '-v']), options);
  await subject.remove(laps.filter((lap) => lap.id));
  return outcomeOf(laps, (lap) => exitedWell(lap) && /^v\d+/.test(JSON.parse(lap.text).stdout));
}

function bareBurst() {
  const laps = commandLaps([`${inputs}/node/bin/node`, '-v'], options);
  const outcome = outcomeOf(laps, (lap) => lap.succeeded);
  assert.equal(outcome.failures, 0);
  return outcome;
}

export default async function measure(scope) {
  const subject = await new Subject(scope, WITH_AGENT_IMAGE).serve({ policies: { burst: { image, warm: COPIES } } });
  const bursts = await scope.interleave(
    {
      warm: () => burst(subject, { policy: 'burst' }),
      cold: () => burst(subject, { ...COLD, image }),
      bare: bareBurst,
    },
    { rounds: ROUNDS, settle: subject.settle },
  );

  const lastOf = (name) => bursts[name].map(({ lastMs }) => lastMs);
  const spreadOf = (name, share) => spreadCells(bursts[name].flatMap(({ times }) => trimmed(times, share)));
  const failures = [...bursts.warm, ...bursts.cold].reduce((sum, outcome) => sum + outcome.failures, 0);
  return {
    comparisons: Object.entries({ warm: 1.5, cold: 3 }).map(([name, atMost]) =>
      compare(`The last of ${COPIES} at once, ${name}`, lastOf(name), 'bare `node -v`', lastOf('bare'), { atMost }),
    ),
    amounts: [amount('Failures in the bursts', failures, { atMost: 0 })],
    tables: [
      {
        title: `Each of ${COPIES} at once, in ms`,
        head: ['Burst', ...SPREAD_HEAD],
        rows: Object.keys(bursts).flatMap((name) => [
          [`${name}, trimmed`, ...spreadOf(name, TRIMMED_SHARE)],
          [`${name}, untrimmed`, ...spreadOf(name, 0)],
        ]),
      },
    ],
  };
}
