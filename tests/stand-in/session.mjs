// A session. A test plays the agent and the user through its methods.
import { until } from '../lib/wait.mjs';
import { Call, checkResult } from './call.mjs';
import { EventLog } from './event-log.mjs';
import { check, checkFields, newId, now } from './wire.mjs';

const STATUS_AFTER = {
  'session.status_idle': 'idle',
  'session.status_running': 'running',
  'session.status_rescheduled': 'rescheduling',
  'session.status_terminated': 'terminated',
};

const textBlocks = (text) => [{ type: 'text', text }];
const waitingFor = (calls) => ({ type: 'requires_action', event_ids: calls.map(({ id }) => id) });

export class Session {
  status = 'idle';
  archivedAt = null;
  deleted = false;
  events = new EventLog();
  /** Its work items, oldest first. */
  items = [];
  /** Its calls, by id. */
  calls = new Map();
  /** Results that came for a call that was already answered or closed. */
  duplicates = [];
  /** From a MemoryStore's `resource`. Set it before the test first waits. */
  resources = [];
  #work;

  /** `work` holds WorkItem options for each of its items; `agent`, `skills` and `multiagent`. */
  constructor(
    environment,
    { id = newId('sesn'), metadata = {}, asyncTools = false, agent, work } = {},
  ) {
    this.environment = environment;
    this.id = id;
    this.metadata = metadata;
    this.asyncTools = asyncTools;
    this.agent = { type: 'agent', id: 'agent_stand_in', multiagent: null, skills: [], ...agent };
    this.#work = work;
    this.enqueue();
  }

  toJSON() {
    return {
      type: 'session',
      id: this.id,
      environment_id: this.environment.id,
      status: this.status,
      archived_at: this.archivedAt,
      metadata: this.metadata,
      async_tools: { type: this.asyncTools ? 'enabled' : 'disabled' },
      agent: this.agent,
      resources: this.resources,
    };
  }

  /** The newest work item. */
  get item() {
    return this.items.at(-1);
  }

  get dormant() {
    return this.items.every((item) => item.state === 'stopped');
  }

  /** Queues a work item, even if the session has a live one. */
  enqueue(options) {
    this.items.push(this.environment.enqueue({ ...this.#work, ...options, session: this }));
    return this.item;
  }

  /** Adds any event. With `store: false` or `stream: false` it shows in one place only. */
  emit(fields, options) {
    this.status = STATUS_AFTER[fields.type] ?? this.status;
    const event = this.events.append(fields, options);
    if (event.type === 'agent.tool_use' || event.type === 'agent.custom_tool_use')
      this.calls.set(event.id, new Call(event));
    return event;
  }

  #wake() {
    if (this.dormant) this.enqueue();
  }

  #run() {
    if (this.status !== 'running') this.emit({ type: 'session.status_running' });
  }

  #idle(reason) {
    this.emit({ type: 'session.status_idle', stop_reason: reason, stop_details: null });
  }

  #threadStatus(thread, status, reason) {
    this.emit({
      type: `session.thread_status_${status}`,
      session_thread_id: thread,
      agent_name: 'sub-agent',
      ...(reason && { stop_reason: reason, stop_details: null }),
    });
  }

  #openCalls(thread) {
    const open = [...this.calls.values()].filter((call) => call.open);
    return thread ? open.filter((call) => call.thread === thread) : open;
  }

  /** Says what the thread and the session wait for now, or that they run on. */
  #announce(thread) {
    if (thread) {
      const own = this.#openCalls(thread);
      if (own.length > 0) this.#threadStatus(thread, 'idle', waitingFor(own));
      else this.#threadStatus(thread, 'running');
    }
    const open = this.#openCalls();
    if (open.length > 0 && !this.asyncTools) this.#idle(waitingFor(open));
    else this.#run();
  }

  #closeWithError(call, text) {
    call.open = false;
    const result = { tool_use_id: call.id, is_error: true, content: textBlocks(text) };
    this.emit({ type: 'agent.tool_result', ...result });
  }

  /**
   * The agent calls a tool; gives the Call. `permission` is "allow", "ask", "deny", or null for
   * none. `thread` is a sub-agent's thread id. A dormant session gets a new work item.
   */
  begin(name, input, { custom = false, permission = custom ? null : 'allow', thread } = {}) {
    this.#wake();
    this.#run();
    if (thread) this.#threadStatus(thread, 'running');
    const { id } = this.emit({
      type: custom ? 'agent.custom_tool_use' : 'agent.tool_use',
      name,
      input,
      evaluated_permission: permission ?? undefined,
      session_thread_id: thread,
    });
    const call = this.calls.get(id);
    if (permission === 'deny') this.#closeWithError(call, 'Permission denied');
    this.#announce(thread);
    return call;
  }

  /** As `begin`, and waits for the result: {text, isError, content}. */
  call(name, input, { timeoutMs, ...options } = {}) {
    return this.begin(name, input, options).result({ timeoutMs });
  }

  bash(command, options) {
    return this.call('bash', { command }, options);
  }

  /** The user answers a call whose permission is "ask". */
  confirm(call, result = 'allow') {
    this.#wake();
    call.confirmation = result;
    this.emit({ type: 'user.tool_confirmation', tool_use_id: call.id, result });
    if (result !== 'allow') this.#closeWithError(call, 'The user denied this call');
    this.#announce(call.thread);
  }

  /** The user interrupts the turn. With `closeCalls`, the service answers the open calls itself. */
  interrupt({ thread, closeCalls = false } = {}) {
    this.#wake();
    this.emit({ type: 'user.interrupt', session_thread_id: thread });
    if (closeCalls)
      for (const call of this.#openCalls(thread)) this.#closeWithError(call, 'Interrupted');
    this.endTurn({ thread });
  }

  /** Ends the session's turn, or one thread's. Its open calls are no longer wanted. */
  endTurn({ thread, reason = 'end_turn' } = {}) {
    for (const call of this.#openCalls(thread)) call.open = false;
    if (thread) this.#threadStatus(thread, 'idle', { type: reason });
    else this.#idle({ type: reason });
  }

  terminate() {
    this.emit({ type: 'session.status_terminated' });
  }

  /** Adds no event: only a read of the session shows it. */
  archive() {
    this.archivedAt = now();
    this.status = 'terminated';
  }

  delete() {
    this.deleted = true;
    this.emit({ type: 'session.deleted' }, { store: false });
    this.events.endStreams();
  }

  /** Waits until a worker has the stream open. */
  async connected({ timeoutMs } = {}) {
    await until(() => this.events.openStreams > 0, { what: `a stream of ${this.id}`, timeoutMs });
  }

  /**
   * Waits until all of its work items are stopped. A turn that begins while a stop is on its way
   * gets no new item here, so wait for this before one that would begin about then.
   */
  async released({ timeoutMs } = {}) {
    const what = () => `the release of ${this.id}, whose item is ${this.item.state}`;
    await until(() => this.dormant, { what, timeoutMs });
  }

  /** Takes the body that a worker posted, whole or not at all, and gives the stored events. */
  receive(body) {
    check(!this.archivedAt, 'cannot send events to an archived session');
    check(this.status !== 'terminated', 'cannot send events to a terminated session');
    checkFields(body, ['events'], 'body');
    check(Array.isArray(body.events) && body.events.length > 0, 'events: must not be empty');
    const calls = body.events.map((event, index) => {
      const call = this.calls.get(checkResult(event, `events.${index}`));
      check(call, `events.${index}: no tool use has that id`);
      call.checkAnswerable(event);
      return call;
    });
    return body.events.map((event, index) => this.#accept(calls[index], event));
  }

  #accept(call, result) {
    const event = this.emit(result);
    call.record(result);
    if (call.open) {
      call.open = false;
      this.#announce(call.thread);
    } else {
      this.duplicates.push(event);
    }
    return event;
  }
}
