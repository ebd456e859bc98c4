// Imported first, this starts a test file again in a network namespace that has only loopback,
// and with mounts of its own.
import { spawnSync } from 'node:child_process';

/** An address of that namespace's own which is not a loopback one. */
export const OTHER_ADDRESS = '192.0.2.1';

if (!process.env.SANDBOXD_TEST_OWN_NETWORK) {
  const setUp = `busybox ip link set lo up && busybox ip addr add ${OTHER_ADDRESS}/32 dev lo && exec "$@"`;
  const again = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const { status } = spawnSync('unshare', ['--net', '--mount', 'sh', '-c', setUp, 'sh', ...again], {
    stdio: 'inherit',
    env: { ...process.env, SANDBOXD_TEST_OWN_NETWORK: '1' },
  });
  process.exit(status ?? 1);
}
