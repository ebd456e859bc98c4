// Where each fuzz target starts from: a few sound inputs, by the target's name.
import fs from 'node:fs';
import { CORPUS } from '../fixtures/dockerfiles.mjs';

const join = (...parts) => Buffer.concat(parts.flat().map((part) => Buffer.from(part)));
const bytes = (...values) => Buffer.from(values);

const u32 = (value) => Buffer.from(new Uint32Array([value]).buffer);
const u64 = (value) => join(u32(value), u32(0));
const field = (data) => join(u32(Buffer.byteLength(data)), data, '\0');
const frame = (type, ...fields) => join(u32(join(fields).length), u32(type), fields);
const request = (type, ...fields) => frame(type, u32(1), ...fields);
const CONTEXT = [field('user'), field('/workspace'), u32(1), field('A=b')];
const ENDED = frame(98, u32(0), u32(3));

/** With a big-endian size of so many bytes in front, as TLS has it. */
function sized(width, ...parts) {
  const [content, size] = [join(...parts), Buffer.alloc(width)];
  size.writeUIntBE(content.length, 0, width);
  return join(size, content);
}

const serverName = join(bytes(0, 0), sized(2, sized(2, bytes(0), sized(2, 'a.test'))));
const hello = join(
  bytes(1),
  sized(3, bytes(3, 3), Buffer.alloc(32), sized(1), sized(2, bytes(0xc0, 0x2b)), sized(1, bytes(0)), sized(2, serverName)),
);
const record = (content) => join(bytes(22, 3, 1), sized(2, content));

const CHUNKS = 'Transfer-Encoding: chunked\r\n\r\n7;x=y\r\nhunter2\r\n7\r\nhunter3\r\n0\r\nA: b\r\n\r\n';
const REPLIES = [
  `\x03HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nX: hunter2hunter3\r\n${CHUNKS}`,
  '\x07HTTP/1.0 404 No\r\nContent-Length: 14\r\nConnection: close\r\n\r\nhunter2hunter3',
  '\x01HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\nhunter2hunter3',
];

const SOME_KEY = { key: btoa('/sandboxd/keys/a'), mod_revision: '7' };
const news = (...events) => `${JSON.stringify({ result: { events } })}\n`;

const fenced = (page) =>
  [...fs.readFileSync(new URL(`../../docs/${page}.md`, import.meta.url), 'utf8').matchAll(/```jsonc?\n(.*?)```/gs)].map(
    ([, text]) => text,
  );

export default {
  challenge: ['realm\nBearer realm="https://a.test/\\"x", scope=a:b , service = "c"'],
  connect_frames: [join(bytes(3, 0), sized(4, '{"a": [1]}'), bytes(0), sized(4, '{}'), bytes(2), sized(4, '{}'))],
  dockerfile: Object.values(CORPUS).map(({ text }) => `!**/a.md\n${text}`),
  dns: [join(bytes(0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0), '\x01a\x04Test\0', bytes(0, 1, 0, 1))],
  etcd_news: [
    `\x09${news({ kv: SOME_KEY }, { type: 'DELETE', kv: SOME_KEY })}{"result":{"canceled":true,"cancel_reason":"a"}}\n`,
    `\x00${news({ kv: { ...SOME_KEY, value: btoa('\x01'.repeat(40)) } })}{"error":{"message":"a"}}\n`,
  ],
  event_stream: ['\x02\ufeffevent: a\r\ndata: {}\ndata\r: note\n\nevent:b\ndata:x\r\r'],
  gateway_http: [
    `\x00POST /own/a%2f../b?c=d HTTP/1.1\r\nHost: a.test\r\nAuthorization: x\r\nExpect: 100-continue\r\n${CHUNKS}`,
    '\x00GET /own/ HTTP/1.0\r\nHost: a.test\r\nConnection: upgrade\r\nUpgrade: websocket\r\nContent-Length: 1\r\n\r\nx',
    ...REPLIES,
  ],
  glob: ['**/{a,b{c,}}*.[!x-z]é?\nsrc\nbc.aéb', './a*?//.b\nabc\n.b'],
  http_reply: REPLIES,
  json: [
    '[1e3, -0.5, "\\ud83d\\ude00\\u0000", {"a": null, "a": true}]',
    '\ufeff{ /* c */ "mounts": [{"source": "/a", "target": "/b"}], "syscalls": {"deny": ["ptrace"]} } // d',
    ...['reference/policy', 'reference/network'].flatMap(fenced),
    ...['guides/policies', 'guides/network', 'guides/private-git'].flatMap(fenced),
  ],
  launcher_requests: [bytes(1), bytes(4, 1, 0, 1, 8, 6, 0, 1, 0), bytes(1, 10, 0, 1, 1, 6, 0, 1, 2)],
  manifest: [
    join(field('title'), u64(1 << 20), field(''), field('{}'), u32(1), field('pack'), u32(1), u64(0), field('d'.repeat(32)), u32(0), u32(9), u64(0)),
  ],
  multipart: [
    '\x05--edge\r\nContent-Disposition: form-data; name="f"; filename="a%22b"\r\nContent-Type: text/plain\r\n\r\nx\r\n--edge--\r\n',
    '\x00\r\n--edg\r\n-',
  ],
  runner_replies: [
    frame(99, u32(0), u32(1), field('image'), field('/tmp')),
    frame(101, u32(2), field('why')),
    frame(100, field(field(join(field('command/a'), field('ls'), field('user'), u32(8), u32(5), u64(1), u64(2), u64(3), u64(4), field(ENDED))))),
    frame(1, field('/a/b'), field(''), field('user'), field('user'), u32(0o100644), u32(1), u32(1), u64(1), u64(1), u32(0)),
  ],
  runner_requests: [
    join(
      request(32, field('a'), ...CONTEXT, u32(1), field('ls'), u32(24), u64(0), u32(24), u32(80), field('in')),
      request(34, field('a'), u64(0), u64(0), u32(1)),
      request(16, field('')),
      request(19, field(''), u32(1), field('a')),
      request(5, field('a')),
    ),
    request(33, field('b'), ...CONTEXT, field('main'), u32(1), ...Array(3).fill([field('x'), u32(0), u64(0)]).flat()),
  ],
  store_xml: ['<?xml version="1.0"?><List><Contents><Key>a&amp;<![CDATA[b]]></Key><Size>1</Size></Contents><Key>c</Key></List>'],
  stored_object: [frame(2, field('0123456789abcdef'), 's'.repeat(48)), '\x28\x20plain'],
  tls_hello: [join('\x10', record(hello)), join('\x20', record(hello.subarray(0, 9)), record(hello.subarray(9)))],
};
