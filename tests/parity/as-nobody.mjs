// Loaded into the official worker, so that file permissions bind it as they bind a sandbox's user.
// The checkout may be closed to that user, so root is given up only once all code is loaded: the
// tools, which the SDK would load late, here, and the rest by the time of the first request.
import fs from 'node:fs';
import '@anthropic-ai/sdk/tools/agent-toolset/node';

const NOBODY = 65534;
const { fetch } = globalThis;

globalThis.fetch = (...request) => {
  if (process.getuid() !== NOBODY) {
    for (const dir of [process.env.HOME, process.cwd()]) fs.chownSync(dir, NOBODY, NOBODY);
    process.setgroups([]);
    process.setgid(NOBODY);
    process.setuid(NOBODY);
  }
  return fetch(...request);
};
