// The process that official-worker.mjs starts, and the only importer of the SDK.
import assert from 'node:assert/strict';
import Anthropic from '@anthropic-ai/sdk';

const {
  ANTHROPIC_BASE_URL: baseURL,
  ANTHROPIC_ENVIRONMENT_ID: environmentId,
  ANTHROPIC_ENVIRONMENT_KEY: environmentKey,
} = process.env;

// Left to itself, the SDK calls the live service.
assert.match(baseURL, /^http:\/\/127\.0\.0\.1:\d+$/);

const shutdown = new AbortController();
process.on('SIGTERM', () => shutdown.abort());

const client = new Anthropic({ baseURL, apiKey: null, authToken: environmentKey });
const worker = client.beta.environments.work.worker({
  environmentId,
  environmentKey,
  workdir: process.cwd(),
  maxIdleMs: Number(process.argv[2]),
  signal: shutdown.signal,
});
await worker.run();
