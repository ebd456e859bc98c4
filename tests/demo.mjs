#!/usr/bin/env node
// Shows one session, call by call: a real daemon and sandbox, with a stand-in for the API.
import { Installation, StandIn } from './lib/index.mjs';
import { playFirstTurn, playSecondTurn } from './lib/scripted-session.mjs';
import { RELEASE_SOON, seconds, untilSandbox } from './lib/serving.mjs';

const useColour = process.stdout.isTTY && !process.env.NO_COLOR;
const style = (code) => (text) => (useColour ? `\x1b[${code}m${text}\x1b[0m` : text);
const [bold, dim, red, green, cyan] = [1, 2, 31, 32, 36].map(style);

const SUMMARIES = {
  bash: (input) => input.command.replaceAll('\n', '\n        '),
  edit: (input) => `${input.file_path}\n  - ${input.old_string}\n  + ${input.new_string}`,
  glob: (input) => input.pattern,
  grep: (input) => `"${input.pattern}" in ${input.path}`,
  read: (input) => `${input.file_path}, lines ${input.view_range.join(' to ')}`,
  write: (input) => input.file_path,
};

const heading = (text) => console.log(`\n${bold(text)}`);

function indented(prefix, text) {
  for (const line of text.trimEnd().split('\n')) console.log(`  ${prefix}${line}`.trimEnd());
}

function narrator() {
  let start;
  return {
    onCall({ say, tool, input }) {
      if (say) console.log(`\n  Agent: ${say}`);
      console.log(`  ${cyan(tool.padEnd(5))} ${SUMMARIES[tool](input)}`);
      start = performance.now();
    },
    onResult({ text, isError }) {
      const elapsed = dim(`${Math.round(performance.now() - start)} ms`);
      indented(dim('  │ '), text);
      indented(dim('  └ '), `${isError ? red('error') : green('ok')} ${elapsed}`);
    },
  };
}

async function show(installation, ...args) {
  console.log(`\n  $ sandboxd ${args.join(' ')}`);
  indented('', await installation.succeed(args));
}

async function demonstrate(installation) {
  const api = await StandIn.start();
  const policy = { idle: { stop_after: seconds(2) } };
  await installation.serve({ api, policy, args: RELEASE_SOON });
  console.log(`sandboxd is serving a stand-in for the Managed Agents API at ${api.url}.`);
  console.log('The agent follows a script. The sandbox and the results are real.');

  const session = api.createSession();
  heading('User: Write a C function that tells leap years, test it and commit it.');
  await playFirstTurn(session, narrator());
  await show(installation, 'ls');

  heading('The session is idle. Its sandbox stops, which frees its memory and keeps its files.');
  await session.released();
  await untilSandbox(installation, session, 'stopped');
  await show(installation, 'ls');

  heading('User, later: Where were we?');
  await playSecondTurn(session, narrator());
  await session.released();
}

try {
  const installation = new Installation();
  await demonstrate(installation).finally(() => installation.close());
  heading('Done. The sandbox and its files are removed.');
} catch (error) {
  console.error(`demo: ${error.message}`);
  process.exitCode = 1;
}
