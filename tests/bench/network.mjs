// Downloads from nginx through the gateway, beside the host's curl on a direct connection.
// Usage: node tests/bench/network.mjs [ROUNDS]
import { CA, CA_FILE, gatewaySettings, serveNginx } from '../lib/network.mjs';
import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import { processStatus } from '../lib/host.mjs';
import { Child, shOk, startApi } from '../lib/index.mjs';
import { programOf } from '../lib/scenario.mjs';

const MiB = 2 ** 20;
const SIZES = { small: 256 * MiB, huge: 5120 * MiB };
const CASES = [
  { label: 'passed through, HTTP', url: 'http://passed.test', target: 0.6 },
  { label: 'passed through, HTTPS', url: 'https://passed.test', target: 0.6 },
  { label: 'intercepted, HTTPS', url: 'https://opened.test', target: 0.25 },
];
const NETWORK = {
  mode: 'allow-list',
  allow: ['passed.test', 'opened.test'],
  inject: [{ host: 'opened.test', headers: { Authorization: 'Bearer ${secret:token}' } }],
};

/** In MiB/s by curl's own clock. `run` takes curl's words. */
async function download(run, url, file, flags = []) {
  const format = '%{size_download} %{time_total}';
  const words = ['-fsS', '--http1.1', '-o', '/dev/null', '-w', format, ...flags, `${url}/${file}`];
  const [size, seconds] = (await run(words)).split(' ').map(Number);
  assert.equal(size, SIZES[file]);
  return size / MiB / seconds;
}

const median = (values) => [...values].sort((a, b) => a - b)[Math.floor(values.length / 2)];
const row = (label, cells) => console.log(label.padEnd(28) + cells.map((cell) => cell.padStart(10)).join(''));

async function compareSpeeds({ direct, inside }, rounds) {
  row(`MiB/s, median of ${rounds}`, ['direct', 'sandbox', 'ratio', 'target']);
  for (const { label, url, target } of CASES) {
    const sides = [direct, inside].map((get) => ({ get, speeds: [] }));
    for (let round = -1; round < rounds; round++) {
      for (const { get, speeds } of round % 2 ? sides : [...sides].reverse()) {
        const speed = await get(url, 'small');
        if (round >= 0) speeds.push(speed);
      }
    }
    const [theirs, ours] = sides.map(({ speeds }) => median(speeds));
    row(label, [theirs.toFixed(0), ours.toFixed(0), (ours / theirs).toFixed(2), String(target)]);
  }
}

async function watchMemory({ inside }, gateway) {
  const read = (key) => (parseInt(processStatus(gateway)[key]) / 1024).toFixed(1);
  row("the gateway's MiB, over 5 GiB", ['before', 'peak', 'after']);
  for (const { label, url } of [CASES[0], CASES[2]]) {
    fs.writeFileSync(`/proc/${gateway}/clear_refs`, '5'); // resets the peak
    const before = read('VmRSS');
    await inside(url, 'huge');
    row(label, [before, read('VmHWM'), read('VmRSS')]);
  }
}

const [roundsText = '11'] = process.argv.slice(2);
assert(/^[1-9]\d*$/.test(roundsText), 'usage: network.mjs [ROUNDS]');

const endings = [];
const scope = { after: (end) => endings.push(end) };
try {
  const nginx = await serveNginx(scope, NETWORK.allow);
  for (const [name, size] of Object.entries(SIZES)) {
    fs.writeFileSync(`${nginx.root}/${name}`, '');
    fs.truncateSync(`${nginx.root}/${name}`, size);
  }
  const { api, installation, daemon } = await startApi(scope, { settings: gatewaySettings() });
  await installation.succeed(['secret', 'set', 'token'], { input: 'a-token-to-look-for' });
  const sandbox = await api.create({ network: NETWORK, resources: { cpu: os.availableParallelism() } });
  await shOk(api, sandbox, 'echo "$CA" > ca.pem', { env: { CA } });

  const onHost = async (words) => (await new Child('curl', words).wait()).stdout;
  const inSandbox = (words) => shOk(api, sandbox, ['curl', ...words], { timeout: '5m' });
  const sides = {
    direct: (url, file) => download(onHost, url, file, ['--cacert', CA_FILE]),
    inside: (url, file) => download(inSandbox, url, file, url.includes('passed') ? ['--cacert', 'ca.pem'] : []),
  };
  console.log(`Linux ${os.release()}, ${os.cpus().length} x ${os.cpus()[0].model}\n`);
  await compareSpeeds(sides, Number(roundsText));
  console.log();
  await watchMemory(sides, programOf(daemon, 'gateway'));
} finally {
  for (const end of endings.reverse()) await end();
}
