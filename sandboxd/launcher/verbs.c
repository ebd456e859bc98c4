/* What a worker does for each verb of protocol/launcher.h. */
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include "disk.h"
#include "protocol/layer_tool.h"
#include "sandbox_dir.h"
#include "spawn.h"
#include "state/disk_pool.h"
#include "state/layers.h"
#include "state/permits.h"

#define DISK_MISSING "its disk is missing; restore it, or let `sandboxd rm` give the sandbox up"

struct outcome {
    struct launcher_reply reply;
    struct io_fds handles;
};

/* Clears up after a failure, and keeps that failure's error. */
static void undo(const struct task *task, const struct sandbox_dir *sandbox, bool with_disk)
{
    if (sandbox_dir_end_run(sandbox, NULL, &(struct err){0}) == 0 && with_disk)
        sandbox_dir_delete(sandbox, task->launcher->layers, &(struct err){0});
}

int task_make_disk(const struct task *task, const struct sandbox_dir *sandbox, struct err *e)
{
    const struct launcher *launcher = task->launcher;
    const struct launcher_request *request = task->request;
    auto_strings struct strings layers = {0};

    for (size_t i = 0; i < request->layer_count; i++)
        strings_add(&layers, request->layers[i]);
    if (sandbox_dir_set_layers(sandbox, launcher->layers, &layers, e) < 0)
        return -1;
    if (*request->seed) {
        auto_fd seed = layer_open_disk(launcher->layers, request->seed);
        /* Only root may have a layer written to. */
        bool takes = request->takes_disk && launcher->private;

        if (seed < 0 || (takes && disk_file_link(seed, sandbox_dir_disk(sandbox)) < 0))
            return err_sys(e, "open layer %s", request->seed);
        return takes ? 0 : disk_copy(seed, request->disk, sandbox_dir_disk(sandbox), e);
    }
    /* A disk that never outlives a crash has no use for a journal. */
    bool journal = !launcher->private && (!makes_layer(task) || request->stays_disk);
    return disk_create(launcher->templates, request->disk, journal, sandbox_dir_disk(sandbox), e);
}

static int attach(const struct task *task, const struct sandbox_dir *sandbox,
                  struct outcome *outcome, struct err *e)
{
    if (sandbox_dir_attach(sandbox, &outcome->reply, &outcome->handles, e) < 0)
        return -1;
    if (volumes_visit(task, false, &outcome->reply, e) == 0)
        return 0;
    io_fds_close(&outcome->handles);
    return -1;
}

/* Its processes could not die on a volume that is frozen. */
static int end_run(const struct task *task, const struct sandbox_dir *sandbox,
                   struct launcher_reply *reply, struct err *e)
{
    disk_pool_tend_headroom(LAUNCHER_FD_STATE);
    if (volumes_visit(task, false, NULL, e) < 0 ||
        sandbox_dir_end_run(sandbox, &reply->cpu_ms, e) < 0)
        return -1;
    /* As for its own disk, an error in writing out is no reason to keep the sandbox from ending. */
    volumes_visit(task, true, NULL, &(struct err){0});
    return 0;
}

static int start(const struct task *task, const struct sandbox_dir *sandbox,
                 struct outcome *outcome, struct err *e)
{
    bool new_disk = !sandbox_dir_has_disk(sandbox);

    if (!new_disk) {
        if (attach(task, sandbox, outcome, e) == 0)
            return 0;
        if (e->code != SANDBOX_NOT_RUNNING || sandbox_dir_end_run(sandbox, NULL, e) < 0)
            return -1;
        disk_move_to_pool(sandbox_dir_disk(sandbox));
    } else if (task->request->verb == LAUNCHER_WAKE) {
        return err_set(e, ENOENT, DISK_MISSING);
    }

    if ((new_disk && task_make_disk(task, sandbox, e) < 0) ||
        spawn_sandbox(task, sandbox, new_disk, NULL, NULL, e) < 0 ||
        attach(task, sandbox, outcome, e) < 0) {
        undo(task, sandbox, new_disk);
        return -1;
    }
    return 0;
}

/* Also gives up if whoever asked for the layer has gone. */
static int await_layer_tool(const struct task *task, int process, struct err *e)
{
    struct pollfd events[] = {{process, POLLIN, 0}, {task->fds.items[0], POLLRDHUP, 0}};
    siginfo_t end;

    if (poll(events, COUNT(events), -1) < 0 || !events[0].revents)
        return err_set(e, ECANCELED, "the layer is no longer wanted");
    if (waitid(P_PIDFD, (id_t)process, &end, WEXITED) < 0)
        return err_sys(e, "wait for the layer tool");
    if (end.si_code != CLD_EXITED)
        return err_set(e, PROGRAM_FAILED, "the layer tool was killed by signal %d", end.si_status);
    int code = end.si_status == LAYER_EXIT_NO_SPACE ? ENOSPC : PROGRAM_FAILED;
    return end.si_status ? err_set(e, code, "the layer tool failed") : 0;
}

static int run_layer_tool(const struct task *task, const struct sandbox_dir *sandbox,
                          struct launcher_reply *reply, struct err *e)
{
    auto_fd process = -1;

    if (task_make_disk(task, sandbox, e) < 0 ||
        spawn_sandbox(task, sandbox, true, &process, NULL, e) < 0)
        return -1;

    int result = await_layer_tool(task, process, e);
    return sandbox_dir_end_run(sandbox, &reply->cpu_ms, result < 0 ? &(struct err){0} : e)
               ?: result;
}

static int fill(const struct task *task, const struct sandbox_dir *sandbox,
                struct launcher_reply *reply, struct err *e)
{
    const struct launcher_request *request = task->request;

    if (makes_layer(task))
        return run_layer_tool(task, sandbox, reply, e);
    if (request->verb == LAUNCHER_SNAPSHOT)
        return sandbox_dir_copy(task, sandbox, reply, e);
    if (task_make_disk(task, sandbox, e) < 0)
        return -1;
    if (request->layer_count || *request->seed)
        return 0;
    return volume_furnish(sandbox, e) ?: sandbox_dir_await_disk(sandbox, e);
}

static int make_layer(const struct task *task, const struct sandbox_dir *sandbox,
                      struct launcher_reply *reply, struct err *e)
{
    const struct launcher_request *request = task->request;
    int layers = task->launcher->layers;

    if (sandbox_dir_has_disk(sandbox))
        return err_set(e, EEXIST, "a sandbox has the id %s", request->id);

    /* They go with the files, to a snapshot and on to the disk that a migration makes. */
    auto_free char *permits = mem_printf("%s/" PERMITS_FILE, request->source);
    if (*request->source && linkat(sandbox->home, permits, sandbox->dir, PERMITS_FILE, 0) < 0 &&
        errno != ENOENT && errno != EEXIST)
        return err_sys(e, "pass the permits on");

    int result = fill(task, sandbox, reply, e);
    if (result == 0 && reply->is_unchanged)
        return sandbox_dir_delete(sandbox, layers, e);
    reply->disk_bytes = disk_file_bytes(sandbox_dir_disk(sandbox));
    /* A caller that has gone may have asked for the deletion before the layer existed. */
    if (result == 0 && io_peer_is_gone(task->fds.items[0]))
        result = err_set(e, ECANCELED, "the layer is no longer wanted");
    if (result == 0)
        result = request->stays_disk || request->verb == LAUNCHER_MAKE_DISK
                     ? sandbox_dir_sync(sandbox, e)
                     : sandbox_dir_publish(sandbox, layers, e);
    if (result < 0)
        undo(task, sandbox, true);
    return result;
}

static int change_run(const struct task *task, const struct sandbox_dir *sandbox,
                      struct io_fds *listeners, struct err *e)
{
    struct run_note note;
    auto_fd process = sandbox_dir_open_runner(sandbox, &note, e);

    if (process < 0)
        return -1;
    if (task->request->verb == LAUNCHER_NETWORK)
        return network_open(process, listeners, e);
    return spawn_limit(task, &note, e);
}

static int perform(const struct task *task, const struct sandbox_dir *sandbox,
                   struct outcome *outcome, struct err *e)
{
    if (sandbox_dir_thaw(sandbox, e) < 0)
        return -1;
    switch (task->request->verb) {
    case LAUNCHER_CREATE:
    case LAUNCHER_WAKE:
    case LAUNCHER_KEEP:
        return start(task, sandbox, outcome, e);
    case LAUNCHER_ATTACH:
        return attach(task, sandbox, outcome, e);
    case LAUNCHER_STOP:
        if (end_run(task, sandbox, &outcome->reply, e) < 0)
            return -1;
        disk_compact(sandbox_dir_disk(sandbox));
        outcome->reply.disk_bytes = disk_file_bytes(sandbox_dir_disk(sandbox));
        return sandbox_dir_sync(sandbox, e);
    case LAUNCHER_DELETE:
        if (end_run(task, sandbox, &outcome->reply, e) < 0)
            return -1;
        return sandbox_dir_delete(sandbox, task->launcher->layers, e);
    case LAUNCHER_LIMIT:
        if (request_permit(task, sandbox->dir, e) < 0)
            return -1;
        return change_run(task, sandbox, &outcome->handles, e);
    case LAUNCHER_NETWORK:
        return change_run(task, sandbox, &outcome->handles, e);
    case LAUNCHER_TRIM:
        return sandbox_dir_trim(sandbox, e);
    case LAUNCHER_MAKE_LAYER:
    case LAUNCHER_SNAPSHOT:
    case LAUNCHER_MAKE_DISK:
        return make_layer(task, sandbox, &outcome->reply, e);
    default:
        return err_set(e, EBADMSG, "unknown verb");
    }
}

void task_reply(int socket, const struct err *e)
{
    struct launcher_reply reply = {.error = *e};

    /* The descriptor is the sender's choice, and may be one that never takes a message. */
    if (poll(&(struct pollfd){socket, POLLOUT, 0}, 1, 0) > 0)
        io_send(socket, &reply, sizeof reply, NULL);
}

bool task_copies_disks(const struct task *task)
{
    return !task->launcher->has_reflinks && disk_pool_root() < 0;
}

void task_answer(const struct task *task, const struct sandbox_dir *sandbox)
{
    struct outcome outcome = {.reply.copies_disks = task_copies_disks(task)};
    struct err e = {0};

    if (perform(task, sandbox, &outcome, &e) < 0) {
        task_reply(task->fds.items[0], &e);
        return;
    }
    io_send(task->fds.items[0], &outcome.reply, sizeof outcome.reply, &outcome.handles);
    io_fds_close(&outcome.handles);
}

static int open_and_answer(const struct task *task, struct err *e)
{
    const struct launcher *launcher = task->launcher;
    const char *id = task->request->id;
    enum launcher_verb verb = task->request->verb;
    bool creates =
        verb == LAUNCHER_CREATE || (verb >= LAUNCHER_MAKE_LAYER && verb <= LAUNCHER_KEEP);
    auto_sandbox_dir struct sandbox_dir sandbox = SANDBOX_DIR_CLOSED;

    /* That would change a layer under those that use it, or take a layer pin's layers away. */
    if (creates && faccessat(launcher->layers, id, F_OK, 0) == 0)
        return err_set(e, EEXIST, "a layer has the id %s", id);
    if (sandbox_dir_clear(launcher->warm, id, SANDBOX_DIR_EXISTING, launcher->layers, e) < 0)
        return -1;
    if (verb == LAUNCHER_WARM)
        return warm_serve(task, e);
    if (sandbox_dir_open(&sandbox, launcher->home, id,
                         creates ? SANDBOX_DIR_CREATE : SANDBOX_DIR_EXISTING, e) == 0)
        task_answer(task, &sandbox);
    else if (e->code != ENOENT || creates)
        return -1;
    else if (verb == LAUNCHER_STOP || verb == LAUNCHER_DELETE)
        io_send(task->fds.items[0],
                &(struct launcher_reply){.copies_disks = task_copies_disks(task)},
                sizeof(struct launcher_reply), NULL);
    else
        return err_set(e, verb == LAUNCHER_ATTACH ? SANDBOX_NOT_RUNNING : ENOENT, DISK_MISSING);
    return 0;
}

void task_run(const struct task *task)
{
    struct err e = {0};

    if (open_and_answer(task, &e) < 0)
        task_reply(task->fds.items[0], &e);
}
