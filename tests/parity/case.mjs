// A case is one tool call. It says whether the official worker fails it, so that a broken fixture
// cannot pass as agreement. `input` may be a function of the same worker's previous text.
//
// Options: `anyOrder`, for lines whose order no worker promises; `varies`, a pattern for text that
// is random, or depends on the release of bash or ripgrep; `afterMs`, a pause before the call.
export function casesOf(tool) {
  const make =
    (isError) =>
    (name, input, options = {}) => ({ name: `${tool}: ${name}`, tool, input, isError, ...options });
  return { works: make(false), fails: make(true) };
}

/** Makes files for the cases that follow, or looks at what they left. */
export const shell = (name, script) =>
  casesOf('bash').works(name, { command: `(set -e\n${script}\n)` });
