/* libmicrohttpd on the event loop, with no threads of its own. */
#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "clients.h"
#include "exchange.h"
#include "units.h"

#define MAX_LOCAL_BODY MiB
#define MAX_TCP_BODY (64 * KiB)
/* No reply can be sent in the middle of a body. Past this, the connection just ends. */
#define MAX_RECEIVED (4 * MiB)
#define MAX_CONNECTIONS 1024U
#define TLS_VERSIONS "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"
#define IDLE_TIMEOUT_SECONDS 60U

struct server {
    struct MHD_Daemon *daemon;
    const struct services *services;
    enum listener listener;
    struct clients clients;
    struct watch watch;
    struct timer timer;
    bool retired;
};

static bool has_connections(const struct server *server)
{
    return MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)
        ->num_connections;
}

static void run(struct timer *timer)
{
    struct server *server = CONTAINER_OF(timer, struct server, timer);
    MHD_UNSIGNED_LONG_LONG wait_ms;

    MHD_run(server->daemon);
    if (server->retired && !has_connections(server)) {
        timer_stop(timer);
        watch_stop(&server->watch);
        MHD_stop_daemon(server->daemon);
        free(server);
    } else if (!timer_is_set(timer) && MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES) {
        timer_start(timer, wait_ms ? wait_ms : 1, run);
    }
}

static void on_ready(struct watch *watch, int events)
{
    struct server *server = CONTAINER_OF(watch, struct server, watch);

    timer_stop(&server->timer);
    run(&server->timer);
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

char *exchange_query(const struct exchange *exchange, const char *name)
{
    const char *escaped =
        MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, name);

    if (!escaped)
        return NULL;

    char *value = mem_strdup(escaped);
    size_t size = MHD_http_unescape(value);
    if (size == strlen(value))
        return value;
    free(value);
    return NULL;
}

void exchange_reply_text(struct exchange *exchange, unsigned status, const char *type,
                         struct span text)
{
    exchange->status = status;
    exchange->response =
        MHD_create_response_from_buffer(text.size, (void *)text.data, MHD_RESPMEM_MUST_COPY);
    if (text.size)
        MHD_add_response_header(exchange->response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    /* A connection's deadline would fall in the middle of some later request. */
    if (exchange->listener != LISTENER_LOCAL)
        MHD_add_response_header(exchange->response, MHD_HTTP_HEADER_CONNECTION, "close");
    if (exchange->suspended) {
        exchange->suspended = false;
        MHD_resume_connection(exchange->connection);
        timer_start(&exchange->server->timer, 0, run);
    }
}

void exchange_reply(struct exchange *exchange, unsigned status, cJSON *json)
{
    auto_buf struct buf text = {0};

    if (json) {
        json_print(&text, json, false);
        buf_add_text(&text, "\n");
        cJSON_Delete(json);
    }
    exchange_reply_text(exchange, status, "application/json", buf_span(&text));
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

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static bool is_from_root(struct MHD_Connection *connection)
{
    int socket = socket_of(connection);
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

static size_t max_body(const struct exchange *exchange)
{
    return exchange->listener == LISTENER_LOCAL ? MAX_LOCAL_BODY : MAX_TCP_BODY;
}

static void refuse_body(struct exchange *exchange)
{
    exchange_fail(exchange, MHD_HTTP_CONTENT_TOO_LARGE, "too_large", "a body may be %s at most",
                  size_format(max_body(exchange)).text);
}

static void admit(struct exchange *exchange, const char *method, const char *path)
{
    const char *length = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
    unsigned lengths = 0;

    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, count_lengths, &lengths);
    if (exchange->listener == LISTENER_LOCAL && !is_from_root(exchange->connection))
        exchange_fail(exchange, MHD_HTTP_FORBIDDEN, "forbidden", "only root may use this socket");
    else if (lengths > 1)
        exchange_fail(exchange, MHD_HTTP_BAD_REQUEST, "bad_request",
                      "the request gives its length twice");
    else if (length && strtoull(length, NULL, 10) > max_body(exchange))
        refuse_body(exchange);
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
        *exchange = (struct exchange){.services = server->services,
                                      .listener = server->listener,
                                      .server = server,
                                      .connection = connection};
        admit(exchange, method, path);
    } else if (*part_size) {
        exchange->received += *part_size;
        if (exchange->received <= max_body(exchange))
            buf_add(&exchange->body, part, *part_size);
        *part_size = 0;
        return exchange->received <= MAX_RECEIVED ? MHD_YES : MHD_NO;
    } else if (!exchange->handled) {
        exchange->handled = true;
        if (exchange->received > max_body(exchange))
            refuse_body(exchange);
        else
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

static void on_connection(void *owner, struct MHD_Connection *connection, void **client,
                          enum MHD_ConnectionNotificationCode code)
{
    struct server *server = owner;

    if (code == MHD_CONNECTION_NOTIFY_STARTED && server->listener != LISTENER_LOCAL)
        *client = clients_add(&server->clients, socket_of(connection));
    else if (code == MHD_CONNECTION_NOTIFY_CLOSED && *client)
        clients_remove(*client);
}

/* With a socket of -1, the daemon listens nowhere. */
static struct MHD_Daemon *start_daemon(struct server *server, int socket,
                                       const struct tls_identity *tls)
{
    struct MHD_OptionItem socket_options[] = {
        {socket >= 0 ? MHD_OPTION_LISTEN_SOCKET : MHD_OPTION_END, socket, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    struct MHD_OptionItem tls_options[] = {
        {tls->certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, tls->certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, tls->key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_VERSIONS},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME;

    if (tls->certificate)
        flags |= MHD_USE_TLS;
    if (socket < 0)
        flags |= MHD_USE_NO_LISTEN_SOCKET;
    return MHD_start_daemon(
        flags, 0, NULL, NULL, on_request, server, MHD_OPTION_ARRAY, socket_options,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, server, MHD_OPTION_UNESCAPE_CALLBACK, keep_escaped, NULL,
        MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
        IDLE_TIMEOUT_SECONDS, MHD_OPTION_ARRAY, tls_options, MHD_OPTION_END);
}

bool server_can_use(const struct tls_identity *tls)
{
    struct MHD_Daemon *daemon = start_daemon(NULL, -1, tls);

    if (daemon)
        MHD_stop_daemon(daemon);
    return daemon != NULL;
}

struct server *server_start(int socket, enum listener listener, const struct services *services,
                            struct err *e)
{
    static const struct tls_identity plain;
    struct server *server = mem_new(struct server);

    server->services = services;
    server->listener = listener;
    TAILQ_INIT(&server->clients.open);
    server->daemon = start_daemon(server, socket,
                                  listener == LISTENER_LOCAL ? &plain : &services->settings->tls);
    if (!server->daemon) {
        (void)err_sys(e, "cannot start the HTTP server");
        free(server);
        return NULL;
    }
    watch_start(&server->watch,
                MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                UV_READABLE, on_ready);
    return server;
}

void server_retire(struct server *server)
{
    MHD_quiesce_daemon(server->daemon);
    server->retired = true;
    timer_start(&server->timer, 0, run);
}
