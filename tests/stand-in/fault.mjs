// A fault that a test asks for.
import assert from 'node:assert/strict';
import { KINDS } from './routes.mjs';

export class Fault {
  /** How many requests it has struck. */
  hits = 0;
  #match;

  /**
   * Which requests; every condition is optional:
   *   kind      an endpoint's kind, or a list of them
   *   session   a Session
   *   when      a predicate on the request's log entry
   *   skip      lets this many matching requests pass first
   *   times     strikes this many: 1 by default, or Infinity
   *
   * What happens to them:
   *   delayMs   waits before going on
   *   hold      waits for this promise before going on
   *   status    answers with this error in place of serving; with `message`, `details`, `headers`
   *   body      answers with this text in place of serving; `status` is 200 by default
   *   applied   with `status` or `body`: serves it all the same, and replaces only the reply
   *   drop      breaks the connection: "request" before serving, "reply" after
   */
  constructor({ kind = KINDS, session, when = () => true, skip = 0, times = 1, ...effect }) {
    const kinds = [kind].flat();
    for (const name of kinds) assert(KINDS.includes(name), `${name} is none of ${KINDS}`);
    this.#match = { kinds, session, when, skip, times };
    this.effect = effect;
  }

  strikes(request) {
    const { kinds, session, when, times } = this.#match;
    if (this.hits >= times || !kinds.includes(request.kind)) return false;
    if ((session && session.id !== request.session) || !when(request)) return false;
    if (this.#match.skip-- > 0) return false;
    this.hits++;
    return true;
  }

  clear() {
    this.#match.times = 0;
  }
}
