// One tool call of a session, and the checks on a result that is posted for it.
import { within } from '../lib/wait.mjs';
import { check, checkFields } from './wire.mjs';

const ID_FIELDS = new Map([
  ['user.tool_result', 'tool_use_id'],
  ['user.custom_tool_result', 'custom_tool_use_id'],
]);
const MEDIA_TYPES = new Map([
  ['image', ['image/png', 'image/jpeg', 'image/gif', 'image/webp']],
  ['document', ['application/pdf']],
]);

function checkBlock(block, where) {
  if (block?.type === 'text') {
    checkFields(block, ['type', 'text'], where);
    check(typeof block.text === 'string', `${where}.text: must be a string`);
    check(block.text !== '', `${where}.text: minimum string length is 1`);
    return;
  }
  checkFields(block, ['type', 'source'], where);
  check(MEDIA_TYPES.has(block.type), `${where}.type: unknown block type`);
  checkFields(block.source, ['type', 'media_type', 'data'], `${where}.source`);
  const { type, media_type: mediaType, data } = block.source;
  check(type === 'base64', `${where}.source.type: must be base64`);
  check(MEDIA_TYPES.get(block.type).includes(mediaType), `${where}.source.media_type: unsupported`);
  const isBase64 = data && Buffer.from(String(data), 'base64').toString('base64') === data;
  check(isBase64, `${where}.source.data: invalid base64`);
}

/** Checks the shape of a posted event, and gives the id of the call that it answers. */
export function checkResult(event, where) {
  const idField = ID_FIELDS.get(event?.type);
  check(idField, `${where}.type: a worker may send only tool results`);
  checkFields(event, ['type', idField, 'content', 'is_error'], where);
  check(typeof (event.is_error ?? false) === 'boolean', `${where}.is_error: must be a boolean`);
  check(Array.isArray(event.content ?? []), `${where}.content: must be an array`);
  event.content?.forEach((block, index) => checkBlock(block, `${where}.content.${index}`));
  return event[idField];
}

export class Call {
  /** Whether the session still waits for a result. */
  open = true;
  /** "allow" or "deny", once the user has decided. */
  confirmation = null;
  /** Every result that a worker posted and that passed the checks. Only the first one counts. */
  results = [];
  #resolve;
  #answered = new Promise((resolve) => (this.#resolve = resolve));

  constructor(event) {
    this.event = event;
    this.id = event.id;
    this.thread = event.session_thread_id;
    this.custom = event.type === 'agent.custom_tool_use';
  }

  checkAnswerable(result) {
    const expected = this.custom ? 'user.custom_tool_result' : 'user.tool_result';
    check(result.type === expected, `${this.id} must be answered with ${expected}`);
    const permission = this.confirmation ?? this.event.evaluated_permission ?? 'allow';
    check(permission !== 'deny', `${this.id} was denied`);
    check(permission === 'allow', `${this.id} is awaiting confirmation`);
  }

  record({ content = [], is_error: isError = false }) {
    const text = content.flatMap((block) => block.text ?? []).join('');
    this.results.push({ text, isError, content });
    this.#resolve(this.results[0]);
  }

  /** Waits for the worker's result: {text, isError, content}. */
  result({ timeoutMs } = {}) {
    const { name, input } = this.event;
    const what = () => `the result of ${name} ${JSON.stringify(input)?.slice(0, 300)}`;
    return within(this.#answered, { what, timeoutMs });
  }
}
