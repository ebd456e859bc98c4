#!/usr/bin/env node
// Runs test suites and adds up their results.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { parseArgs } from 'node:util';
import { parseTap } from './lib/tap.mjs';
import { scaled } from './lib/wait.mjs';

const USAGE = `Usage: node tests/run.mjs [--jobs N] [OPTION | SUITE]...

Suites:
  FILE.test.mjs      a node:test file
  PROGRAM            a cmocka program
  --tap COMMAND      a shell command that prints TAP

Options, each of which holds for the suites after it:
  --build DIR        the value of SANDBOXD_BUILD
  --node PROGRAM     the Node that runs the test files (default: this one)
  --timeout SECONDS  the limit for each suite (default 600)
  --alone            run with no other suite beside it, after the others

  --jobs N           how many suites run at a time (default 1)

A crash, a time-out, a skipped test and a suite with no tests count as failures.`;

const OPTIONS = {
  alone: { type: 'boolean' },
  build: { type: 'string' },
  help: { type: 'boolean', short: 'h' },
  jobs: { type: 'string' },
  node: { type: 'string' },
  tap: { type: 'string' },
  timeout: { type: 'string' },
};
const CLEAN_UP_MS = 30_000;
const SHOWN_LINES = 60;

function positiveInteger(name, text) {
  if (!/^[1-9]\d{0,4}$/.test(text)) throw new Error(`--${name} needs a number from 1 to 99999`);
  return Number(text);
}

function suiteOfFile(file, { build, node }) {
  if (!file.endsWith('.test.mjs')) return { name: file, command: [file] };
  const name = build ? `${file} (${build})` : file;
  return { name, command: [node, '--test-reporter=tap', file] };
}

function parseCommandLine() {
  const { values, tokens } = parseArgs({ options: OPTIONS, allowPositionals: true, tokens: true });
  const current = { timeout: 600, alone: false, build: process.env.SANDBOXD_BUILD, node: process.execPath };
  const suites = [];
  for (const { kind, name, value } of tokens) {
    if (kind === 'positional') suites.push({ ...current, ...suiteOfFile(value, current) });
    if (name === 'tap') suites.push({ ...current, name: value, command: ['sh', '-c', value] });
    if (name === 'build' || name === 'node') current[name] = value;
    if (name === 'timeout') current.timeout = positiveInteger(name, value);
    if (name === 'alone') current.alone = true;
  }
  if (suites.length === 0 && !values.help) throw new Error('no suites were named');
  return { suites, jobs: positiveInteger('jobs', values.jobs ?? '1'), help: values.help };
}

function signalGroup(child, signal) {
  try {
    process.kill(-child.pid, signal);
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}

/** Gives the suite time to clean up, then kills its process group. */
function terminate(child) {
  signalGroup(child, 'SIGTERM');
  const timer = setTimeout(() => {
    signalGroup(child, 'SIGKILL');
    child.stdout.destroy();
    child.stderr.destroy();
  }, scaled(CLEAN_UP_MS));
  child.on('close', () => clearTimeout(timer));
}

/** Gives {stdout, stderr, status, problem}, where a problem is any end other than an exit. */
async function execute({ command: [program, ...args], build, timeout }, interruption) {
  const env = { ...process.env, CMOCKA_MESSAGE_OUTPUT: 'TAP', SANDBOXD_BUILD: build };
  const child = spawn(program, args, { env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
  const outcome = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'])
    child[stream].setEncoding('utf8').on('data', (text) => (outcome[stream] += text));

  const stop = (problem) => {
    outcome.problem ??= problem;
    terminate(child);
  };
  const interrupt = () => stop('interrupted');
  const timer = setTimeout(() => stop('timed out'), scaled(timeout * 1000));
  interruption.addEventListener('abort', interrupt);
  try {
    const [status, signal] = await once(child, 'close');
    outcome.status = status;
    if (signal) outcome.problem ??= `killed by ${signal}`;
  } catch (error) {
    outcome.problem = `could not start: ${error.message}`;
  }
  clearTimeout(timer);
  interruption.removeEventListener('abort', interrupt);
  return outcome;
}

const lastLines = (text) => text.split('\n').filter(Boolean).slice(-SHOWN_LINES);

/** A suite that went wrong as a whole gets one more result, which says how. */
function resultsOf({ stdout, status, problem: ending }) {
  const { results, problem: tapProblem } = parseTap(stdout);
  const unexplained = status !== 0 && results.every(({ passed }) => passed);
  const problem = ending ?? (unexplained ? `exited with status ${status}` : tapProblem);
  if (!problem) return results;
  return [...results, { name: problem, passed: false, details: lastLines(stdout) }];
}

async function runSuite(suite, interruption) {
  const start = performance.now();
  const outcome = await execute(suite, interruption);
  const results = resultsOf(outcome);
  const failures = results.filter(({ passed }) => !passed);
  const seconds = ((performance.now() - start) / 1000).toFixed(1);
  const score = `${results.length - failures.length}/${results.length}`;
  const verdict = failures.length > 0 ? 'FAIL' : 'ok  ';
  console.log(`${verdict} ${score.padStart(7)} ${seconds.padStart(6)}s  ${suite.name}`);

  const show = (title, lines) => console.log([`  ${title}`, ...lines].join('\n      '));
  for (const { name, details } of failures) show(`not ok: ${name}`, details);
  if (failures.length > 0 && outcome.stderr) show('standard error:', lastLines(outcome.stderr));
  return results.map((result) => ({ ...result, suite: suite.name }));
}

async function runAll(suites, jobs, interruption) {
  const waiting = [...suites];
  const work = async () => {
    const results = [];
    while (waiting.length > 0 && !interruption.aborted)
      results.push(...(await runSuite(waiting.shift(), interruption)));
    return results;
  };
  return (await Promise.all(Array.from({ length: jobs }, work))).flat();
}

async function main({ suites, jobs }) {
  const interruption = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => interruption.abort());

  const together = suites.filter(({ alone }) => !alone);
  const apart = suites.filter(({ alone }) => alone);
  const results = [
    ...(await runAll(together, jobs, interruption.signal)),
    ...(await runAll(apart, 1, interruption.signal)),
  ];
  const failures = results.filter(({ passed }) => !passed);
  console.log();
  for (const { suite, name } of failures) console.log(`failed: ${suite}: ${name}`);
  console.log(`${results.length - failures.length} passed, ${failures.length} failed`);
  process.exitCode = failures.length > 0 || interruption.signal.aborted ? 1 : 0;
}

let commandLine;
try {
  commandLine = parseCommandLine();
} catch (error) {
  console.error(`run.mjs: ${error.message}; see --help`);
  process.exit(2);
}
if (commandLine.help) console.log(USAGE);
else await main(commandLine);
