// A strict stand-in for the parts of the Managed Agents API that a self-hosted worker uses.
import { once } from 'node:events';
import http from 'node:http';
import { until } from '../lib/wait.mjs';
import { Environment } from './environment.mjs';
import { exchange } from './exchange.mjs';
import { Fault } from './fault.mjs';
import { Session } from './session.mjs';

export class StandIn {
  environments = [];
  sessions = [];
  skills = [];
  faults = [];
  /**
   * Every request in order of arrival: {id, at, kind, method, path, query, headers, bytes, body,
   * credential ("key" or "token"), session, work, faulted}, and once answered {status, error}.
   */
  requests = [];
  #server = http.createServer((request, response) => exchange(this, request, response));

  /** It needs no closing: it serves until the process ends, and does not hold that off. */
  static async start({ host = '127.0.0.1', ...options } = {}) {
    const api = new StandIn(options);
    // Closing an idle connection races with its reuse, which would be a fault nobody asked for.
    api.#server.keepAliveTimeout = 0;
    api.#server.on('connection', (socket) => socket.unref());
    await once(api.#server.listen(0, host).unref(), 'listening');
    api.url = `http://${host}:${api.#server.address().port}`;
    return api;
  }

  constructor({ ttlSeconds = 300, maxPageSize = 1000, maxBodyBytes = 32 * 2 ** 20 } = {}) {
    this.ttlSeconds = ttlSeconds;
    this.maxPageSize = maxPageSize;
    this.maxBodyBytes = maxBodyBytes;
    /** The one that is meant where none is named. */
    this.environment = this.createEnvironment();
  }

  createEnvironment({ ttlSeconds = this.ttlSeconds } = {}) {
    this.environments.push(new Environment({ ttlSeconds }));
    return this.environments.at(-1);
  }

  /** Makes a session and queues its first work item. Takes the options of Session too. */
  createSession({ environment = this.environment, ...options } = {}) {
    this.sessions.push(new Session(environment, options));
    return this.sessions.at(-1);
  }

  /** The variables that point a worker here. */
  workerEnv(environment = this.environment) {
    return {
      ANTHROPIC_BASE_URL: this.url,
      ANTHROPIC_ENVIRONMENT_ID: environment.id,
      ANTHROPIC_ENVIRONMENT_KEY: environment.key,
    };
  }

  /** Takes the options of Fault. Of several that match a request, the oldest strikes. */
  fault(options) {
    this.faults.push(new Fault(options));
    return this.faults.at(-1);
  }

  /** The requests whose fields have the given values. `session` is a Session. */
  find({ session, ...fields } = {}) {
    const wanted = Object.entries(session ? { ...fields, session: session.id } : fields);
    return this.requests.filter((entry) => wanted.every(([name, value]) => entry[name] === value));
  }

  /** Waits until `find` gives `count` requests, and gives the last of those. */
  requested(fields, { count = 1, timeoutMs } = {}) {
    const pattern = JSON.stringify({ ...fields, session: fields.session?.id });
    const what = `request ${count} like ${pattern}`;
    return until(() => this.find(fields)[count - 1], { what, timeoutMs });
  }

  /** The requests that were refused on their own merits, one line each. */
  get refusals() {
    return this.requests
      .filter((request) => request.status >= 400 && !request.faulted)
      .map(({ method, path, status, error }) => `${method} ${path}: ${status} ${error}`);
  }
}
