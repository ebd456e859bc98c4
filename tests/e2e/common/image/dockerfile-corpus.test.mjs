// Dockerfiles give the same files, owners, modes and configuration as under Buildah.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import test from 'node:test';
import { CORPUS } from '../../../fixtures/dockerfiles.mjs';
import { Buildah, makeBases, makeContext } from '../../../lib/dockerfiles.mjs';
import { Installation } from '../../../lib/index.mjs';
import { inImage } from '../../../lib/oci.mjs';

// Buildah leaves the files behind that it mounts over.
const listing = (root) => `cd ${root}; (busybox find . -mindepth 1 -exec busybox stat -c '%N %F %a %u:%g' {} +; busybox find . -type f -exec busybox md5sum {} +) |
  busybox grep -Ev '/(etc/(hosts|hostname|resolv.conf)|run/.containerenv)' | busybox sort`;

const sorted = (list) => [...(list ?? [])].sort();
const environment = (list) => sorted(list).filter((item) => !item.startsWith('PATH=/usr/local/sbin'));

function inOurTerms({ Docker: { config } }) {
  const { Test, Interval = 0, Timeout = 0, StartPeriod = 0, Retries = 0 } = config.Healthcheck ?? {};
  return {
    env: environment(config.Env),
    directory: config.WorkingDir.replace(/\/$/, '') || null,
    user: config.User || 'root',
    entrypoint: config.Entrypoint ?? [],
    command: config.Cmd ?? [],
    stop_signal: config.StopSignal || null,
    labels: config.Labels ?? {},
    ports: sorted(Object.keys(config.ExposedPorts ?? {})),
    volumes: sorted(Object.keys(config.Volumes ?? {})),
    shell: config.Shell ?? [],
    on_build: config.OnBuild ?? [],
    healthcheck: Test ? { test: Test, interval_ms: Interval / 1e6, timeout_ms: Timeout / 1e6, start_period_ms: StartPeriod / 1e6, start_interval_ms: 0, retries: Retries } : null,
  };
}

test('the corpus', { concurrency: 2 }, async (t) => {
  const box = Installation.for(t, { image: false });
  const layout = makeBases(`${box.dir}/layout`);
  const buildah = new Buildah(box.dir);
  for (const tag of ['base', 'tools']) {
    await box.succeed(['image', 'import', tag, layout.dir, '--tag', tag]);
    await buildah.add(layout, tag);
  }

  const compare = async ({ text, like, setUp, likeSetUp = setUp, flags = [], prints }, name) => {
    const context = makeContext(box.dir, text, setUp);
    await box.succeed(['image', 'build', name, '.', ...flags], { cwd: context });
    await buildah.run(...(like ? Buildah.building(name, makeContext(box.dir, like, likeSetUp)) : Buildah.building(name, context, ...flags)));

    // A copy has none of what makes an image fit to run.
    await box.succeed(['image', 'build', `${name}-copy`, makeContext(box.dir, `FROM base\nCOPY --from=${name} / /tree/`)]);
    const root = await buildah.run('mount', await buildah.run('from', '--pull=never', name));
    const theirs = execFileSync('busybox', ['sh', '-c', listing(root)], { encoding: 'utf8', env: { PATH: process.env.PATH } }).split('\n');
    const files = (await inImage(box, `${name}-copy`, listing('/tree'))).split('\n');
    assert(theirs.length > 3);
    assert.deepEqual(files.filter((line) => !theirs.includes(line)), theirs.filter((line) => !files.includes(line)));

    const expected = inOurTerms(JSON.parse(await buildah.run('inspect', '--type=image', name)));
    const ours = JSON.parse(await box.succeed(['image', 'inspect', name]));
    Object.assign(ours, { env: environment(ours.env), ports: sorted(ours.ports), volumes: sorted(ours.volumes) });
    assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, ours[key]])), expected);
    if (prints) assert.equal(await box.succeed(['run', '--image', name]), prints);
  };
  await Promise.all(Object.entries(CORPUS).map(([title, sample], index) => t.test(title, () => compare(sample, `case${index}`))));
});
