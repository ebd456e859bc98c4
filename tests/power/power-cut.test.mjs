// qemu is killed while a write, a stop, a snapshot and a restore are under way.
// SANDBOXD_POWER_CUTS says how often.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import test from 'node:test';
import { seqOutput } from '../lib/commands.mjs';
import { Child, build, repository, sleep } from '../lib/index.mjs';

const CUTS = Number(process.env.SANDBOXD_POWER_CUTS || 1);
const KINDS = ['write', 'stop', 'snapshot', 'restore'];
const PATIENCE = { timeoutMs: 500_000 };

const lines = seqOutput(30000).toString().split(/(?<=\n)/);
const sumOf = (n) => createHash('md5').update(lines.slice(n - 1).join('')).digest('hex');
const numbers = (text, word, kind) => [...text.matchAll(new RegExp(`^${word} ${kind} (\\d+)\n`, 'gm'))].map(([, n]) => n);

test('what was acknowledged before a power cut is whole after it', async (t) => {
  const dir = fs.mkdtempSync(`${build}/power-cut-`);
  t.after(() => fs.rmSync(dir, { recursive: true }));
  const inherited = Object.entries(process.env).filter(([name]) => name.startsWith('SANDBOXD_'));
  // The guest's own limit comes first, since it then shows its console.
  const env = { SANDBOXD_TEST_GUEST_SECONDS: '450', ...Object.fromEntries(inherited), SANDBOXD_TEST_GUEST_DISK: `${dir}/disk` };

  let [earlier, last] = ['', ''];
  for (let cuts = 0; cuts <= CUTS; cuts++) {
    const guest = new Child(`${repository}/tests/vm/run`, ['--command', 'tests/power/in-guest'], { env });
    t.after(() => guest.stop());
    const [, disks] = await guest.output(/^stored (\d+) disks/m, PATIENCE);
    const assertHas = (where, n) => assert(guest.stdout.includes(`has ${where} ${sumOf(n)}  ./${n}\n`), `${where} lacks ${n}:\n${guest.stdout}`);
    for (const kind of ['write', 'stop', 'restore']) for (const n of numbers(earlier, 'saved', kind)) assertHas(kind, n);
    for (const n of numbers(earlier, 'saved', 'stop')) assertHas('volume', n);
    // A restore that was cut short has happened or has not.
    for (const [, sum, n] of guest.stdout.matchAll(/^has restore (\w+) {2}\.\/(\d+)\.replaced$/gm)) {
      assert.equal(sum, sumOf(n));
      assert(!guest.stdout.includes(`has restore ${sum}  ./${n}\n`));
    }
    // One that was not acknowledged is whole too, if it is there.
    const listed = [...guest.stdout.matchAll(/^has s(\d+) /gm)].map(([, n]) => n);
    for (const n of new Set([...numbers(last, 'saved', 'snapshot'), ...listed])) assertHas(`s${n}`, n);
    assert.equal(Number(disks), KINDS.length + 1);

    const count = (word, kind) => numbers(guest.stdout, word, kind).length;
    const isBusy = (kind) => count('saved', kind) >= (kind === 'restore' ? 1 : 2) && (kind === 'write' || count('begun', kind) > count('saved', kind));
    if (cuts < CUTS) await guest.until(() => KINDS.every(isBusy), { what: 'a stop and a snapshot', ...PATIENCE });
    await sleep((70 * cuts) % 500);
    process.kill(Number(fs.readFileSync(`${dir}/disk.pid`)), 'SIGKILL');
    last = (await guest.wait()).stdout;
    earlier += last;
  }
  t.diagnostic(KINDS.map((kind) => `${kind}: ${numbers(earlier, 'saved', kind).length} saved`).join(', '));
});
