// Building a Dockerfile beside Buildah, importing many layers, and starting from many steps.
import fs from 'node:fs';
import { Buildah, makeBases, makeContext } from '../../lib/dockerfiles.mjs';
import { tarOf } from '../../lib/oci.mjs';
import { compare } from '../lib/figures.mjs';
import { COLD, Subject } from '../lib/subject.mjs';

const ROUNDS = 3;

const stepsOn = (base, count) =>
  [`FROM ${base}`, ...Array.from({ length: count - 1 }, (_, n) => (n % 2 ? `RUN seq ${n}000 >/made${n}` : `COPY src /app${n}/`)), 'COPY last /'].join('\n');

async function timed(act) {
  const began = performance.now();
  await act();
  return performance.now() - began;
}

export default async function measure(scope) {
  const subject = await new Subject(scope).serve();
  const { installation } = subject;
  const dir = scope.makeDirectory();
  const layout = makeBases(`${dir}/layout`);
  const buildah = new Buildah(dir, 'overlay');
  await buildah.add(layout, 'base');
  await installation.succeed(['image', 'import', 'base', layout.dir, '--tag', 'base']);

  const setUp = 'mkdir src; for n in $(seq 20); do head -c 10000 /dev/urandom >src/$n; done; touch last';
  const context = makeContext(dir, stepsOn('base', 20), setUp);
  const build = (...flags) => ({
    ours: () => timed(() => (fs.appendFileSync(`${context}/last`, 'x'), installation.succeed(['image', 'build', 'app', context, ...flags]))),
    theirs: () => timed(() => (fs.appendFileSync(`${context}/last`, 'x'), buildah.run(...Buildah.building('app', context, '--layers', ...flags)))),
  });
  const whole = await scope.interleave(build('--no-cache'), { rounds: ROUNDS });
  const again = await scope.interleave(build(), { rounds: ROUNDS, warmUps: 1 });

  const importing = (count) => {
    layout.craft(`layers${count}`, 'base', Array.from({ length: count - 1 }, (_, n) => tarOf({ name: `${count}-${n}`, text: 'x'.repeat(10_000) })));
    return async () => {
      const ms = await timed(() => installation.succeed(['image', 'import', 'layered', layout.dir, '--tag', `layers${count}`]));
      await installation.succeed(['image', 'rm', 'layered']);
      return ms;
    };
  };
  const imports = await scope.interleave({ few: importing(10), many: importing(100) }, { rounds: ROUNDS });

  await installation.succeed(['image', 'build', 'deep', makeContext(dir, stepsOn('debian', 40), setUp)]);
  const starts = await scope.interleave(
    { deep: () => subject.timeCreate({ ...COLD, image: 'deep' }), plain: () => subject.timeCreate(COLD) },
    { rounds: 20, warmUps: 2 },
  );
  return {
    comparisons: [
      compare('A build of 20 steps', whole.ours, 'Buildah', whole.theirs, { atMost: 0.5 }),
      compare('The same, after a change in the last `COPY`', again.ours, 'Buildah', again.theirs, { atMost: 0.2 }),
      compare('Import 100 layers', imports.many, '10 layers', imports.few, { atMost: 12 }),
      compare('A cold create on an image of 40 steps', starts.deep, 'on the default image', starts.plain, { atMost: 1.25 }),
    ],
  };
}
