// Sending webhooks as the API does, to a daemon's TCP listeners.
import { createHmac, randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { within } from './wait.mjs';

const PREFIX = 'whsec_';

export const newWebhookSecret = (encoding = 'base64') =>
  PREFIX + randomBytes(32).toString(encoding);

/** The URL of the listener that the settings' `key` asked for. */
export async function listenerUrl(daemon, key = 'listen', scheme = 'http') {
  const line = await daemon.logged(({ msg, reason }) => msg === 'listening' && reason === key);
  return `${scheme}://${line.address}`;
}

/** Gives {status, body}. Other options are those of `https.request`. */
export async function request(url, { body, ...options } = {}) {
  const client = url.startsWith('https:') ? https : http;
  const sent = client.request(url, { agent: false, ...options }).end(body);
  const [response] = await within(once(sent, 'response'), { what: `a reply from ${url}` });
  return { status: response.statusCode, body: await text(response) };
}

export const eventBody = (type) =>
  JSON.stringify({ type: 'event', id: randomUUID(), data: { type, session_id: 'sesn_1' } });

/** Posts a signed event and gives the status. A header that is null in `headers` is left out. */
export async function sendWebhook(url, secret, options = {}) {
  const { body = eventBody('session.status_run_started'), ageSeconds = 0, ...rest } = options;
  const id = randomUUID();
  const timestamp = Math.floor(Date.now() / 1000) - ageSeconds;
  const signature = createHmac('sha256', Buffer.from(secret.slice(PREFIX.length), 'base64'))
    .update(`${id}.${timestamp}.`)
    .update(body)
    .digest('base64');
  const wanted = Object.entries({
    'webhook-id': id,
    'webhook-timestamp': timestamp,
    'webhook-signature': `v1,${signature}`,
    ...rest.headers,
  });
  const headers = Object.fromEntries(wanted.filter(([, value]) => value !== null));
  return (await request(`${url}/webhook`, { ...rest, method: 'POST', headers, body })).status;
}
