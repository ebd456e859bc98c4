// What `make bench` prepares.
import path from 'node:path';
import { build } from '../../lib/index.mjs';

export const STOPWATCH = path.join(build, 'bench/stopwatch');
/** The default image's files, unpacked. */
export const DEFAULT_ROOT = path.join(build, 'bench/default-root');
/** A root with git and all that it takes to compile sandboxd. */
export const COMPILER_ROOT = path.join(build, 'bench/compiler-root');
