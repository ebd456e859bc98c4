// A daemon on the network of network.mjs, and ways to use and to watch its gateway.
import { gatewaySettings } from './network.mjs';
import assert from 'node:assert/strict';
import crypto from 'node:crypto';
import fs from 'node:fs';
import test from 'node:test';
import { startApi } from './api.mjs';
import { sh, shOk } from './commands.mjs';
import { restartsOf } from './scenario.mjs';
import { until } from './wait.mjs';

const TALK = fs.readFileSync(new URL('../fixtures/talk.py', import.meta.url), 'utf8');

/** The value of the default tenant's secret "token". */
export const TOKEN = `token-${crypto.randomUUID()}`;
export const RESET = '[ConnectionResetError]';
/** A step for `talk`. */
export const TO_THE_END = { until: null };

export const allowing = (...allow) => ({ mode: 'allow-list', allow });
/** A network that allows one host, and gives it the secret. `more` joins the rule. */
export const injecting = (host, more) => ({
  ...allowing(host),
  inject: [{ host, headers: { Authorization: 'Bearer ${secret:token}' }, ...more }],
});
export const get = (host, path = '/') => `GET ${path} HTTP/1.1\r\nHost: ${host}\r\n\r\n`;

export function auditOf(installation) {
  const lines = fs.readFileSync(`${installation.state}/gateway/audit.log`, 'utf8').split('\n');
  return lines.slice(0, -1).map((line) => JSON.parse(line));
}

/** A sandbox with shorthands for what is done in it. */
export function equip({ api, installation }, sandbox) {
  const talkWords = (order) => ['python3', '-c', TALK, JSON.stringify(order)];
  const fits = (wanted) => (line) =>
    line.sandbox === sandbox.id &&
    Object.entries(wanted).every(([key, value]) => (value.test ? value.test(line[key]) : value === line[key]));
  return {
    ...sandbox,
    run: (script, options) => shOk(api, sandbox, script, options),
    attempt: (script, options) => sh(api, sandbox, script, options),
    /** The body of the reply, or curl's complaint. It trusts any certificate. */
    curl: async (words) => (await sh(api, sandbox, `curl -ksS ${words} 2>&1`)).stdout,
    /** See fixtures/talk.py. */
    talk: (order) => shOk(api, sandbox, talkWords(order)),
    /** The same, as a Child. */
    spawnTalk: (order) => installation.spawn(['exec', sandbox.id, '--', ...talkWords(order)]),
    change: (request) => api.call('PATCH', `/v1/sandboxes/${sandbox.id}/policy`, request),
    /** Waits for an audit line with these values, or with ones that match these patterns. */
    audited: (wanted) =>
      until(() => auditOf(installation).find(fits(wanted)), {
        what: () => `an audit line like ${Object.entries(wanted)} in ${JSON.stringify(auditOf(installation).filter(fits({})))}`,
      }),
    logged: (pattern) =>
      until(async () => pattern.test(await installation.succeed(['logs', sandbox.id])), { what: `${pattern} in the log` }),
  };
}

/** As startApi(), with a `create(network, more)` that gives an equipped sandbox. */
export async function startGateway(t, { gateway, settings, ...options } = {}) {
  const started = await startApi(t, { settings: { ...gatewaySettings(gateway), ...settings }, ...options });
  await started.installation.succeed(['secret', 'set', 'token'], { input: `${TOKEN}\n` });
  const create = async (network, more) => equip(started, await started.api.create({ network, ...more }));
  return { ...started, create };
}

/** Runs `cases`, functions of (t, what startGateway gives) by name, one after another. */
export function onOneGateway(name, options, cases) {
  test(name, async (t) => {
    const started = await startGateway(t, options);
    for (const [title, run] of Object.entries(cases)) await t.test(title, (own) => run(own, started));
    assert.deepEqual(restartsOf(started.daemon), []);
    assert(!(started.daemon.stderr + JSON.stringify(auditOf(started.installation))).includes(TOKEN));
  });
}
