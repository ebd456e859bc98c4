// Runs the cases in two workers and holds one's results against the other's.
import assert from 'node:assert/strict';
import { sleep } from '../lib/index.mjs';
import { cases } from './cases.mjs';
import { differences } from './differences.mjs';

const WORKSPACE = '/workspace';

const expectations = differences.flatMap((difference) => Object.entries(difference.cases));

/** Makes a worker whose work directory is elsewhere look as if it were at /workspace. */
function caller({ session, workdir = WORKSPACE }) {
  let previous;
  return async ({ tool, input }) => {
    const given = JSON.stringify(typeof input === 'function' ? input(previous) : input);
    const result = await session.call(tool, JSON.parse(given.replaceAll(WORKSPACE, workdir)));
    const [block, ...others] = result.content;
    assert.deepEqual(others, []);
    previous = result.text;
    if (block.type !== 'text') return { isError: result.isError, block };
    return { isError: result.isError, text: result.text.replaceAll(workdir, WORKSPACE) };
  };
}

function comparable(result, { varies, anyOrder }) {
  if (result.block) return result;
  const text = varies ? result.text.replace(varies, '') : result.text;
  return { ...result, text: anyOrder ? text.split('\n').sort().join('\n') : text };
}

function check(testCase, official, ours) {
  assert.equal(official.isError, testCase.isError, `the official worker said: ${official.text}`);
  let expected = official;
  const [, listed] = expectations.find(([name]) => name === testCase.name) ?? [];
  if (listed) {
    expected = typeof listed === 'function' ? listed(official.text) : listed;
    assert.notDeepEqual(expected, official, 'this is listed as a difference, but is none');
  }
  assert.deepEqual(comparable(ours, testCase), comparable(expected, testCase));
}

/** Each worker is {session, workdir}. Adds a subtest to `t` for each case. */
export async function compare(t, official, sandboxd) {
  await t.test('each difference is shown by cases of its own', () => {
    const names = cases.map(({ name }) => name);
    const listed = expectations.map(([name]) => name);
    for (const list of [names, listed]) assert.deepEqual(list, [...new Set(list)]);
    for (const name of listed) assert(names.includes(name), `no case is named "${name}"`);
    for (const { reason, cases: shown } of differences) assert.notDeepEqual(shown, {}, reason);
  });
  const callers = [official, sandboxd].map(caller);
  for (const testCase of cases) {
    await t.test(testCase.name, async () => {
      if (testCase.afterMs) await sleep(testCase.afterMs);
      check(testCase, ...(await Promise.all(callers.map((call) => call(testCase)))));
    });
  }
}
