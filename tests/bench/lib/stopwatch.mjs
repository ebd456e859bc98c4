// Calls stopwatch.c. The calls block, so that this process takes no CPU time from a sample.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { STOPWATCH } from './inputs.mjs';

/** Long enough for the kernel to finish with the last contender's namespaces. */
const PAUSE_MS = 40;

/** Gives each copy's {began, ended, ms, succeeded, id, text}. `through` is not timed. */
function takeLaps(job, { copies = 1, pauseMs = PAUSE_MS, through = [], env }) {
  const [program, ...args] = [...through, STOPWATCH, String(pauseMs), String(copies), ...job];
  const options = { encoding: 'utf8', env: { PATH: process.env.PATH, ...env } };
  const lines = execFileSync(program, args, options).split('\n').slice(0, -1);
  return lines.map((line) => {
    const [began, ended, succeeded, id, text] = line.split('\t');
    return { began: +began, ended: +ended, ms: ended - began, succeeded: succeeded === '1', id, text };
  });
}

/** The first word is a whole path, so that no search for it is timed. */
export const commandLaps = (words, { root = '/', ...options } = {}) =>
  takeLaps(['command', root, ...words], options);

/** A request is [method, path, JSON body]. */
export function requestLaps(socket, requests, options = {}) {
  const words = requests.flatMap(([method, route, body]) => [method, route, JSON.stringify(body)]);
  return takeLaps(['api', socket, ...words], options);
}

/** The milliseconds of a command that must succeed. */
export function timeCommand(words, options) {
  const [{ ms, succeeded, text }] = commandLaps(words, options);
  assert(succeeded, `${words.join(' ')}: ${text}`);
  return ms;
}

export const timeScript = (script, args, options) =>
  timeCommand(['/bin/sh', '-ec', script, 'sh', ...args], options);

export const pathOf = (program) =>
  execFileSync('sh', ['-c', 'command -v "$0"', program], { encoding: 'utf8' }).trim();
