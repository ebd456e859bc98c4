#include "sandbox_dir.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "protocol/runner.h"
#include "state/layers.h"
#include "state/permits.h"

#define RUN "run"
#define SOCKET RUNNER_SOCKET_FILE
#define RUN_VERSION 1

static int remove_file(const struct sandbox_dir *sandbox, const char *name, struct err *e)
{
    if (unlinkat(sandbox->dir, name, 0) < 0 && errno != ENOENT)
        return err_sys(e, "remove the sandbox's file %s", name);
    return 0;
}

int sandbox_dir_delete(const struct sandbox_dir *sandbox, int layers, struct err *e)
{
    auto_strings struct strings ids = {0};

    if (disk_file_remove(sandbox_dir_disk(sandbox)) < 0)
        return err_sys(e, "remove the sandbox's disk");
    if (sandbox_dir_get_layers(sandbox, &ids, e) < 0 && e->code != ENOENT && e->code != EUCLEAN)
        return -1;
    for (size_t i = 0; i < ids.count; i++)
        layer_release(layers, ids.items[i], LAYER_USER_SANDBOX, sandbox->id);
    if (remove_file(sandbox, SANDBOX_DIR_LAYERS, e) < 0 ||
        remove_file(sandbox, PERMITS_FILE, e) < 0)
        return -1;
    if (unlinkat(sandbox->home, sandbox->id, AT_REMOVEDIR) < 0)
        return err_sys(e, "remove the sandbox's directory");
    return 0;
}

int sandbox_dir_clear(int home, const char *id, enum sandbox_dir_access access, int layers,
                      struct err *e)
{
    auto_sandbox_dir struct sandbox_dir sandbox = SANDBOX_DIR_CLOSED;

    if (sandbox_dir_open(&sandbox, home, id, access, e) < 0)
        return e->code == ENOENT || e->code == EAGAIN ? 0 : -1;
    return sandbox_dir_end_run(&sandbox, NULL, e) < 0 ? -1
                                                      : sandbox_dir_delete(&sandbox, layers, e);
}

int sandbox_dir_set_layers(const struct sandbox_dir *sandbox, int layers, const struct strings *ids,
                           struct err *e)
{
    if (sandbox_dir_list_layers(sandbox, ids, e) < 0)
        return -1;
    for (size_t i = 0; i < ids->count; i++)
        if (layer_use(layers, ids->items[i], LAYER_USER_SANDBOX, sandbox->id, e) < 0)
            return -1;
    return 0;
}

int sandbox_dir_publish(const struct sandbox_dir *sandbox, int layers, struct err *e)
{
    auto_free char *line = mem_printf("%s\n", sandbox->id);

    if (sandbox_dir_write(sandbox, SANDBOX_DIR_LAYERS, O_APPEND, span_of(line)) < 0)
        return err_sys(e, "note the new layer");
    if (sandbox_dir_sync_notes(sandbox, e) < 0)
        return -1;
    return layer_publish(layers, sandbox->id, sandbox_dir_disk(sandbox), e);
}

int sandbox_dir_note_run(const struct sandbox_dir *sandbox, struct run_note *note, struct err *e)
{
    note->version = RUN_VERSION;
    if (sandbox_dir_write(sandbox, RUN, 0, (struct span){(const char *)note, sizeof *note}) < 0)
        return err_sys(e, "note the sandbox's process");
    return 0;
}

int sandbox_dir_read_note(const struct sandbox_dir *sandbox, struct run_note *note, struct err *e)
{
    auto_fd file = openat(sandbox->dir, RUN, O_RDONLY | O_CLOEXEC);
    ssize_t got = file < 0 ? -1 : read(file, note, sizeof *note);

    if (got < 0 && errno != ENOENT)
        return err_sys(e, "read the note of the sandbox's process");
    if (got >= (ssize_t)sizeof note->version && note->version > RUN_VERSION)
        return err_set(e, EPROTO, "a newer sandboxd started this sandbox; stop it with that one");
    return got == sizeof *note && note->version == RUN_VERSION;
}

int sandbox_dir_listen(const struct sandbox_dir *sandbox, struct err *e)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    auto_fd listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    /* Anyone may connect who can reach it: root, and whoever is handed HANDLE_SOCKET. */
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET, sandbox->dir);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return err_sys(e, "make the runner's socket");
    return fd_take(&listener);
}

static bool has_ended(int process, int timeout_ms)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){process, POLLIN, 0}, 1, timeout_ms)) > 0;
}

/* The number may have gone to another process; only the runner is in the sandbox's cgroup too. */
int sandbox_dir_open_runner(const struct sandbox_dir *sandbox, struct run_note *note, struct err *e)
{
    int found = sandbox_dir_read_note(sandbox, note, e);

    if (found <= 0)
        return found < 0 ? -1 : err_set(e, SANDBOX_NOT_RUNNING, "the sandbox is not running");

    auto_fd process = note->pid ? pidfd_open(note->pid, 0) : -1;

    if (process < 0 && note->pid && errno != ESRCH && errno != EINVAL && errno != ENOENT)
        return err_sys(e, "open the runner's process");

    int member = process < 0 ? 0 : cgroup_has_process(sandbox->id, note->pid, e);
    if (member < 0)
        return -1;
    if (!member || has_ended(process, 0))
        return err_set(e, SANDBOX_NOT_RUNNING, "the sandbox is not running");
    return fd_take(&process);
}

static int open_handle(const struct sandbox_dir *sandbox, const struct cgroup *cgroup,
                       enum launcher_handle handle, const struct io_fds *earlier)
{
    if (handle == HANDLE_SOCKET)
        return openat(sandbox->dir, SOCKET, O_PATH | O_CLOEXEC);
    if (handle == HANDLE_DISK)
        return disk_file_open(sandbox_dir_disk(sandbox), O_PATH);
    if (handle == HANDLE_ALARM)
        return cgroup_open_alarm(cgroup, earlier->items[HANDLE_KILLS]);
    return cgroup_open_handle(cgroup, handle);
}

int sandbox_dir_attach(const struct sandbox_dir *sandbox, struct launcher_reply *reply,
                       struct io_fds *handles, struct err *e)
{
    struct run_note note;

    *handles = (struct io_fds){.items = {sandbox_dir_open_runner(sandbox, &note, e)}};
    if (handles->items[HANDLE_PROCESS] < 0)
        return -1;
    for (handles->count = HANDLE_SOCKET; handles->count < HANDLE_COUNT; handles->count++) {
        enum launcher_handle handle = (enum launcher_handle)handles->count;

        handles->items[handle] = open_handle(sandbox, &note.cgroup, handle, handles);
        if (handles->items[handle] < 0) {
            err_sys(e, "open the sandbox's handles");
            io_fds_close(handles);
            return -1;
        }
    }
    reply->unified = note.cgroup.unified;
    reply->disk_bytes = disk_file_bytes(sandbox_dir_disk(sandbox));
    reply->devices[0] = note.loop;
    reply->device_count = 1;
    return 0;
}

/* The kernel takes the rest of a PID namespace down with its first process, and waits for it. */
static int kill_runner(const struct sandbox_dir *sandbox, struct run_note *note, struct err *e)
{
    auto_fd process = sandbox_dir_open_runner(sandbox, note, e);

    if (process < 0)
        return e->code == SANDBOX_NOT_RUNNING ? 0 : -1;
    if (pidfd_send_signal(process, SIGKILL, NULL, 0) < 0 && errno != ESRCH)
        return err_sys(e, "kill the runner");
    cgroup_let_die(&note->cgroup);
    has_ended(process, -1);
    return 0;
}

int sandbox_dir_await_disk(const struct sandbox_dir *sandbox, struct err *e)
{
    auto_fd disk = disk_file_open(sandbox_dir_disk(sandbox), O_RDONLY);

    if (disk < 0 ? errno != ENOENT : flock(disk, LOCK_EX) < 0)
        return err_sys(e, "wait for the disk's release");
    return 0;
}

int sandbox_dir_end_run(const struct sandbox_dir *sandbox, uint64_t *cpu_ms, struct err *e)
{
    struct run_note note;
    int found = sandbox_dir_read_note(sandbox, &note, e);

    if (found < 0 || (found && kill_runner(sandbox, &note, e) < 0))
        return -1;
    if (found && note.pid && cpu_ms)
        *cpu_ms = cgroup_cpu_ms(&note.cgroup);
    if ((found && cgroup_remove(&note.cgroup, e) < 0) || sandbox_dir_await_disk(sandbox, e) < 0 ||
        remove_file(sandbox, SOCKET, e) < 0)
        return -1;
    return remove_file(sandbox, RUN, e);
}
