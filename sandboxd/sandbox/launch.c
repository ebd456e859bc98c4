#include "launch.h"

#include <stdio.h>

#include "programs.h"

#define COPY(field, text) snprintf(field, sizeof(field), "%s", text)

static uint32_t copy_names(char (*names)[LAUNCHER_MAX_SYSCALL_NAME], const struct strings *list)
{
    for (size_t i = 0; i < list->count && i < LAUNCHER_MAX_SYSCALLS; i++)
        COPY(names[i], list->items[i]);
    return (uint32_t)list->count;
}

/* A list that is too long keeps its true count, for the launcher to refuse. */
static void describe(struct launcher_request *request, const struct policy *policy,
                     const struct image *image)
{
    request->millicores = policy->resources.millicores;
    request->memory = policy->resources.memory;
    request->pids = policy->resources.pids;
    request->disk = policy->resources.disk;
    request->sudo = policy->sudo;
    request->mount_count = (uint32_t)policy->mount_count;
    for (size_t i = 0; i < policy->mount_count && i < LAUNCHER_MAX_MOUNTS; i++) {
        COPY(request->mounts[i].source, policy->mounts[i].source);
        COPY(request->mounts[i].target, policy->mounts[i].target);
        request->mounts[i].writable = policy->mounts[i].writable;
    }
    request->syscalls.allow_count = copy_names(request->syscalls.allow, &policy->syscalls.allow);
    request->syscalls.deny_count = copy_names(request->syscalls.deny, &policy->syscalls.deny);
    request->layer_count = (uint32_t)image->layers.count;
    for (size_t i = 0; i < image->layers.count && i < LAUNCHER_MAX_LAYERS; i++)
        COPY(request->layers[i], image->layers.items[i]);
}

static void add_shares(struct launcher_request *request, const struct strings *shares)
{
    for (size_t i = 0; i < shares->count; i += 2, request->mount_count++) {
        if (request->mount_count < COUNT(request->mounts)) {
            COPY(request->mounts[request->mount_count].source, shares->items[i]);
            COPY(request->mounts[request->mount_count].target, shares->items[i + 1]);
        }
    }
}

static void finish(struct launch *launch, const struct err *failure,
                   const struct launcher_reply *reply, struct io_fds *handles)
{
    enum launcher_verb verb = launch->verb;

    watch_stop(&launch->reply);
    fd_drop(&launch->socket);
    launch->verb = 0;
    sandbox_launched(launch->sandbox, verb, failure, reply, handles);
}

static void on_reply(struct watch *watch, int events)
{
    struct launch *launch = CONTAINER_OF(watch, struct launch, reply);
    struct launcher_reply reply;
    struct io_fds handles;
    struct err e = {0};

    finish(launch, launcher_receive(launch->socket, &reply, &handles, &e) < 0 ? &e : NULL, &reply,
           &handles);
}

static void send_requests(struct watch *watch, int events)
{
    struct sandbox_host *host = CONTAINER_OF(watch, struct sandbox_host, writable);

    for (struct launch *launch; (launch = TAILQ_FIRST(&host->unsent));) {
        struct launcher_request request = {.verb = launch->verb};
        struct err e = {0};

        COPY(request.id, launch->sandbox->id);
        describe(&request, launch->sandbox->policy, &launch->sandbox->image);
        add_shares(&request, &launch->sandbox->shares);
        launch->socket = launcher_send(host->launcher, &request, NULL, 0, &e);
        if (launch->socket < 0 && e.code == EAGAIN)
            return;
        TAILQ_REMOVE(&host->unsent, launch, link);
        if (launch->socket < 0)
            finish(launch, &e, NULL, NULL);
        else
            watch_start(&launch->reply, launch->socket, UV_READABLE, on_reply);
    }
    watch_stop(&host->writable);
}

void launch_start(struct sandbox *sandbox, enum launcher_verb verb)
{
    struct sandbox_host *host = sandbox->host;

    sandbox->launch = (struct launch){.sandbox = sandbox, .verb = verb, .socket = -1};
    TAILQ_INSERT_TAIL(&host->unsent, &sandbox->launch, link);
    watch_start(&host->writable, host->launcher, UV_WRITABLE, send_requests);
}

void launch_abandon(struct sandbox *sandbox)
{
    struct launch *launch = &sandbox->launch;

    if (!launch->verb)
        return;
    if (launch->socket < 0)
        TAILQ_REMOVE(&sandbox->host->unsent, launch, link);
    watch_stop(&launch->reply);
    fd_drop(&launch->socket);
    launch->verb = 0;
}

void sandbox_host_init(struct sandbox_host *host, int launcher)
{
    *host = (struct sandbox_host){.launcher = launcher};
    TAILQ_INIT(&host->unsent);
}

int sandbox_try(int state, const struct policy *policy, struct err *e)
{
    struct launcher_request request = {.verb = LAUNCHER_CREATE};
    struct private_launcher launcher;
    struct image image = {0};

    if (image_find(state, policy->image, &image, e) < 0)
        return -1;
    id_generate(request.id);
    describe(&request, policy, &image);
    image_free(&image);
    if (private_launcher_start(state, &launcher, e) < 0)
        return -1;

    int result = private_launcher_call(&launcher, &request, NULL, 0, e);
    private_launcher_finish(&launcher);
    return result < 0 ? err_wrap(e, "cannot start a sandbox") : 0;
}
