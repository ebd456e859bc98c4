// The endpoints: what each one accepts, and what it does.
import { HISTORY_FILTERS } from './event-log.mjs';
import { MEMORY_ROUTES } from './memory.mjs';
import { SKILL_ROUTES } from './skills.mjs';
import { check, checkFields, integerParameter, page } from './wire.mjs';

const WORK = '/v1/environments/(?<environment>[^/]+)/work';
const ITEM = `${WORK}/(?<item>[^/]+)`;
const SESSION = '/v1/sessions/(?<session>[^/]+)';
const PAGING = ['limit', 'page'];

async function poll({ environment, request, response }) {
  const work = await environment.poll({
    blockMs: integerParameter(request.query, 'block_ms', 1, 999),
    reclaimMs: integerParameter(request.query, 'reclaim_older_than_ms', 1, Infinity),
    workerId: request.headers['anthropic-worker-id'],
    gone: () => response.destroyed,
  });
  request.work = work?.id;
  request.session = work?.data.type === 'session' ? work.data.id : undefined;
  return work;
}

function heartbeat({ item, request: { query } }) {
  const ttlSeconds = integerParameter(query, 'desired_ttl_seconds', 1, 3600);
  return item.heartbeat(query.get('expected_last_heartbeat'), ttlSeconds);
}

function stop({ item, request: { body = {} } }) {
  checkFields(body, ['force'], 'body');
  check(typeof (body.force ?? false) === 'boolean', 'force: must be a boolean');
  return item.stop(body);
}

/**
 * `kind` names the endpoint in the request log and in faults. `keyOnly` refuses a sessions token.
 * `handle` gives the JSON reply, an archive's bytes, or the events to stream.
 */
const ROUTES = [
  {
    kind: 'poll',
    line: `GET ${WORK}/poll`,
    keyOnly: true,
    parameters: ['block_ms', 'reclaim_older_than_ms'],
    handle: poll,
  },
  {
    kind: 'stats',
    line: `GET ${WORK}/stats`,
    keyOnly: true,
    handle: ({ environment }) => environment.stats(),
  },
  {
    kind: 'work',
    line: `GET ${WORK}`,
    keyOnly: true,
    parameters: PAGING,
    handle: ({ api, environment, request }) =>
      page(environment.items, request.query, api.maxPageSize),
  },
  { kind: 'ack', line: `POST ${ITEM}/ack`, handle: ({ item }) => item.ack() },
  {
    kind: 'heartbeat',
    line: `POST ${ITEM}/heartbeat`,
    parameters: ['expected_last_heartbeat', 'desired_ttl_seconds'],
    handle: heartbeat,
  },
  { kind: 'stop', line: `POST ${ITEM}/stop`, handle: stop },
  { kind: 'session', line: `GET ${SESSION}`, handle: ({ session }) => session },
  {
    kind: 'stream',
    line: `GET ${SESSION}/events/stream`,
    parameters: ['event_deltas[]'],
    handle: ({ session }) => session.events,
  },
  {
    kind: 'history',
    line: `GET ${SESSION}/events`,
    parameters: [...PAGING, ...HISTORY_FILTERS],
    handle: ({ api, session, request }) =>
      page(session.events.select(request.query), request.query, api.maxPageSize),
  },
  {
    kind: 'send',
    line: `POST ${SESSION}/events`,
    handle: ({ session, request }) => ({ data: session.receive(request.body) }),
  },
  ...MEMORY_ROUTES,
  ...SKILL_ROUTES,
].map((route) => ({ parameters: [], ...route, pattern: new RegExp(`^${route.line}$`) }));

export const KINDS = ROUTES.map((route) => route.kind);

/** Finds a request's route and the objects that its path names. `found` says that all exist. */
export function resolve(api, method, path) {
  const line = `${method} ${path}`;
  const route = ROUTES.find(({ pattern }) => pattern.test(line));
  if (!route) return { found: false };
  if (route.isForMemory || route.isForSkills) return { route, found: true };
  const ids = route.pattern.exec(line).groups;
  if (ids.session) {
    const session = api.sessions.find(({ id }) => encodeURIComponent(id) === ids.session);
    return { route, session, environment: session?.environment, found: session?.deleted === false };
  }
  const environment = api.environments.find(({ id }) => id === ids.environment);
  const item = environment?.items.findLast(({ id }) => encodeURIComponent(id) === ids.item);
  const found = Boolean(ids.item ? item : environment);
  return { route, environment, item, session: item?.session, found };
}
