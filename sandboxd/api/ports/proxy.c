#include "proxy.h"

#include <microhttpd.h>
#include <stdio.h>

#include "http_reply.h"
#include "rewrite.h"
#include "visit.h"

#define READ_SIZE (64 * KiB)
#define DEADLOCK_MS 5000

struct proxy {
    struct visit visit;
    struct site site;
    struct watch watch;
    bool connected;

    struct buf unsent; /* to the server */
    bool chunked, body_paused;
    bool drops_body; /* the server gets no more of the request */

    struct http_reply reply;
    bool client_is_full;
    struct timer deadlock;
};

static void on_server(struct watch *watch, int events);

static void on_stopping(struct visit *visit)
{
    struct proxy *proxy = CONTAINER_OF(visit, struct proxy, visit);

    watch_stop(&proxy->watch);
    timer_stop(&proxy->deadlock);
    buf_free(&proxy->unsent);
    http_reply_free(&proxy->reply);
}

static void on_deadlock(struct timer *timer);

/* Sends what it can, and has each side wait for as long as the other is full. */
static void advance(struct proxy *proxy)
{
    struct visit *visit = &proxy->visit;

    if (proxy->connected)
        proxy->drops_body |= relay_flush(visit->dial.socket, &proxy->unsent) < 0;

    bool server_is_full = proxy->unsent.size > 0;
    if (proxy->body_paused != server_is_full)
        exchange_pause_body(visit->exchange, proxy->body_paused = server_is_full);
    if (server_is_full && proxy->client_is_full)
        timer_start(&proxy->deadlock, DEADLOCK_MS, on_deadlock);
    else
        timer_stop(&proxy->deadlock);
    if (proxy->connected)
        watch_start(&proxy->watch, visit->dial.socket,
                    (proxy->client_is_full ? 0 : UV_READABLE) | (server_is_full ? UV_WRITABLE : 0),
                    on_server);
}

/*
 * libmicrohttpd sends no reply until it has the whole request, and this server reads no more until
 * its reply is taken. The request gives way, and its framing tells the server that it was cut.
 */
static void on_deadlock(struct timer *timer)
{
    struct proxy *proxy = CONTAINER_OF(timer, struct proxy, deadlock);

    proxy->drops_body = true;
    buf_free(&proxy->unsent);
    shutdown(proxy->visit.dial.socket, SHUT_WR);
    advance(proxy);
}

static void on_body(void *owner, struct span bytes)
{
    struct proxy *proxy = owner;

    if (proxy->drops_body)
        return;
    if (proxy->chunked)
        buf_printf(&proxy->unsent, "%zx\r\n", bytes.size);
    buf_add(&proxy->unsent, bytes.data, bytes.size);
    if (proxy->chunked)
        buf_add_text(&proxy->unsent, "\r\n");
    advance(proxy);
}

static void on_body_ended(void *owner)
{
    struct proxy *proxy = owner;

    if (proxy->chunked)
        on_body(proxy, span_of(""));
}

static void on_writable(void *owner)
{
    struct proxy *proxy = owner;

    proxy->client_is_full = false;
    advance(proxy);
}

static void upgrade(struct proxy *proxy, struct span greeting)
{
    struct visit *visit = &proxy->visit;
    struct err e = {0};

    if (!proxy->site.wants_websocket) {
        err_set(&e, EBADMSG, "the sandbox's server changed protocols without being asked to");
        visit_fail(visit, &e);
        return;
    }
    rewrite_reply(visit->exchange, &proxy->site, &proxy->reply.headers);
    on_stopping(visit);
    proxy->drops_body = true;
    exchange_pause_body(visit->exchange, false);
    buf_add(&visit->greeting, greeting.data, greeting.size);
    visit_upgrade(visit, WEBSOCKET);
}

static void begin_reply(struct proxy *proxy)
{
    struct visit *visit = &proxy->visit;

    rewrite_reply(visit->exchange, &proxy->site, &proxy->reply.headers);
    /* A connection that waited for another request would count against no limit of the ports. */
    exchange_add_header(visit->exchange, MHD_HTTP_HEADER_CONNECTION, "close");
    exchange_stream(visit->exchange, proxy->reply.status, NULL,
                    proxy->reply.size == REPLY_SIZE_UNKNOWN ? SIZE_UNKNOWN : proxy->reply.size);
    visit->replied = true;
}

static void conclude(struct proxy *proxy, enum reply_news news, const struct err *e)
{
    if (news == REPLY_END)
        visit_end(&proxy->visit);
    else if (news == REPLY_BROKEN)
        visit_fail(&proxy->visit, e);
    else
        advance(proxy);
}

static void pass_reply(struct proxy *proxy, struct span input)
{
    enum reply_news news;
    struct span part;
    struct err e = {0};

    while ((news = http_reply_read(&proxy->reply, &input, &part, &e)) == REPLY_HEAD ||
           news == REPLY_PART) {
        if (news == REPLY_PART) {
            proxy->client_is_full = !exchange_write(proxy->visit.exchange, part);
        } else if (proxy->reply.status != MHD_HTTP_SWITCHING_PROTOCOLS) {
            begin_reply(proxy);
        } else {
            upgrade(proxy, input);
            return;
        }
    }
    conclude(proxy, news, &e);
}

static void on_server(struct watch *watch, int events)
{
    struct proxy *proxy = CONTAINER_OF(watch, struct proxy, watch);
    char bytes[READ_SIZE];
    struct err e = {0};

    if (proxy->client_is_full) {
        advance(proxy);
        return;
    }

    ssize_t got = recv(proxy->visit.dial.socket, bytes, sizeof bytes, MSG_DONTWAIT);
    if (got > 0) {
        pass_reply(proxy, (struct span){bytes, (size_t)got});
    } else if (got == 0) {
        conclude(proxy, http_reply_close(&proxy->reply, &e), &e);
    } else if (errno == EAGAIN) {
        advance(proxy);
    } else {
        err_set(&e, EBADMSG,
                "the sandbox's server broke the connection; see whether it still runs");
        visit_fail(&proxy->visit, &e);
    }
}

static void on_connected(struct dial *dial)
{
    struct proxy *proxy = CONTAINER_OF(dial, struct proxy, visit.dial);

    proxy->connected = true;
    advance(proxy);
}

static bool wants_websocket(const struct exchange *exchange)
{
    const char *protocol = exchange_header(exchange, MHD_HTTP_HEADER_UPGRADE);

    return protocol && strcasecmp(protocol, WEBSOCKET) == 0;
}

static void start(struct exchange *exchange, struct entry *entry, const struct preview *preview,
                  const struct site *site)
{
    static const struct exchange_hooks hooks = {
        VISIT_HOOKS, .body = on_body, .body_ended = on_body_ended, .writable = on_writable};
    auto_buf struct buf head = {0};
    struct err e = {0};

    if (rewrite_request(exchange, site, &head, &e) < 0) {
        exchange_fail_with(exchange, &e);
        return;
    }
    if (!visit_is_admitted(exchange, entry))
        return;

    struct proxy *proxy = mem_new(struct proxy);
    *proxy = (struct proxy){
        .visit =
            {exchange, preview, on_stopping, {RELAY_WHOLE}, true, .dial.connected = on_connected},
        .site = *site,
        .unsent = buf_take(&head),
        .chunked = exchange_header(exchange, MHD_HTTP_HEADER_TRANSFER_ENCODING) != NULL,
        .reply.answers_head = strcmp(exchange->method, MHD_HTTP_METHOD_HEAD) == 0};
    exchange_trust(exchange);
    visit_start(&proxy->visit, &hooks, entry, site->port);
}

void proxy_to_port(struct exchange *exchange, struct entry *entry, uint16_t port)
{
    start(exchange, entry, NULL,
          &(struct site){.target = exchange->target,
                         .port = port,
                         .wants_websocket = wants_websocket(exchange)});
}

/* Relative links would lead out of the preview from a URL that ends with the token. */
static void redirect_to_root(struct exchange *exchange, const struct site *site)
{
    auto_free char *location = mem_printf("%s/%s", site->prefix, site->target);

    exchange_add_header(exchange, MHD_HTTP_HEADER_LOCATION, location);
    exchange_reply(exchange, MHD_HTTP_PERMANENT_REDIRECT, NULL);
}

static void serve(struct exchange *exchange, struct span token, bool is_in_path)
{
    const struct preview *preview = preview_find(&exchange->services->ports->previews, token);
    struct site site = {.target = exchange->target, .wants_websocket = wants_websocket(exchange)};

    if (!preview) {
        exchange_fail(exchange, MHD_HTTP_NOT_FOUND, "not_found",
                      "there is no such preview; it may have expired or been revoked");
        return;
    }
    site.port = preview->port;
    snprintf(site.token, sizeof site.token, "%.*s", (int)token.size, token.data);
    if (is_in_path) {
        snprintf(site.prefix, sizeof site.prefix, PREVIEW_PATH "%s", site.token);
        site.target += strlen(PREVIEW_PATH);
        site.target += strcspn(site.target, "/?");
    }
    if (is_in_path && *site.target != '/' && !site.wants_websocket)
        redirect_to_root(exchange, &site);
    else
        start(exchange, preview->entry, preview, &site);
}

void proxy_by_path(struct exchange *exchange)
{
    serve(exchange, span_of(exchange->subject), true);
}

static struct span first_label(const struct exchange *exchange)
{
    const char *host = exchange_header(exchange, MHD_HTTP_HEADER_HOST);

    return host ? (struct span){host, strcspn(host, ".")} : span_of("");
}

bool proxy_has_host(const struct exchange *exchange)
{
    return preview_token_has_form(first_label(exchange));
}

void proxy_by_host(struct exchange *exchange)
{
    serve(exchange, first_label(exchange), false);
}
