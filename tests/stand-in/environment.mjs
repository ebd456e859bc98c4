// An environment: a key and a work queue.
import { setTimeout as delay } from 'node:timers/promises';
import { newId, newSecret } from './wire.mjs';
import { WorkItem } from './work-item.mjs';

const POLL_STEP_MS = 5;
const RECENT_POLL_MS = 30_000;

export class Environment {
  id = newId('env');
  /** Assign another value to revoke it. */
  key = newSecret('sk-ant-oat01');
  /** Every item there has been, oldest first. */
  items = [];
  /** If set, the id of the one worker that is given items. */
  onlyWorker;
  #lastPolls = new Map();

  constructor({ ttlSeconds }) {
    this.ttlSeconds = ttlSeconds;
  }

  /** Takes the options of WorkItem. */
  enqueue(options) {
    const item = new WorkItem(this, options);
    this.items.push(item);
    return item;
  }

  #queued() {
    return this.items.filter((item) => item.state === 'queued');
  }

  /** Claims an item, or gives null after `blockMs` or once the poller is `gone()`. */
  async poll({ blockMs = 0, reclaimMs = 5000, workerId, gone }) {
    const start = performance.now();
    const isFree = ({ polledAt }) => polledAt === null || performance.now() - polledAt >= reclaimMs;
    if (workerId) this.#lastPolls.set(workerId, start);
    while (!gone()) {
      const item = (this.onlyWorker ?? workerId) === workerId && this.#queued().find(isFree);
      if (item) return item.claim();
      if (performance.now() - start >= blockMs) break;
      await delay(POLL_STEP_MS);
    }
    return null;
  }

  stats() {
    const queued = this.#queued();
    const pending = queued.filter((item) => item.polledAt !== null).length;
    const isRecent = (time) => performance.now() - time < RECENT_POLL_MS;
    return {
      type: 'work_queue_stats',
      depth: queued.length - pending,
      pending,
      oldest_queued_at: queued[0]?.toJSON().created_at ?? null,
      workers_polling: [...this.#lastPolls.values()].filter(isRecent).length,
    };
  }
}
