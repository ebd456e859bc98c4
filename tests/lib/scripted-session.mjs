// A session in which the agent does real work. The tests and the demo both play it.
import assert from 'node:assert/strict';

const LEAP_C = `#include "leap.h"

int is_leap(int year)
{
    return year % 4 == 0;
}
`;

const TEST_C = `#include <stdio.h>
#include "leap.h"

int main(void)
{
    static const int cases[][2] = {{2023, 0}, {2024, 1}, {1900, 0}, {2000, 1}};
    int failed = 0;

    for (int i = 0; i < 4; i++) {
        if (is_leap(cases[i][0]) != cases[i][1]) {
            printf("wrong about %d\\n", cases[i][0]);
            failed++;
        }
    }
    printf("%d of 4 years right\\n", 4 - failed);
    return failed != 0;
}
`;

const MAKEFILE = `check: leap_test
\t./leap_test

leap_test: leap.c leap_test.c leap.h
\t$(CC) -Wall -Werror -o $@ leap.c leap_test.c
`;

const bash = (command, expect, more) => ({ tool: 'bash', input: { command }, expect, ...more });

const write = (name, content, more) => ({
  tool: 'write',
  input: { file_path: `leap/${name}`, content },
  expect: new RegExp(`^wrote ${content.length} bytes to leap/${name}$`),
  ...more,
});

/** Writes, builds, mends and commits a small C project. */
const firstTurn = (author) => [
  write('leap.h', 'int is_leap(int year);\n', { say: 'I will write the library and its test.' }),
  write('leap.c', LEAP_C),
  write('leap_test.c', TEST_C),
  write('Makefile', MAKEFILE),
  bash('cd leap && make check', /wrong about 1900/, { say: 'Does it work?', fails: true }),
  {
    say: 'Not for 1900. Where is the rule?',
    tool: 'grep',
    input: { pattern: 'year % 4', path: 'leap' },
    expect: /leap\.c:5: {4}return year % 4 == 0;/,
  },
  {
    say: 'It leaves out the centuries.',
    tool: 'edit',
    input: {
      file_path: 'leap/leap.c',
      old_string: 'year % 4 == 0',
      new_string: 'year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)',
    },
    expect: /^edited leap\/leap\.c/,
  },
  bash('make -B check', /4 of 4 years right/),
  bash(
    `git init -q -b main && git add Makefile *.[ch] &&
git -c user.name=${author} -c user.email=agent@example.com commit -m 'Add is_leap'`,
    /4 files changed/,
    { say: 'That is right now, so I will commit it.' },
  ),
];

/** Finds the project again. */
const secondTurn = (author) => [
  {
    say: 'Is my work still here?',
    tool: 'glob',
    input: { pattern: '**/leap.c' },
    expect: /^\S+\/leap\/leap\.c$/,
  },
  {
    tool: 'read',
    input: { file_path: 'leap/leap.c', view_range: [3, 6] },
    expect: /year % 400 == 0/,
  },
  bash(
    'cd leap && git log --format="%an: %s" && make -s check',
    new RegExp(`^${author}: Add is_leap\n4 of 4 years right$`),
  ),
];

/** `onCall(step)` and `onResult(result)` let a caller watch. */
async function play(session, steps, { onCall, onResult }) {
  for (const step of steps) {
    onCall?.(step);
    const result = await session.call(step.tool, step.input);
    onResult?.(result);
    assert.match(result.text, step.expect);
    assert.equal(result.isError, step.fails ?? false, result.text);
  }
  session.endTurn();
}

export const playFirstTurn = (session, { author = 'Agent', ...watchers } = {}) =>
  play(session, firstTurn(author), watchers);

/** Expects a new shell, as there is once the session's sandbox has stopped. */
export const playSecondTurn = (session, { author = 'Agent', ...watchers } = {}) =>
  play(session, secondTurn(author), watchers);
