#include "client.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

#include "io.h"
#include "state.h"

#define MAX_REPLY (256 * MiB)
#define RESTART_WAIT_MS 30000
#define RETRY_US 50000

struct sockaddr_un client_address(int state)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" STATE_SOCKET, state);
    return address;
}

static int connect_to_daemon(struct err *e)
{
    const char *url = getenv("SANDBOXD_URL");

    if (url && *url)
        return err_set(e, ENOTSUP, "this version cannot reach a remote daemon; unset SANDBOXD_URL");

    auto_fd state = open(state_path(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    const struct sockaddr_un address = client_address(state);
    auto_fd connection = state < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (connection >= 0 &&
        connect(connection, (const struct sockaddr *)&address, sizeof address) == 0)
        return fd_take(&connection);
    if (errno == EACCES)
        return err_set(e, EACCES, "only root may talk to the daemon; run this with sudo");
    if (errno == ENOENT || errno == ECONNREFUSED)
        return err_set(e, errno, "no daemon is running on %s; start one with `sandboxd serve`",
                       state_path());
    return err_sys(e, "cannot reach the daemon at %s/" STATE_SOCKET, state_path());
}

static void add_path(struct buf *request, const char *route, const char *subject)
{
    for (; *route; route++) {
        if (*route != '*')
            buf_add(request, route, 1);
        for (const char *at = subject; *route == '*' && *at; at++)
            buf_printf(request, isalnum((unsigned char)*at) ? "%c" : "%%%02X", (unsigned char)*at);
    }
}

static cJSON *read_reply(const struct buf *reply, struct err *e)
{
    const char *text = buf_text(reply), *body = strstr(text, "\r\n\r\n");

    if (!body || strncmp(text, "HTTP/1.", 7) != 0) {
        err_set(e, EPROTO, "the daemon stopped before it answered; try again");
        return NULL;
    }
    body += 4;

    const char *status = text + strlen("HTTP/1.x ");
    cJSON *json = *body ? json_parse(span_of(body), JSON_FOREIGN, e) : cJSON_CreateNull();
    if (!json) {
        err_wrap(e, "the daemon's reply is malformed");
    } else if (status[0] != '2') {
        const char *message = json_get_text(json_get(json, "error"), "message");

        err_set(e, strncmp(status, "404", 3) == 0 ? CLIENT_NOT_FOUND : EREMOTE, "%s",
                message ? message : "the daemon refused the request");
        json_drop(&json);
        return NULL;
    }
    return json;
}

/* In HTTP/1.0, a reply is all that comes before the end of the connection. */
cJSON *client_call(const char *method, const char *route, const char *subject, struct err *e)
{
    auto_fd connection = connect_to_daemon(e);
    auto_buf struct buf request = {0};
    auto_buf struct buf reply = {0};

    if (connection < 0)
        return NULL;
    buf_printf(&request, "%s ", method);
    add_path(&request, route, subject);
    buf_add_text(&request, " HTTP/1.0\r\n\r\n");
    if (io_send(connection, request.data, request.size, NULL) < 0 ||
        io_read_all(connection, MAX_REPLY, &reply) < 0) {
        err_sys(e, "cannot talk to the daemon");
        return NULL;
    }
    return read_reply(&reply, e);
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
    return e->code == EREMOTE || e->code == CLIENT_NOT_FOUND;
}
