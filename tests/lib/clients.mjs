// What the tests of other people's clients share. They run on Node 24, which tests/clients/prepare fetches.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { Child } from './child.mjs';
import { build, repository } from './installation.mjs';

export const inputs = path.resolve(process.env.SANDBOXD_TEST_CLIENTS || `${build}/test-clients`);
/** For an Installation: has the image "agent" too. */
export const WITH_AGENT_IMAGE = { images: path.join(inputs, 'images') };
export const LISTENING = { listen: '127.0.0.1:0' };

/** The fenced blocks of one language on a page of docs/. */
export function examplesOn(page, language) {
  const text = fs.readFileSync(path.join(repository, 'docs', page), 'utf8');
  return [...text.matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, 'gms'))].map(([, block]) => block);
}

/** Runs a module's text in a new Node, with the tests' packages, and gives its standard output. */
export async function runModule(text, env) {
  const cwd = path.join(repository, 'tests');
  const child = new Child(process.execPath, ['--input-type=module', '--eval', text], { cwd, env });
  child.endInput();
  const { status, stdout } = await child.wait({ timeoutMs: 240_000 }).finally(() => child.stop());
  assert.equal(status, 0, child.describe());
  return stdout;
}
