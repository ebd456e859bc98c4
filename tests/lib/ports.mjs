// Servers inside a sandbox, and daemons to reach them through.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import path from 'node:path';
import { Api } from './api.mjs';
import { makeCertificate } from './certificate.mjs';
import { shOk } from './commands.mjs';
import { Installation, repository } from './installation.mjs';
import { until } from './wait.mjs';

export const sha256 = (data) => createHash('sha256').update(data).digest('hex');

/** As startApi(), listening on loopback. With `tls`, `ca` is the file of its certificate. */
export async function startListening(t, { tls, settings, policies = {} } = {}) {
  const installation = Installation.for(t);
  const files = tls && makeCertificate(path.join(installation.dir, 'tls'), 'IP:127.0.0.1');
  const identity = files && { cert_file: files.cert, key_file: files.key };
  installation.writeSettings({ listen: '127.0.0.1:0', tls: identity, ...settings });
  for (const [name, policy] of Object.entries(policies)) installation.writePolicy(name, policy);
  const daemon = await installation.serve();
  return { installation, daemon, api: Api.local(installation), port: portOf(daemon), ca: files?.cert };
}

export const portOf = (daemon) =>
  +daemon.logs.find((line) => line.msg === 'listening').address.split(':').pop();

export const TCP_SERVER = 'python3 /workspace/tcp-server.py';
export const WEB_SERVER = 'node /workspace/web-server.mjs';

export async function installServers(api, sandbox) {
  const tests = path.join(repository, 'tests');
  const words = ['-cz', '-C', tests, 'node_modules/ws', '-C', 'fixtures', 'tcp-server.py', 'web-server.mjs'];
  await shOk(api, sandbox, 'base64 -d | tar -xz', { input: execFileSync('tar', words).toString('base64') });
}

/** Starts `command PORT`, and waits until it listens. */
export async function startServer(api, sandbox, command, port) {
  const wait = `until [ -e /tmp/listening-${port} ]; do sleep 0.02; done`;
  await shOk(api, sandbox, `${command} ${port} >/tmp/log-${port} 2>&1 & ${wait}`, { timeout: 120 });
}

export async function sandboxWith(api, command, port, request) {
  const sandbox = await api.create(request);
  await installServers(api, sandbox);
  await startServer(api, sandbox, command, port);
  return sandbox;
}

export const isIdle = async (api, sandbox) => (await api.call('GET', sandbox.route)).idle_since !== null;
export const untilIdle = (api, sandbox) => until(() => isIdle(api, sandbox), { what: 'an idle sandbox' });
