#include "sandbox/launch.h"

#include "state/programs.h"

static bool is_start(enum launcher_verb verb)
{
    return verb == LAUNCHER_CREATE || verb == LAUNCHER_WAKE;
}

static void dequeue(struct launch *launch)
{
    TAILQ_REMOVE(&launch->queue->unsent, launch, link);
    free(launch->request);
    launch->request = NULL;
    for (size_t i = 0; i < COUNT(launch->streams); i++)
        fd_drop(&launch->streams[i]);
}

void launch_abandon(struct launch *launch)
{
    if (!launch->verb)
        return;
    if (launch->request)
        dequeue(launch);
    watch_stop(&launch->reply);
    fd_drop(&launch->socket);
    launch->queue->starts -= is_start(launch->verb);
    launch->verb = 0;
}

static void finish(struct launch *launch, const struct err *failure,
                   const struct launcher_reply *reply, struct io_fds *handles)
{
    enum launcher_verb verb = launch->verb;

    launch_abandon(launch);
    launch->done(launch, verb, failure, reply, handles);
}

static void on_reply(struct watch *watch, int events)
{
    struct launch *launch = CONTAINER_OF(watch, struct launch, reply);
    struct launcher_reply reply;
    struct io_fds handles;
    struct err e = {0};

    bool has_failed = launcher_receive(launch->socket, &reply, &handles, &e) < 0;
    if (!has_failed)
        launch->queue->copies_disks = reply.copies_disks;
    finish(launch, has_failed ? &e : NULL, &reply, &handles);
}

static void send_requests(struct watch *watch, int events)
{
    struct launch_queue *queue = CONTAINER_OF(watch, struct launch_queue, writable);

    for (struct launch *launch; (launch = TAILQ_FIRST(&queue->unsent));) {
        struct err e = {0};

        launch->socket = launcher_send(queue->launcher, launch->request, launch->streams,
                                       launch->streams[0] < 0 ? 0 : COUNT(launch->streams), &e);
        if (launch->socket < 0 && e.code == EAGAIN)
            return;
        dequeue(launch);
        if (launch->socket < 0)
            finish(launch, &e, NULL, NULL);
        else
            watch_start(&launch->reply, launch->socket, UV_READABLE, on_reply);
    }
    watch_stop(&queue->writable);
}

void launch_start(struct launch *launch, struct launch_queue *queue,
                  struct launcher_request *request, const int *streams)
{
    *launch = (struct launch){.done = launch->done,
                              .verb = request->verb,
                              .queue = queue,
                              .request = request,
                              .streams = {-1, -1, -1},
                              .socket = -1};
    if (streams)
        memcpy(launch->streams, streams, sizeof launch->streams);
    queue->starts += is_start(launch->verb);
    TAILQ_INSERT_TAIL(&queue->unsent, launch, link);
    watch_start(&queue->writable, queue->launcher, UV_WRITABLE, send_requests);
}

void launch_queue_init(struct launch_queue *queue, int launcher)
{
    *queue = (struct launch_queue){.launcher = launcher};
    TAILQ_INIT(&queue->unsent);
}

void launch_queue_close(struct launch_queue *queue)
{
    watch_stop(&queue->writable);
    fd_drop(&queue->launcher);
}
