#include "dial.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/un.h>

#include "base/io.h"
#include "sandbox/channel.h"
#include "sandbox/services.h"

#define ANSWER_TIMEOUT_MS 30000
/* How long after a start the entry command may take to open its port. */
#define OPENING_MS 30000
#define RETRY_MS 50

static void ask_runner(struct dial *dial, uint32_t ip_version);

static void drop_socket(struct dial *dial)
{
    watch_stop(&dial->watch);
    timer_stop(&dial->timer);
    /* Whatever the runner has set, close() must not wait. */
    if (dial->socket >= 0)
        setsockopt(dial->socket, SOL_SOCKET, SO_LINGER, &(struct linger){dial->resets, 0},
                   sizeof(struct linger));
    fd_drop(&dial->socket);
}

static void on_unanswered(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, timer);

    dial->failed(
        dial, err_new(ETIME, "port %u does not answer; the sandbox or its server may be overloaded",
                      dial->port));
}

static void on_retry(struct timer *timer)
{
    ask_runner(CONTAINER_OF(timer, struct dial, timer), 4);
}

static void try_next(struct dial *dial)
{
    uint64_t started_ms = dial->user.sandbox->facts.run_started_ms;

    drop_socket(dial);
    if (dial->ip_version == 4) {
        ask_runner(dial, 6);
    } else if (dial->has_services && clock_wall_ms() - started_ms < OPENING_MS) {
        timer_start(&dial->timer, RETRY_MS, on_retry);
    } else {
        dial->failed(dial,
                     err_new(PORT_CLOSED,
                             "nothing listens on port %u of the sandbox; start a server there",
                             dial->port));
    }
}

static int get_option(int socket, int name)
{
    int value = -1;

    getsockopt(socket, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static void on_settled(struct watch *watch, int events)
{
    struct dial *dial = CONTAINER_OF(watch, struct dial, watch);
    int failure = get_option(dial->socket, SO_ERROR);

    /* These two errors come only after connecting, and what the server sent can still be read. */
    if (failure && failure != ECONNRESET && failure != EPIPE) {
        try_next(dial);
        return;
    }
    watch_stop(watch);
    timer_stop(&dial->timer);
    setsockopt(dial->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    dial->connected(dial);
}

static int receive_socket(int runner, struct err *e)
{
    char bytes[sizeof(struct err) + 64];
    struct wire_frame frame;
    struct io_fds fds;
    ssize_t got = io_receive(runner, bytes, sizeof bytes, &fds);
    bool is_whole =
        got > 0 && wire_next((struct span){bytes, (size_t)got}, sizeof bytes, &frame) > 0;

    if (is_whole && frame.type == RUNNER_SOCKET && fds.count == 1 &&
        get_option(fds.items[0], SO_TYPE) == SOCK_STREAM &&
        get_option(fds.items[0], SO_PROTOCOL) == IPPROTO_TCP)
        return fds.items[0];
    io_fds_close(&fds);
    if (!is_whole || frame.type != RUNNER_FAILED)
        return err_set(e, SANDBOX_DIED, "the sandbox gave no connection; try again");
    wire_get_u32(&frame);
    return err_set(e, PORT_CLOSED, "%s", wire_get_text(&frame));
}

static void on_answer(struct watch *watch, int events)
{
    struct dial *dial = CONTAINER_OF(watch, struct dial, watch);
    struct err e = {0};
    int connection = receive_socket(dial->socket, &e);

    watch_stop(watch);
    fd_drop(&dial->socket);
    dial->socket = connection;
    if (connection >= 0)
        watch_start(watch, connection, UV_WRITABLE, on_settled);
    else if (dial->ip_version == 6) /* the host may have no IPv6 */
        try_next(dial);
    else
        dial->failed(dial, &e);
}

/* Not through a channel, which would drop the descriptor that comes with the answer. */
static void ask_runner(struct dial *dial, uint32_t ip_version)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    auto_buf struct buf request = {0};
    struct err e = {0};

    request_begin(&request, RUNNER_CONNECT);
    wire_put_u32(&request, dial->ip_version = ip_version);
    wire_put_u32(&request, dial->port);
    wire_end(&request, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d",
             dial->user.sandbox->handles[HANDLE_SOCKET]);
    dial->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (dial->socket < 0 ||
        connect(dial->socket, (const struct sockaddr *)&address, sizeof address) < 0) {
        err_sys(&e, "cannot reach the sandbox");
        dial->failed(dial, &e);
        return;
    }
    /* If this fails the runner has hung up, and its answer says why. */
    io_send(dial->socket, request.data, request.size, NULL);
    watch_start(&dial->watch, dial->socket, UV_READABLE, on_answer);
    timer_start(&dial->timer, ANSWER_TIMEOUT_MS, on_unanswered);
}

static void on_ready(struct sandbox_user *user)
{
    ask_runner(CONTAINER_OF(user, struct dial, user), 4);
}

static void on_lost(struct sandbox_user *user, const struct err *why)
{
    struct dial *dial = CONTAINER_OF(user, struct dial, user);

    dial->failed(dial, why);
}

void dial_start(struct dial *dial, struct entry *entry, uint16_t port)
{
    dial->socket = -1;
    dial->port = port;
    dial->has_services = sandbox_service_count(entry->sandbox) > 0;
    dial->user = (struct sandbox_user){.ready = on_ready, .lost = on_lost};
    sandbox_enter(entry->sandbox, &dial->user);
}

void dial_close(struct dial *dial)
{
    drop_socket(dial);
    sandbox_leave(&dial->user);
}
