// A command's latency beside a sandbox that spins, forks and floods its output, and beside a quiet one.
import assert from 'node:assert/strict';
import { sleep, until } from '../../lib/index.mjs';
import { compare } from '../lib/figures.mjs';
import { Subject } from '../lib/subject.mjs';

const ROUNDS = 10;
const SAMPLES_IN_A_ROUND = 30;
const NOISE = 'while :; do :; done & while :; do /bin/true; done & yes';

/** Gives what `act` gives. The flood's reader is `sandboxd exec`, which writes to /dev/null. */
async function amidNoise({ api, installation }, neighbour, act) {
  const route = `${neighbour.route}/commands/noise`;
  const flooded = async () => (await api.ask('GET', route)).json.stdout_bytes ?? 0;
  const args = ['exec', neighbour.id, '--id', 'noise', '--timeout', '1m', '--', 'bash', '-c', NOISE];
  const reader = installation.spawn(args, { stdio: ['ignore', 'ignore', 'pipe'] });
  const before = await until(flooded, { what: 'the flood' });
  const result = act();
  assert(reader.running && (await flooded()) > before, `the flood stopped: ${reader.describe()}`);
  await api.call('DELETE', route);
  await reader.wait();
  return result;
}

export default async function measure(scope) {
  const subject = await new Subject(scope).serve();
  const [sandbox] = await subject.populate(1);
  const [neighbour] = await subject.populate(1);
  const sample = () =>
    Array.from({ length: SAMPLES_IN_A_ROUND }, () => subject.timeExec(sandbox, ['true'], { pauseMs: 5 }));
  const { noisy, quiet } = await scope.interleave(
    { noisy: () => amidNoise(subject, neighbour, sample), quiet: sample },
    { rounds: ROUNDS, settle: () => sleep(100) },
  );
  return {
    comparisons: [compare('A command beside a noisy neighbour', noisy, 'beside a quiet one', quiet, { atMost: 3, by: 'p95' })],
  };
}
