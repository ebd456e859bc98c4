// Creating a sandbox and running a command among many live sandboxes, beside the same among few.
import { compare } from '../lib/figures.mjs';
import { COLD, Subject, flushDisks } from '../lib/subject.mjs';

const [FEW, MANY] = [10, 1000];
const ROUNDS = 30;

export default async function measure(scope) {
  const subject = await new Subject(scope).serve();
  const [sandbox] = await subject.populate(FEW);
  const contenders = {
    'A cold create': () => subject.timeCreate(COLD),
    'A warm create': () => subject.timeCreate({}),
    'A command': () => subject.timeExec(sandbox),
  };
  const sample = async (rounds) => {
    flushDisks();
    return scope.interleave(contenders, { rounds, warmUps: 2, settle: subject.settle });
  };

  // A crowd cannot come and go between samples, so the few are measured before it and after it.
  const before = await sample(ROUNDS / 2);
  const many = scope.sized(MANY);
  const crowd = await subject.populate(many - FEW);
  const among = await sample(ROUNDS);
  await subject.dismiss(crowd);
  const after = await sample(ROUNDS / 2);
  return {
    comparisons: Object.keys(contenders).map((name) =>
      compare(`${name} among ${many}`, among[name], `among ${FEW}`, [...before[name], ...after[name]], { atMost: 1.25 }),
    ),
  };
}
