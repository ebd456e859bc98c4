// What a request must bring before it is served: headers, and a credential with the right scope.
import { check } from './wire.mjs';

const VERSIONS = ['2026-10-21', '2023-06-01'];
const BETA = 'managed-agents-2026-04-01';
const MEMORY_BETA = 'agent-memory-2026-07-22';

/** Gives {type: "key", environment}, {type: "token", environment, item}, or undefined. */
export function identify(api, headers) {
  const bearer = /^Bearer (\S+)$/.exec(headers.authorization ?? '')?.[1];
  for (const environment of api.environments) {
    if (environment.key === bearer) return { type: 'key', environment };
    const item = environment.items.find(({ tokens }) => tokens.includes(bearer));
    if (item) return { type: 'token', environment, item };
  }
  return undefined;
}

function checkHeaders({ method, headers, bytes }, route) {
  check(!headers['x-api-key'], 'x-api-key must not be sent with a bearer credential', 401);
  check(VERSIONS.includes(headers['anthropic-version']), 'anthropic-version: missing or unknown');
  const betas = (headers['anthropic-beta'] ?? '').split(/\s*,\s*/);
  const beta = route?.isForMemory ? MEMORY_BETA : BETA;
  check(route?.isForSkills || betas.includes(beta), `anthropic-beta: must include ${beta}`);
  const hasLength = 'content-length' in headers || 'transfer-encoding' in headers;
  check(method !== 'POST' || hasLength, 'content-length: required', 411);
  const isJson = /^application\/json(;|$)/.test(headers['content-type'] ?? '');
  check(bytes === 0 || isJson, 'content-type: must be application/json');
}

function checkScope(credential, { route, environment, item, session }) {
  if (route.isForMemory || route.isForSkills) return;
  check(credential.environment === environment, 'the credential is for another environment', 403);
  if (credential.type === 'key') return;
  check(!route.keyOnly, 'this endpoint needs the environment key', 403);
  const isOwn = item ? credential.item === item : credential.item.session === session;
  check(isOwn, 'the sessions token is for another work item', 403);
}

export function admit(request, credential, target) {
  check(credential, 'invalid bearer token', 401);
  checkHeaders(request, target.route);
  check(target.found, `not found: ${request.method} ${request.path}`, 404);
  checkScope(credential, target);
  for (const name of request.query.keys())
    check(name === 'beta' || target.route.parameters.includes(name), `${name}: unknown parameter`);
}
