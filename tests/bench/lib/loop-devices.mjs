// The kernel keeps every loop device that it has made, and with it the device's memory.
import { execFileSync } from 'node:child_process';
import { entries } from '../../lib/host.mjs';

/** Node has no ioctl. Each removal waits for the kernel, which refuses a device that is in use. */
const REMOVE = `
import concurrent.futures, contextlib, fcntl, os, sys
LOOP_CTL_REMOVE = 0x4C81
control = os.open('/dev/loop-control', os.O_RDWR)
def remove(number):
    with contextlib.suppress(OSError):
        fcntl.ioctl(control, LOOP_CTL_REMOVE, int(number))
list(concurrent.futures.ThreadPoolExecutor(32).map(remove, sys.argv[1:]))
`;

export const loopNumbers = () => entries('/sys/block').flatMap((name) => /^loop(\d+)$/.exec(name)?.[1] ?? []);

/** Gives a function that removes the free devices made since now. */
export function watchLoopDevices() {
  const earlier = new Set(loopNumbers());
  return () => execFileSync('python3', ['-c', REMOVE, ...loopNumbers().filter((number) => !earlier.has(number))]);
}
