// Real work in a sandbox, beside a plain chroot with the same files, user and number of CPUs.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { repository } from '../../lib/index.mjs';
import { compare } from '../lib/figures.mjs';
import { COMPILER_ROOT, DEFAULT_ROOT } from '../lib/inputs.mjs';
import { pathOf, timeCommand } from '../lib/stopwatch.mjs';
import { COLD, Subject } from '../lib/subject.mjs';

/** The sandbox gets all that the chroot has. */
const CPUS = os.availableParallelism();
const USER_ID = 1000;
const ENVIRONMENT = ['PATH=/usr/bin:/bin', 'HOME=/nonexistent', 'LANG=C.UTF-8'];

/** Only `timed` is timed. `before` and `check` run around each sample, and `prepare` once. */
const JOBS = [
  {
    name: 'Compiling sandboxd',
    // A part of the build serves as its warm-up.
    prepare: `mkdir source && tar -xf source.tar -C source && make -s -j${CPUS} -C source build/obj/common.a`,
    before: 'rm -rf source/build',
    timed: `make -s -j${CPUS} -C source`,
    check: 'source/build/bin/sandboxd --version',
    rounds: 3,
    warmUps: 0,
    atMost: 1.05,
  },
  {
    name: 'Unpacking a large tar',
    prepare: 'tar -tf tree.tar | wc -l > members',
    before: 'rm -rf tree && mkdir tree',
    timed: 'tar -xf tree.tar -C tree',
    check: 'test "$(find tree -mindepth 1 | wc -l)" = "$(cat members)"',
    rounds: 5,
    atMost: 1.3,
  },
  {
    name: '`git status` in a large tree',
    prepare: `cd tree && git init -q && git -c core.compression=0 add -Af &&
      git -c user.name=bench -c user.email=bench@sandbox.invalid -c gc.auto=0 commit -qm tree && touch new`,
    before: 'rm -f status',
    timed: 'git -C tree status --porcelain > status',
    check: 'test "$(cat status)" = "?? new"',
    rounds: 20,
    atMost: 1.3,
  },
];

const wordsFor = (script) => ['env', '-i', ...ENVIRONMENT, 'sh', '-ec', script];

/** Gives a function that times a script in a chroot, and the directory that it works in. */
function prepareChroot(scope) {
  const dir = scope.makeDirectory(path.join(COMPILER_ROOT, 'srv'));
  fs.chownSync(dir, USER_ID, USER_ID);
  const inside = `/${path.relative(COMPILER_ROOT, dir)}`;
  const enter = [pathOf('chroot'), `--userspec=${USER_ID}:${USER_ID}`, COMPILER_ROOT];
  return { dir, time: (script) => timeCommand([...enter, ...wordsFor(`cd ${inside}; ${script}`)]) };
}

function packInputs(dir) {
  const sources = ['Makefile', 'common', 'include', 'policy', 'runner', 'sandboxd'];
  execFileSync('tar', ['-cf', `${dir}/source.tar`, '-C', repository, ...sources]);
  execFileSync('tar', ['-cf', `${dir}/tree.tar`, '-C', `${DEFAULT_ROOT}/usr`, 'share', 'include']);
  return ['source.tar', 'tree.tar'];
}

export default async function measure(scope) {
  const subject = await new Subject(scope).serve();
  await subject.installation.succeed(['image', 'import', 'compiler', COMPILER_ROOT], { timeoutMs: 300_000 });
  const [sandbox] = await subject.populate(1, { ...COLD, image: 'compiler', resources: { cpu: CPUS } });
  const chroot = prepareChroot(scope);
  for (const name of packInputs(chroot.dir))
    await subject.installation.succeed(['cp', `${chroot.dir}/${name}`, `${sandbox.id}:`]);
  const timeInSandbox = (script) => subject.timeExec(sandbox, wordsFor(script));

  const comparisons = [];
  for (const { name, prepare, before, timed, check, atMost, ...sizes } of JOBS) {
    const contender = (time) => {
      time(prepare);
      return async () => {
        time(before);
        await subject.settleDisks();
        const ms = time(timed);
        time(check);
        return ms;
      };
    };
    const contenders = { ours: contender(timeInSandbox), theirs: contender(chroot.time) };
    const { ours, theirs } = await scope.interleave(contenders, sizes);
    comparisons.push(compare(name, ours, 'chroot', theirs, { atMost }));
  }
  return { comparisons };
}
