// Runs one group for main.mjs, and sends it the findings.
//
// A group's default export takes a Scope and gives its findings: `comparisons` and `amounts` (see
// lib/figures.mjs), and any further `tables`, each a {title, head, rows}.
import { Scope } from './lib/scope.mjs';

const [name, quick] = process.argv.slice(2);
const { default: measure } = await import(`./groups/${name}.mjs`);
const scope = new Scope({ quick: quick === 'true' });

// In place of the installations' own handlers, which know nothing of the peers.
for (const event of ['SIGINT', 'SIGTERM', 'disconnect'])
  process.removeAllListeners(event).on(event, () => scope.interrupt());

try {
  const findings = await measure(scope);
  await new Promise((resolve) => process.send(findings, resolve));
} catch (error) {
  console.error(scope.interrupted ? 'interrupted; clearing up' : error);
  process.exitCode = 1;
}
await scope.close();
process.exit();
