/* Checks a request before anything acts on it. Its sender is unprivileged, and not trusted. */
#include <fcntl.h>

#include "launcher.h"
#include "state/permits.h"

#define TERMINATED(field) (memchr(field, '\0', sizeof(field)) != NULL)

static bool within(uint64_t value, uint64_t least, uint64_t most)
{
    return value >= least && value <= most;
}

static bool limits_valid(const struct launcher_request *request)
{
    return within(request->millicores, LIMIT_MIN_MILLICORES, LIMIT_MAX_MILLICORES) &&
           within(request->memory, LIMIT_MIN_MEMORY, LIMIT_MAX_MEMORY) &&
           request->shm <= LIMIT_MAX_MEMORY &&
           within(request->pids, LIMIT_MIN_PIDS, LIMIT_MAX_PIDS);
}

static bool mounts_valid(const struct launcher_request *request)
{
    if (request->mount_count > (request->verb == LAUNCHER_MAKE_LAYER ? 0 : COUNT(request->mounts)))
        return false;
    if (request->mount_owner >= IDS_PER_SANDBOX)
        return false;
    for (size_t i = 0; i < request->mount_count; i++) {
        const struct launcher_mount *mount = &request->mounts[i];

        if (!TERMINATED(mount->source) || !TERMINATED(mount->target) ||
            (mount->is_volume ? !id_valid(mount->source) || !strcmp(mount->source, request->id)
                              : mount->source[0] != '/' && mount->writable) ||
            mount->target[0] != '/' || !mount->target[1])
            return false;
    }
    return true;
}

static bool syscalls_valid(const struct launcher_syscalls *syscalls)
{
    for (size_t i = 0; i < LAUNCHER_MAX_SYSCALLS; i++)
        if (!TERMINATED(syscalls->allow[i]) || !TERMINATED(syscalls->deny[i]))
            return false;
    return syscalls->allow_count <= LAUNCHER_MAX_SYSCALLS &&
           syscalls->deny_count <= LAUNCHER_MAX_SYSCALLS;
}

static bool disk_valid(const struct launcher_request *request)
{
    bool needs_layer = request->verb != LAUNCHER_MAKE_LAYER && request->verb != LAUNCHER_MAKE_DISK;

    if (!within(request->disk, LIMIT_MIN_DISK, LIMIT_MAX_DISK) ||
        !within(request->layer_count, needs_layer, LAUNCHER_MAX_LAYERS))
        return false;
    for (size_t i = 0; i < request->layer_count; i++)
        if (!id_valid(request->layers[i]))
            return false;
    return true;
}

static const char *first_fault(const struct launcher_request *request, size_t size, size_t fd_count)
{
    if (size != sizeof *request)
        return "size";
    if (!within(request->verb, LAUNCHER_CREATE, LAUNCHER_TRIM))
        return "verb";

    bool makes_layer = request->verb == LAUNCHER_MAKE_LAYER;
    if (fd_count != (makes_layer ? 4 : 1))
        return "number of descriptors";
    if (!id_valid(request->id))
        return "id";
    bool makes_disk = request->verb == LAUNCHER_MAKE_DISK;
    if (request->verb == LAUNCHER_SNAPSHOT || ((makes_layer || makes_disk) && *request->source)
            ? !id_valid(request->source) || strcmp(request->source, request->id) == 0
            : *request->source != '\0')
        return "source";
    if ((*request->seed && !id_valid(request->seed)) ||
        (*request->base && (!id_valid(request->base) || !strcmp(request->base, request->id))))
        return "seed or base";
    if (!mounts_valid(request))
        return "mount";
    if (makes_disk && !disk_valid(request))
        return "disk size or layer";

    bool starts = request->verb == LAUNCHER_CREATE || request->verb == LAUNCHER_WAKE ||
                  makes_layer || request->verb == LAUNCHER_WARM || request->verb == LAUNCHER_KEEP;
    if ((starts || request->verb == LAUNCHER_LIMIT) && !limits_valid(request))
        return "limit";
    if (!syscalls_valid(&request->syscalls))
        return "system call list";
    if (!starts)
        return NULL;
    if (request->verb != LAUNCHER_WAKE && !disk_valid(request))
        return "disk size or layer";
    if (!TERMINATED(request->tool))
        return "tool";
    return NULL;
}

int request_check(const struct launcher_request *request, size_t size, size_t fd_count,
                  struct err *e)
{
    if (size >= sizeof request->version && request->version != LAUNCHER_VERSION)
        return err_set(e, EPROTO,
                       "the request has version %u, and this launcher reads version %d; restart "
                       "sandboxd to finish its upgrade",
                       request->version, LAUNCHER_VERSION);

    const char *fault = first_fault(request, size, fd_count);
    return fault ? err_set(e, EBADMSG, "the launcher refuses a request with a bad %s", fault) : 0;
}

int request_permit(const struct task *task, int dir, struct err *e)
{
    const struct launcher *launcher = task->launcher;
    auto_buf struct buf needed = {0};
    auto_buf struct buf held = {0};

    permits_add_needed(&needed, task->request);
    if (!needed.size)
        return 0;
    if (!launcher->private && (permits_add_stored(&held, LAUNCHER_FD_STATE, ".", e) < 0 ||
                               permits_add_stored(&held, dir, ".", e) < 0))
        return -1;

    const char *missing =
        permits_first_missing(&needed, launcher->private ? &launcher->permits : &held);
    if (missing)
        return err_set(e, EPERM,
                       "no policy of this host's lets a sandbox %s; add one to the settings and "
                       "reload, or give its file to `sandboxd create --policy`",
                       missing);

    /* The sandbox keeps them for life, whatever becomes of its policy. */
    auto_buf struct buf own = {0};
    if (permits_add_stored(&own, dir, ".", e) < 0)
        return -1;
    if (!permits_first_missing(&needed, &own))
        return 0;

    auto_fd file = openat(dir, PERMITS_FILE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (file < 0 || io_write_all(file, needed.data, needed.size) < 0)
        return err_sys(e, "note them");
    return 0;
}

bool request_next(int socket, struct launcher_request *request, struct io_fds *fds)
{
    for (;;) {
        ssize_t size = io_receive(socket, request, sizeof *request, fds);
        struct err e = {0};

        if (fds->count == 0 && size <= 0 && io_peer_is_gone(socket))
            return false;
        if (fds->count == 0)
            continue;
        if (request_check(request, (size_t)size, fds->count, &e) == 0)
            return true;
        task_reply(fds->items[0], &e);
        io_fds_close(fds);
    }
}
