// A client of the daemon's API.
import assert from 'node:assert/strict';
import http from 'node:http';
import https from 'node:https';
import path from 'node:path';
import readline from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { Installation } from './installation.mjs';
import { checkExchange } from './openapi.mjs';

class Reply {
  #check;

  constructor(stream, check) {
    Object.assign(this, { stream, status: stream.statusCode, headers: stream.headers });
    this.#check = check;
  }

  /** Reads the body into `bytes`, `text` and, if that is its type, `json`. */
  async read() {
    this.bytes = await buffer(this.stream);
    this.text = this.bytes.length < 1 << 26 ? this.bytes.toString() : undefined;
    if (this.headers['content-type']?.startsWith('application/json'))
      this.#check((this.json = JSON.parse(this.text)));
    return this;
  }

  /** The objects of a stream of JSON lines, as they come. */
  async *lines() {
    for await (const line of readline.createInterface({ input: this.stream })) {
      const value = JSON.parse(line);
      this.#check(value);
      yield value;
    }
  }

  close() {
    this.stream.destroy();
  }
}

export class Api {
  #options;

  /** `socketPath`, or `port` on loopback with a `ca` for TLS; and a `key` or root's `tenant`. */
  constructor(options) {
    this.#options = options;
  }

  static local(installation) {
    return new Api({ socketPath: path.join(installation.state, 'api.sock') });
  }

  /** The same, but for these options. */
  with(options) {
    return new Api({ ...this.#options, ...(options.port && { socketPath: undefined }), ...options });
  }

  /**
   * Gives the Reply once its head has come. The body is `json`, or `body`: text, bytes or a
   * readable stream. A `query` value may be a list.
   */
  open(method, route, { json, body, query = {}, headers } = {}) {
    const { key, tenant, ...where } = this.#options;
    const pairs = Object.entries(query).flatMap(([name, value]) =>
      [value].flat().map((item) => `${name}=${encodeURIComponent(item)}`),
    );
    const url = pairs.length > 0 ? `${route}?${pairs.join('&')}` : route;
    const request = (where.ca ? https : http).request({
      host: '127.0.0.1',
      agent: false,
      ...where,
      method,
      path: url,
      headers: {
        // Node ends a big body with an empty write, which fails if the server has closed by then.
        connection: 'keep-alive',
        ...(key && { authorization: `Bearer ${key}` }),
        ...(tenant && { 'sandboxd-tenant': tenant }),
        ...(json !== undefined && { 'content-type': 'application/json' }),
        ...headers,
      },
    });
    const head = new Promise((resolve, reject) => request.on('response', resolve).on('error', reject));
    if (body?.pipe) {
      request.flushHeaders();
      body.pipe(request);
    } else {
      request.end(json === undefined ? body : JSON.stringify(json));
    }
    return head.then((stream) => new Reply(stream, checkExchange({ method, url, json }, stream)));
  }

  /** The whole Reply, whatever its status. */
  async ask(method, route, options) {
    return (await this.open(method, route, options)).read();
  }

  /** The JSON of a reply that must be a success. */
  async call(method, route, json, options) {
    const reply = await this.ask(method, route, { json, ...options });
    assert(reply.status < 300, `${method} ${route} gave ${reply.status}: ${reply.text}`);
    return reply.json;
  }

  /** A request that must fail with `status`, and a message that matches. Gives the error. */
  async refuses(status, message, method, route, json, options) {
    const reply = await this.ask(method, route, { json, ...options });
    assert.equal(reply.status, status, `${method} ${route}: ${reply.text}`);
    assert.match(reply.json.error.message, message);
    return reply.json.error;
  }

  /** A new sandbox, with the `route` that leads to it. */
  async create(request = {}) {
    const sandbox = await this.call('POST', '/v1/sandboxes', request);
    return { ...sandbox, route: `/v1/sandboxes/${sandbox.id}` };
  }
}

/**
 * A daemon with no queue for the test `t`: {installation, daemon, api}, where `api` is root's.
 * With `listen` in the settings, also its `port`.
 */
export async function startApi(t, { settings, policies = {}, images, ...options } = {}) {
  const installation = Installation.for(t, { images });
  if (settings) installation.writeSettings(settings);
  for (const [name, policy] of Object.entries(policies)) installation.writePolicy(name, policy);
  const daemon = await installation.serve(options);
  const address = daemon.logs.find((line) => line.msg === 'listening')?.address;
  return { installation, daemon, api: Api.local(installation), port: address && +address.split(':').pop() };
}
