/* Requests to the launcher from an event loop. */
#pragma once

#include "base/list.h"
#include "loop/loop.h"
#include "protocol/launcher.h"

struct launch_queue {
    int launcher;
    TAILQ_HEAD(, launch) unsent;
    struct watch writable;
    size_t starts;     /* of sandboxes, that are under way */
    bool copies_disks; /* as the last reply said */
};

/* Embed it, and start it as {0} but for the callback. */
struct launch {
    /* `failure` is NULL on success, and the handles are then the callback's to keep or close. */
    void (*done)(struct launch *launch, enum launcher_verb verb, const struct err *failure,
                 const struct launcher_reply *reply, struct io_fds *handles);
    enum launcher_verb verb; /* 0 unless a request is out */

    /* The rest is the module's own. */
    struct launch_queue *queue;
    struct launcher_request *request; /* NULL once it has been sent */
    int streams[3];
    int socket;
    struct watch reply;
    TAILQ_ENTRY(launch) link;
};

void launch_queue_init(struct launch_queue *queue, int launcher);
/* Closes the socket, if it has one. No request may be waiting, but for one that is calling back. */
void launch_queue_close(struct launch_queue *queue);

/* Takes the request over, and the layer tool's three `streams` unless that is NULL. */
void launch_start(struct launch *launch, struct launch_queue *queue,
                  struct launcher_request *request, const int *streams);
/* A request that has been sent is still carried out, but for the layer tool, which is ended. */
void launch_abandon(struct launch *launch);
