// One HTTP exchange: read the request, log it, apply a fault or serve it, and reply.
import { buffer } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { admit, identify } from './admission.mjs';
import { EventLog } from './event-log.mjs';
import { resolve } from './routes.mjs';
import { ApiError, check, newId } from './wire.mjs';

/** Gives undefined unless the bytes are JSON in valid UTF-8. */
function parseJson(bytes) {
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch {
    return undefined;
  }
}

function errorReply(request, error) {
  request.error = error.message;
  return { status: error.status, json: error.body(request.id) };
}

function faultReply(request, { status, message = 'injected fault', details, body }) {
  if (body !== undefined) return { status: status ?? 200, text: body };
  return status && errorReply(request, new ApiError(status, message, details));
}

async function serve(api, request, response, credential, target) {
  try {
    admit(request, credential, target);
    check(request.bytes <= api.maxBodyBytes, 'the request is too large', 413);
    check(request.bytes === 0 || request.body !== undefined, 'the body is not valid JSON');
    return { status: 200, json: await target.route.handle({ api, request, response, ...target }) };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return errorReply(request, error);
  }
}

function send(request, response, { status, json, text }, headers) {
  response.setHeader('request-id', request.id);
  if (json instanceof EventLog) {
    json.subscribe(response);
    return;
  }
  if (Buffer.isBuffer(json)) {
    response.writeHead(status, { 'content-type': 'application/zip', ...headers }).end(json);
    return;
  }
  const type = text === undefined ? 'application/json' : 'text/html';
  response.writeHead(status, { 'content-type': type, ...headers });
  response.end(text ?? JSON.stringify(json));
}

export async function exchange(api, incoming, response) {
  const bytes = await buffer(incoming).catch(() => null);
  if (bytes === null) return;
  const { method, headers } = incoming;
  const { pathname: path, searchParams: query } = new URL(incoming.url, api.url);
  const credential = identify(api, headers);
  const target = resolve(api, method, path);
  const request = {
    id: newId('req'),
    at: performance.now(),
    kind: target.route?.kind,
    method,
    path,
    query,
    headers,
    bytes: bytes.length,
    body: parseJson(bytes),
    credential: credential?.type,
    session: target.session?.id,
    work: target.item?.id,
  };
  api.requests.push(request);

  const fault = api.faults.find((candidate) => candidate.strikes(request));
  const effect = fault?.effect ?? {};
  request.faulted = fault !== undefined;
  if (effect.delayMs) await delay(effect.delayMs, undefined, { ref: false });
  await effect.hold;
  if (effect.drop === 'request') {
    response.destroy();
    return;
  }
  if (effect.applied) await serve(api, request, response, credential, target);
  const reply =
    faultReply(request, effect) ?? (await serve(api, request, response, credential, target));
  request.status = reply.status;
  if (effect.drop === 'reply') response.destroy();
  if (!response.destroyed) send(request, response, reply, effect.headers);
}
