// A stand-in for the Messages API. A prompt "RUN: COMMAND" gets a Bash call, and then its result as text.
import { text } from 'node:stream/consumers';
import { serveHttps } from './network.mjs';

const blocksOf = ({ content }) => (typeof content === 'string' ? [{ type: 'text', text: content }] : content);

function nextBlock(messages, commandFor) {
  const blocks = messages.filter(({ role }) => role === 'user').flatMap(blocksOf);
  const last = blocks.findLast((block) => block.type === 'tool_result' || commandFor(block.text ?? ''));
  if (last?.type !== 'text') {
    const said = last ? blocksOf(last).map((block) => block.text).join('') : 'nothing';
    return [{ type: 'text', text: '' }, { type: 'text_delta', text: `It said: ${said}` }];
  }
  return [
    { type: 'tool_use', id: `toolu_${messages.length}`, name: 'Bash', input: {} },
    { type: 'input_json_delta', partial_json: JSON.stringify({ command: commandFor(last.text) }) },
  ];
}

/** Gives {url, turns}; each turn is a request's `messages`. `commands` has further prompts' commands. */
export async function serveModel(t, key, commands = {}) {
  const turns = [];
  const commandFor = (prompt) => commands[prompt.trim()] ?? /^RUN: (.*)/s.exec(prompt)?.[1];
  const handle = async (request, reply) => {
    const body = await text(request);
    if (request.method !== 'POST') return reply.end();
    if (request.headers['x-api-key'] !== key) return reply.writeHead(401).end();
    const { messages, model } = JSON.parse(body);
    const [block, delta] = nextBlock(messages, commandFor);
    const usage = { input_tokens: 1, output_tokens: 1 };
    const send = (type, more) => reply.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...more })}\n\n`);
    turns.push(messages);
    reply.writeHead(200, { 'content-type': 'text/event-stream' });
    send('message_start', { message: { id: `msg_${turns.length}`, type: 'message', role: 'assistant', model, content: [], usage } });
    send('content_block_start', { index: 0, content_block: block });
    send('content_block_delta', { index: 0, delta });
    send('content_block_stop', { index: 0 });
    send('message_delta', { delta: { stop_reason: block.type === 'text' ? 'end_turn' : 'tool_use' }, usage });
    send('message_stop');
    return reply.end();
  };
  await serveHttps(t, 'model.test', { handle });
  return { url: 'https://model.test', turns };
}
