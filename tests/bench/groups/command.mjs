// A command in a live sandbox, beside a bare fork, exec and wait of the same file.
import { compare } from '../lib/figures.mjs';
import { DEFAULT_ROOT } from '../lib/inputs.mjs';
import { timeCommand } from '../lib/stopwatch.mjs';
import { Subject } from '../lib/subject.mjs';

const ROUNDS = 400;
const pauseMs = 5;

export default async function measure(scope) {
  const subject = await new Subject(scope).serve();
  const [sandbox] = await subject.populate(1);
  const { inside, bare } = await scope.interleave(
    {
      inside: () => subject.timeExec(sandbox, ['true'], { pauseMs }),
      bare: () => timeCommand(['/usr/bin/true'], { root: DEFAULT_ROOT, pauseMs }),
    },
    { rounds: ROUNDS, warmUps: 20 },
  );
  return { comparisons: [compare('A command in a live sandbox', inside, 'fork, exec, wait', bare, { atMost: 2 })] };
}
