// A session's events: the stored history and the live streams.
import { check, newId, now } from './wire.mjs';

const PING_MS = 10_000;

const TIME_FILTERS = {
  'created_at[gt]': (time, bound) => time > bound,
  'created_at[gte]': (time, bound) => time >= bound,
  'created_at[lt]': (time, bound) => time < bound,
  'created_at[lte]': (time, bound) => time <= bound,
};
export const HISTORY_FILTERS = ['order', 'types[]', ...Object.keys(TIME_FILTERS)];

const frame = (event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;

export class EventLog {
  history = [];
  #streams = new Set();

  get openStreams() {
    return this.#streams.size;
  }

  /** Adds `id` and `processed_at` unless the event has them. */
  append(fields, { store = true, stream = true } = {}) {
    const event = { id: newId('sevt'), processed_at: now(), ...fields };
    if (store) this.history.push(event);
    if (stream) this.write(frame(event));
    return event;
  }

  select(query) {
    const order = query.get('order') ?? 'asc';
    check(order === 'asc' || order === 'desc', 'order: must be asc or desc');
    const types = query.getAll('types[]');
    let events = this.history.filter((event) => types.length === 0 || types.includes(event.type));
    for (const [name, passes] of Object.entries(TIME_FILTERS)) {
      if (!query.has(name)) continue;
      const bound = Date.parse(query.get(name));
      check(!Number.isNaN(bound), `${name}: must be an RFC 3339 time`);
      events = events.filter((event) => passes(Date.parse(event.processed_at), bound));
    }
    return order === 'asc' ? events : events.reverse();
  }

  /** Streams what happens from now on. Nothing earlier is replayed. */
  subscribe(response) {
    response.writeHead(200, { 'content-type': 'text/event-stream', 'cache-control': 'no-cache' });
    response.flushHeaders();
    const pings = setInterval(() => response.write(frame({ type: 'ping' })), PING_MS).unref();
    this.#streams.add(response);
    response.on('close', () => {
      clearInterval(pings);
      this.#streams.delete(response);
    });
  }

  /** Sends any bytes down the open streams. */
  write(data) {
    for (const response of this.#streams) response.write(data);
  }

  /** Ends the open streams in good order. */
  endStreams() {
    for (const response of this.#streams) response.end();
    this.#streams.clear();
  }

  /** Breaks their connections. */
  cutStreams() {
    for (const response of this.#streams) response.destroy();
    this.#streams.clear();
  }
}
