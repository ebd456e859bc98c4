#include "client.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/secret_text.h"
#include "base/text.h"
#include "cli.h"
#include "settings/settings.h"

#define MAX_REPLY (256 * MiB)
#define READ_SIZE (64 * KiB)
#define RESTART_WAIT_MS 30000
#define RETRY_US 50000
#define LINE_END "\r\n"

void client_add_query(struct buf *query, const char *name, const char *value)
{
    if (!value)
        return;
    buf_printf(query, "%c%s=", query->size ? '&' : '?', name);
    text_add_escaped(query, value, "");
}

/* sandboxd-fetch has checked the URL. It may have a path, for a daemon behind a proxy. */
static void add_request_line(struct buf *head, const struct client_request *request)
{
    const char *host = client_url() ? strstr(client_url(), "://") + 3 : "localhost";
    const char *prefix = strchrnul(host, '/'), *segment = request->subject;
    size_t prefix_size = strlen(prefix);

    while (prefix_size && prefix[prefix_size - 1] == '/')
        prefix_size--;
    buf_printf(head, "%s %.*s", request->method, (int)prefix_size, prefix);
    for (const char *at = request->route; *at; at++) {
        if (*at == '*' && segment) {
            text_add_escaped(head, segment, "");
            segment = request->detail;
        } else {
            buf_add(head, at, 1);
        }
    }
    buf_printf(head, "%s HTTP/1.1" LINE_END "Host: %.*s" LINE_END,
               request->query ? buf_text(request->query) : "", (int)(prefix - host), host);
}

static int add_credentials(struct buf *head, struct err *e)
{
    struct span key = secret_text_trim(span_of(getenv("SANDBOXD_KEY") ?: ""));

    if (secret_text_check(key, e) < 0)
        return err_wrap(e, "SANDBOXD_KEY");
    for (size_t i = 0; i < key.size; i++)
        if (!isgraph((unsigned char)key.data[i]))
            return err_set(e, EINVAL,
                           "SANDBOXD_KEY is no key; set it to what `sandboxd key create` printed");
    if (key.size)
        buf_printf(head, "Authorization: Bearer %.*s" LINE_END, (int)key.size, key.data);
    if (cli_tenant())
        buf_printf(head, TENANT_HEADER ": %s" LINE_END, cli_tenant());
    return 0;
}

static int send_all(const struct client *client, struct span bytes, struct err *e)
{
    while (bytes.size) {
        ssize_t sent =
            TEMP_FAILURE_RETRY(send(client->socket, bytes.data, bytes.size, MSG_NOSIGNAL));

        if (sent < 0)
            return err_sys(e, "cannot talk to the daemon");
        bytes = span_after(bytes, (size_t)sent);
    }
    return 0;
}

int client_open(struct client *client, const struct client_request *request, struct err *e)
{
    auto_free char *body = json_to_text(request->body);
    auto_buf struct buf head = {0};

    if (request->subject && !*request->subject)
        return err_set(e, CLIENT_NOT_FOUND, "an empty word names nothing");
    if (client_connect(client, e) < 0)
        return -1;
    add_request_line(&head, request);
    if (add_credentials(&head, e) < 0)
        return -1;
    if (request->accept)
        buf_printf(&head, "Accept: %s" LINE_END, request->accept);
    if (request->upgrade)
        buf_printf(&head, "Connection: Upgrade" LINE_END "Upgrade: %s" LINE_END, request->upgrade);
    if (request->streams_body)
        buf_add_text(&head, "Transfer-Encoding: chunked" LINE_END);
    if (body)
        buf_printf(&head, "Content-Type: application/json" LINE_END "Content-Length: %zu" LINE_END,
                   strlen(body));
    buf_printf(&head, LINE_END "%s", body ? body : "");
    /* A daemon that refuses the head hangs up, and its reply says why. */
    return send_all(client, buf_span(&head), e) < 0 && e->code != EPIPE ? -1 : 0;
}

int client_write(struct client *client, struct span bytes, struct err *e)
{
    auto_buf struct buf chunk = {0};

    http_add_chunk(&chunk, bytes);
    return send_all(client, buf_span(&chunk), e);
}

int client_send_file(struct client *client, int input, const char *name, struct err *e)
{
    static char block[256 * KiB];

    for (ssize_t got; (got = read(input, block, sizeof block)) != 0;) {
        if (got < 0)
            return err_sys(e, "cannot read %s", name);
        if (client_write(client, (struct span){block, (size_t)got}, e) < 0)
            return e->code == EPIPE ? 0 : -1;
    }
    return 0;
}

int client_end_body(struct client *client, struct err *e)
{
    return send_all(client, span_of(HTTP_LAST_CHUNK), e);
}

static ssize_t receive(const struct client *client, char *out, size_t size, struct err *e)
{
    ssize_t got = TEMP_FAILURE_RETRY(read(client->socket, out, size));

    if (got > 0)
        return got;
    if (got == 0 && http_reply_may_end(&client->reply))
        return 0;

    bool is_plain = !client->status && client_url() && strncasecmp(client_url(), "http:", 5) == 0;
    return err_set(e, ECONNRESET,
                   "the connection to the daemon ended before its answer did; try again%s",
                   is_plain ? ", or see whether SANDBOXD_URL should start with https" : "");
}

/* Drops the framing from what has come, in place, and gives the size of the rest. */
static ssize_t unframe(struct client *client, char *bytes, size_t size, struct err *e)
{
    struct span input = {bytes, size}, part;
    enum reply_news news;
    size_t kept = 0;

    while ((news = http_reply_read(&client->reply, &input, &part, e)) == REPLY_PART) {
        memmove(bytes + kept, part.data, part.size);
        kept += part.size;
    }
    return news == REPLY_BROKEN ? err_set(e, EPROTO, "the daemon's reply is malformed")
                                : (ssize_t)kept;
}

ssize_t client_read(struct client *client, char *out, size_t size, struct err *e)
{
    ssize_t got = 0;

    while (got == 0 && !http_reply_has_ended(&client->reply)) {
        got = (ssize_t)MIN(size, client->input.size);
        if (got) {
            memcpy(out, client->input.data, (size_t)got);
            buf_consume(&client->input, (size_t)got);
        } else if ((got = receive(client, out, size, e)) <= 0) {
            break;
        }
        got = unframe(client, out, (size_t)got, e);
    }
    return got;
}

static ssize_t read_more(struct client *client, struct buf *into, struct err *e)
{
    ssize_t got = into->size > MAX_REPLY
                      ? err_set(e, EFBIG, "the daemon's reply is too large")
                      : client_read(client, buf_reserve(into, READ_SIZE), READ_SIZE, e);

    buf_resize(into, into->size + (size_t)MAX(got, 0));
    return got;
}

static cJSON *parse(struct span text, struct err *e)
{
    cJSON *json = text.size ? json_parse(text, JSON_FOREIGN, e) : cJSON_CreateNull();

    if (!json && client_url())
        err_set(e, EPROTO, "the answer is not sandboxd's; check SANDBOXD_URL");
    else if (!json)
        err_wrap(e, "the daemon's reply is malformed");
    return json;
}

cJSON *client_read_json(struct client *client, struct err *e)
{
    auto_buf struct buf body = {0};
    ssize_t got;

    while ((got = read_more(client, &body, e)) > 0)
        continue;
    return got < 0 ? NULL : parse(buf_span(&body), e);
}

cJSON *client_read_line(struct client *client, struct err *e)
{
    struct buf *lines = &client->lines;
    const char *end;

    e->code = 0;
    while (!(end = memchr(buf_text(lines), '\n', lines->size)))
        if (read_more(client, lines, e) <= 0)
            return NULL;

    size_t size = (size_t)(end - lines->data);
    cJSON *json = parse((struct span){lines->data, size}, e);
    buf_consume(lines, size + 1);
    return json;
}

static int read_head(struct client *client, struct err *e)
{
    struct buf *input = &client->input;

    client->reply.is_lenient = true;
    for (enum reply_news news = REPLY_NEEDS_MORE; news != REPLY_HEAD;) {
        ssize_t got =
            input->size ? 0 : receive(client, buf_reserve(input, READ_SIZE), READ_SIZE, e);

        if (got < 0)
            return -1;
        buf_resize(input, input->size + (size_t)got);

        struct span rest = buf_span(input);
        news = http_reply_read(&client->reply, &rest, &(struct span){0}, e);
        if (news == REPLY_BROKEN)
            return err_set(e, EPROTO, "the answer is not HTTP; check SANDBOXD_URL");
        buf_consume(input, input->size - rest.size);
    }
    return 0;
}

int client_await(struct client *client, struct err *e)
{
    if (read_head(client, e) < 0)
        return -1;

    const unsigned status = client->status = client->reply.status;
    if (status < 300)
        return 0;

    auto_json cJSON *json = client_read_json(client, e);
    const char *message = json_get_text(json_get(json, "error"), "message");
    if (!message)
        return err_set(e, EPROTO,
                       "the answer has status %u, and is not sandboxd's; check SANDBOXD_URL",
                       status);
    return err_set(e, status == 404 ? CLIENT_NOT_FOUND : CLIENT_REFUSED, "%s", message);
}

void client_close(struct client *client)
{
    fd_drop(&client->socket);
    if (client->tunnel > 0)
        TEMP_FAILURE_RETRY(waitpid(client->tunnel, NULL, 0));
    buf_free(&client->input);
    buf_free(&client->lines);
    http_reply_free(&client->reply);
    *client = (struct client)CLIENT_CLOSED;
}

cJSON *client_ask(const struct client_request *request, struct err *e)
{
    auto_client struct client client = CLIENT_CLOSED;

    if (client_open(&client, request, e) < 0 || client_await(&client, e) < 0)
        return NULL;
    return client_read_json(&client, e);
}

cJSON *client_call(const char *method, const char *route, const char *subject, struct err *e)
{
    return client_ask(
        &(struct client_request){.method = method, .route = route, .subject = subject}, e);
}

cJSON *client_call_again(const char *method, const char *route, const char *subject, struct err *e)
{
    cJSON *reply = client_call(method, route, subject, e);
    uint64_t deadline = clock_monotonic_ms() + RESTART_WAIT_MS;

    while (!reply && !client_was_refused(e) && clock_monotonic_ms() < deadline) {
        usleep(RETRY_US);
        *e = (struct err){0};
        reply = client_call(method, route, subject, e);
    }
    return reply;
}

bool client_was_refused(const struct err *e)
{
    return e->code == CLIENT_REFUSED || e->code == CLIENT_NOT_FOUND;
}
