// Measures sandboxd beside its peers. A whole run also writes its figures into docs/.
// Usage: node tests/bench/main.mjs [--quick] [GROUP...]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { watchLoopDevices } from './lib/loop-devices.mjs';
import { printFindings, publish } from './lib/report.mjs';

const GROUPS = [
  ...['start', 'burst', 'command', 'session', 'snapshot', 'checkpoint', 'fork', 'transfer', 'work', 'build'],
  ...['neighbour', 'network', 'history', 'fleet', 'idle', 'crowd'],
];
const RUN_GROUP = fileURLToPath(new URL('run-group.mjs', import.meta.url));

const words = process.argv.slice(2);
const quick = words.includes('--quick');
const named = words.filter((word) => word !== '--quick');
if (!named.every((name) => GROUPS.includes(name))) {
  console.error(`usage: main.mjs [--quick] [${GROUPS.join('|')}]...`);
  process.exit(2);
}

let running;
let interrupted = false;
// The tests' library would end this process before the group has cleared up.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
  process.removeAllListeners(signal).on(signal, () => {
    interrupted = true;
    running?.kill('SIGTERM');
  });
}

/** Gives the group's findings, or nothing if it failed. */
async function runGroup(name) {
  const inOwnNamespaces = ['--net', '--mount', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'];
  // Detached, so that Ctrl-C stops no peer halfway, where it would leave its cgroups.
  running = spawn('unshare', [...inOwnNamespaces, process.execPath, RUN_GROUP, name, String(quick)], {
    detached: true,
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    env: { ...process.env, SANDBOXD_TEST_OWN_NETWORK: '1' },
  });
  let findings;
  running.on('message', (message) => (findings = message));
  const [status] = await once(running, 'close');
  return status === 0 ? findings : undefined;
}

const all = [];
for (const name of named.length > 0 ? named : GROUPS) {
  const began = performance.now();
  const removeLoopDevices = watchLoopDevices();
  const findings = await runGroup(name);
  removeLoopDevices();
  console.log(`\n${name}: ${findings ? 'took' : 'FAILED after'} ${((performance.now() - began) / 1000).toFixed()} s`);
  if (findings) printFindings(findings);
  if (!findings || interrupted) process.exitCode = 1;
  if (interrupted) break;
  all.push(findings);
}
if (!quick && named.length === 0 && !process.exitCode) publish(all);
