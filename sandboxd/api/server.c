/* libmicrohttpd on the event loop, with no threads of its own. */
#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "exchange.h"

#define MAX_BODY MiB
#define MAX_CONNECTIONS 1024U
#define IDLE_TIMEOUT_SECONDS 60U

struct server {
    struct MHD_Daemon *daemon;
    const struct services *services;
    struct watch watch;
    struct timer timer;
};

static void run(struct timer *timer)
{
    struct server *server = CONTAINER_OF(timer, struct server, timer);
    MHD_UNSIGNED_LONG_LONG wait_ms;

    MHD_run(server->daemon);
    if (!timer_is_set(timer) && MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES)
        timer_start(timer, wait_ms ? wait_ms : 1, run);
}

static void on_ready(struct watch *watch, int events)
{
    struct server *server = CONTAINER_OF(watch, struct server, watch);

    timer_stop(&server->timer);
    run(&server->timer);
}

void exchange_reply(struct exchange *exchange, unsigned status, cJSON *json)
{
    struct buf text = {0};

    if (json) {
        json_print(&text, json, false);
        buf_add_text(&text, "\n");
        cJSON_Delete(json);
    }
    exchange->status = status;
    exchange->response =
        MHD_create_response_from_buffer(text.size, text.data, MHD_RESPMEM_MUST_FREE);
    if (text.size)
        MHD_add_response_header(exchange->response, MHD_HTTP_HEADER_CONTENT_TYPE,
                                "application/json");
    if (exchange->suspended) {
        exchange->suspended = false;
        MHD_resume_connection(exchange->connection);
        timer_start(&exchange->server->timer, 0, run);
    }
}

void exchange_fail(struct exchange *exchange, unsigned status, const char *code, const char *fmt,
                   ...)
{
    cJSON *json = cJSON_CreateObject(), *error = cJSON_AddObjectToObject(json, "error");
    char message[1024];
    va_list args;

    va_start(args, fmt);
    vsnprintf(message, sizeof message, fmt, args);
    va_end(args);
    json_set_text(error, "code", code);
    json_set_text(error, "message", message);
    exchange_reply(exchange, status, json);
}

static bool is_from_root(struct MHD_Connection *connection)
{
    int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    socklen_t size = sizeof(struct ucred);
    struct ucred peer;

    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == 0;
}

static enum MHD_Result count_lengths(void *count, enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
    *(unsigned *)count += strcasecmp(name, MHD_HTTP_HEADER_CONTENT_LENGTH) == 0 ||
                          strcasecmp(name, MHD_HTTP_HEADER_TRANSFER_ENCODING) == 0;
    return MHD_YES;
}

static void admit(struct exchange *exchange, const char *method, const char *path)
{
    const char *length = MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND,
                                                     MHD_HTTP_HEADER_CONTENT_LENGTH);
    unsigned lengths = 0;

    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, count_lengths, &lengths);
    if (!is_from_root(exchange->connection))
        exchange_fail(exchange, MHD_HTTP_FORBIDDEN, "forbidden", "only root may use this socket");
    else if (lengths > 1)
        exchange_fail(exchange, MHD_HTTP_BAD_REQUEST, "bad_request",
                      "the request gives its length twice");
    else if (length && strtoull(length, NULL, 10) > MAX_BODY)
        exchange_fail(exchange, MHD_HTTP_CONTENT_TOO_LARGE, "too_large",
                      "a body may be 1 MiB at most");
    else
        exchange->route = route_find(exchange, method, path);
}

static enum MHD_Result on_request(void *owner, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *part,
                                  size_t *part_size, void **state)
{
    struct server *server = owner;
    struct exchange *exchange = *state;

    if (!exchange) {
        exchange = *state = mem_new(struct exchange);
        *exchange = (struct exchange){
            .services = server->services, .server = server, .connection = connection};
        admit(exchange, method, path);
    } else if (*part_size) {
        /* No reply can be sent in the middle of a body, so one that is too long just ends. */
        buf_add(&exchange->body, part, *part_size);
        *part_size = 0;
        return exchange->body.size <= MAX_BODY ? MHD_YES : MHD_NO;
    } else if (!exchange->handled) {
        exchange->handled = true;
        exchange->route->handle(exchange);
        exchange->suspended = !exchange->response;
        if (exchange->suspended)
            MHD_suspend_connection(connection);
    }
    return exchange->response ? MHD_queue_response(connection, exchange->status, exchange->response)
                              : MHD_YES;
}

static void on_completed(void *owner, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode code)
{
    struct exchange *exchange = *state;

    if (!exchange)
        return;
    if (exchange->response)
        MHD_destroy_response(exchange->response);
    buf_free(&exchange->body);
    free(exchange->subject);
    free(exchange);
    *state = NULL;
}

/* Decoding comes after routing, or an escaped slash or NUL would change the route. */
static size_t keep_escaped(void *owner, struct MHD_Connection *connection, char *text)
{
    return strlen(text);
}

int api_serve_local(int listener, const struct services *services, struct err *e)
{
    struct server *server = mem_new(struct server);

    server->services = services;
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escaped, NULL, MHD_OPTION_CONNECTION_LIMIT,
        MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_SECONDS, MHD_OPTION_END);
    if (!server->daemon) {
        free(server);
        return err_sys(e, "cannot serve the API");
    }
    watch_start(&server->watch,
                MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                UV_READABLE, on_ready);
    return 0;
}
