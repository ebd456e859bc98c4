// Commands through the API. `sandbox` is what api.create() gives.
import assert from 'node:assert/strict';

/** Runs shell text, or a list of words, and gives the result. `options` join the request. */
export function sh(api, sandbox, script, options = {}) {
  return api.call('POST', `/v1/sandboxes/${sandbox.id}/commands`, { command: script, ...options });
}

/** The standard output of a command that must succeed. */
export async function shOk(api, sandbox, script, options) {
  const result = await sh(api, sandbox, script, options);
  assert.equal(result.exit_code, 0, `${script} gave ${JSON.stringify(result).slice(0, 4000)}`);
  return result.stdout;
}
