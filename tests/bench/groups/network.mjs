// Downloads from nginx through the gateway, beside the host's curl on a direct connection.
import { CA, CA_FILE, gatewaySettings, serveNginx } from '../../lib/network.mjs';
import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import { processStatus } from '../../lib/host.mjs';
import { Child, shOk } from '../../lib/index.mjs';
import { programOf } from '../../lib/scenario.mjs';
import { MiB } from '../lib/changes.mjs';
import { compare, format } from '../lib/figures.mjs';
import { COLD, Subject } from '../lib/subject.mjs';

const ROUNDS = 9;
const [TIMED_MEBIBYTES, WATCHED_MEBIBYTES] = [256, 5120];
const TRUSTING_THE_SERVER = ['--cacert', 'ca.pem'];
const CASES = [
  { label: 'HTTP', url: 'http://passed.test', flags: [], speedAtLeast: 0.6 },
  { label: 'HTTPS', url: 'https://passed.test', flags: TRUSTING_THE_SERVER, speedAtLeast: 0.6 },
  { label: 'HTTPS with a credential added', url: 'https://opened.test', flags: [], speedAtLeast: 0.25 },
];
const NETWORK = {
  mode: 'allow-list',
  allow: ['passed.test', 'opened.test'],
  inject: [{ host: 'opened.test', headers: { Authorization: 'Bearer ${secret:token}' } }],
};

/** In ms by curl's own clock. `curl` takes its words. A file's name is its size in MiB. */
async function timeDownload(curl, { url, flags }, mebibytes) {
  const words = ['-fsS', '--http1.1', '-o', '/dev/null', '-w', '%{size_download} %{time_total}'];
  const [size, seconds] = (await curl([...words, ...flags, `${url}/${mebibytes}`])).split(' ').map(Number);
  assert.equal(size, mebibytes * MiB);
  return seconds * 1000;
}

/** Before, at its peak, and after. */
async function watchMemory(pid, act) {
  const read = (key) => format(parseInt(processStatus(pid)[key], 10) / 1024);
  fs.writeFileSync(`/proc/${pid}/clear_refs`, '5'); // resets the peak
  const before = read('VmRSS');
  await act();
  return [before, read('VmHWM'), read('VmRSS')];
}

export default async function measure(scope) {
  const nginx = await serveNginx(scope, NETWORK.allow);
  const watched = scope.sized(WATCHED_MEBIBYTES);
  for (const mebibytes of [TIMED_MEBIBYTES, watched]) {
    fs.writeFileSync(`${nginx.root}/${mebibytes}`, '');
    fs.truncateSync(`${nginx.root}/${mebibytes}`, mebibytes * MiB);
  }
  const { api, installation, daemon } = await new Subject(scope).serve({ settings: gatewaySettings() });
  await installation.succeed(['secret', 'set', 'token'], { input: 'a-token-to-look-for' });
  const sandbox = await api.create({ ...COLD, network: NETWORK, resources: { cpu: os.availableParallelism() } });
  await shOk(api, sandbox, 'echo "$CA" > ca.pem', { env: { CA } });
  const onHost = async (words) => (await new Child('curl', ['--cacert', CA_FILE, ...words]).wait()).stdout;
  const inSandbox = (words) => shOk(api, sandbox, ['curl', ...words], { timeout: '5m' });

  const [comparisons, rows] = [[], []];
  for (const { label, speedAtLeast, ...source } of CASES) {
    const { ours, theirs } = await scope.interleave(
      {
        ours: () => timeDownload(inSandbox, source, TIMED_MEBIBYTES),
        theirs: () => timeDownload(onHost, { ...source, flags: [] }, TIMED_MEBIBYTES),
      },
      { rounds: ROUNDS },
    );
    comparisons.push(compare(`Gateway, ${TIMED_MEBIBYTES} MiB of ${label}`, ours, 'direct', theirs, { speedAtLeast }));
  }
  for (const source of [CASES[0], CASES[2]]) {
    const download = () => timeDownload(inSandbox, source, watched);
    rows.push([source.label, ...(await watchMemory(programOf(daemon, 'gateway'), download))]);
  }
  const title = `The gateway's memory over a download of ${format(watched)} MiB, in MiB`;
  return { comparisons, tables: [{ title, head: ['Connection', 'Before', 'Peak', 'After'], rows }] };
}
