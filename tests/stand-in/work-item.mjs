// One item of an environment's queue: its states and its lease.
import { ApiError, check, newId, newSecret, now } from './wire.mjs';

export class WorkItem {
  state = 'queued';
  /** Every sessions token that was handed out for this item, one per claim. */
  tokens = [];
  /** When a poll last returned it, on the monotonic clock. */
  polledAt = null;
  expiries = 0;
  /** Without this, only `expire` ends its lease. */
  expiresByItself = true;
  #times = {
    created_at: now(),
    acknowledged_at: null,
    started_at: null,
    latest_heartbeat_at: null,
    stop_requested_at: null,
    stopped_at: null,
  };
  #beats = 0;
  #lastHeartbeat = null;
  #leaseTimer;

  /**
   * An item with no `session` is a health check, or of another `type`. A `secret`, be it null,
   * replaces the one that carries a sessions token.
   */
  constructor(environment, { session, id = newId('work'), type, secret } = {}) {
    this.environment = environment;
    this.session = session;
    this.id = id;
    this.secret = secret;
    this.data = { type: type ?? (session ? 'session' : 'healthcheck'), id: session?.id ?? id };
    this.ttlSeconds = environment.ttlSeconds;
  }

  toJSON() {
    const { id, state, data } = this;
    const fixed = { type: 'work', environment_id: this.environment.id, metadata: {}, secret: null };
    return { ...fixed, id, state, data, ...this.#times };
  }

  /** The item as a poll returns it. */
  claim() {
    this.polledAt = performance.now();
    if (this.secret !== undefined) return { ...this.toJSON(), secret: this.secret };
    this.tokens.push(newSecret('sk-ant-req'));
    const payload = JSON.stringify({ sessions_token: this.tokens.at(-1) });
    return { ...this.toJSON(), secret: Buffer.from(payload).toString('base64url') };
  }

  ack() {
    check(['queued', 'starting'].includes(this.state), `work item is ${this.state}`, 409);
    this.state = 'starting';
    this.#times.acknowledged_at ??= now();
    return this;
  }

  /** Acts as a worker that acknowledged it an hour ago, and died before its first heartbeat. */
  strand() {
    this.#times.acknowledged_at = new Date(Date.now() - 3_600_000).toISOString();
    this.ack();
  }

  /** `expected` is null for a heartbeat with no precondition. */
  heartbeat(expected, ttlSeconds = this.ttlSeconds) {
    if (this.state === 'stopping' || this.state === 'stopped') return this.#lease(false);
    const matches = expected === null || expected === (this.#lastHeartbeat ?? 'NO_HEARTBEAT');
    if (this.state === 'queued' || !matches) throw this.#preconditionFailed();

    this.state = 'active';
    this.ttlSeconds = ttlSeconds;
    this.#times.started_at ??= now();
    this.#times.latest_heartbeat_at = now();
    // Unique, and changed by parsing and reformatting: only a byte-for-byte echo matches.
    const digits = String(++this.#beats % 1000).padStart(3, '0');
    this.#lastHeartbeat = now().replace('Z', `${digits}+00:00`);
    clearTimeout(this.#leaseTimer);
    const runOut = () => this.expiresByItself && this.expire();
    this.#leaseTimer = setTimeout(runOut, ttlSeconds * 1000).unref();
    return this.#lease(true);
  }

  #lease(extended) {
    return {
      type: 'work_heartbeat',
      last_heartbeat: this.#lastHeartbeat ?? '',
      lease_extended: extended,
      state: this.state,
      ttl_seconds: this.ttlSeconds,
    };
  }

  #preconditionFailed() {
    return new ApiError(412, 'expected_last_heartbeat does not match', {
      error_code: 'heartbeat_precondition_failed',
      current_state: {
        last_heartbeat: this.#lastHeartbeat,
        lease_extended: false,
        state: this.state,
        ttl_seconds: this.ttlSeconds,
      },
    });
  }

  /** Ends the lease as its running out does: the item is queued again, unless it was stopping. */
  expire() {
    clearTimeout(this.#leaseTimer);
    if (this.state === 'stopping') this.stop({ force: true });
    if (this.state !== 'active') return;
    this.expiries++;
    this.state = 'queued';
    this.polledAt = this.#lastHeartbeat = null;
    Object.assign(this.#times, { acknowledged_at: null, latest_heartbeat_at: null });
  }

  /** Acts as another worker that takes the lease over. */
  steal() {
    this.heartbeat(null);
  }

  stop({ force = false } = {}) {
    check(this.state !== 'stopped', 'work item is already stopped', 409);
    this.#times.stop_requested_at ??= now();
    // A queued item has no worker that could confirm a graceful stop.
    this.state = force || this.state === 'queued' ? 'stopped' : 'stopping';
    if (this.state === 'stopped') this.#times.stopped_at = now();
    return this;
  }
}
