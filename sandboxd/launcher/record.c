#include "record.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "layer_store.h"
#include "permits.h"

#define LAYERS "layers"
#define RUN "run"
#define SOCKET "runner.sock"
#define RUN_VERSION 1

int record_open(struct record *record, int home, const char *id, enum record_access access,
                struct err *e)
{
    const int lock = access == RECORD_ABANDONED ? LOCK_EX | LOCK_NB : LOCK_EX;
    struct stat locked, named;

    *record = (struct record){.home = home, .id = id, .dir = -1};
    /* Whoever held the lock may have deleted the directory, or moved it. */
    do {
        fd_drop(&record->dir);
        record->dir = access == RECORD_CREATE
                          ? io_ensure_dir(home, id, 0700)
                          : openat(home, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (record->dir < 0 || flock(record->dir, lock) < 0 || fstat(record->dir, &locked) < 0)
            return err_sys(e, "open the directory of sandbox %s", id);
    } while (!locked.st_nlink || fstatat(home, id, &named, 0) < 0 || named.st_ino != locked.st_ino);
    return 0;
}

void record_close(struct record *record)
{
    fd_drop(&record->dir);
}

static int remove_file(const struct record *record, const char *name, struct err *e)
{
    if (unlinkat(record->dir, name, 0) < 0 && errno != ENOENT)
        return err_sys(e, "remove the sandbox's file %s", name);
    return 0;
}

int record_delete(const struct record *record, int layers, struct err *e)
{
    auto_strings struct strings ids = {0};

    if (remove_file(record, LAYER_DISK, e) < 0)
        return -1;
    if (record_get_layers(record, &ids, e) < 0 && e->code != ENOENT && e->code != EUCLEAN)
        return -1;
    for (size_t i = 0; i < ids.count; i++)
        layer_release(layers, ids.items[i], LAYER_USER_SANDBOX, record->id);
    if (remove_file(record, LAYERS, e) < 0 || remove_file(record, PERMITS_FILE, e) < 0)
        return -1;
    if (unlinkat(record->home, record->id, AT_REMOVEDIR) < 0)
        return err_sys(e, "remove the sandbox's directory");
    return 0;
}

int record_clear(int home, const char *id, enum record_access access, int layers, struct err *e)
{
    auto_record struct record record = RECORD_CLOSED;

    if (record_open(&record, home, id, access, e) < 0)
        return e->code == ENOENT || e->code == EAGAIN ? 0 : -1;
    return record_end_run(&record, NULL, e) < 0 ? -1 : record_delete(&record, layers, e);
}

bool record_has_disk(const struct record *record)
{
    return faccessat(record->dir, LAYER_DISK, F_OK, 0) == 0;
}

static int write_file(const struct record *record, const char *name, int flags, struct span bytes)
{
    auto_fd file = openat(record->dir, name, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600);

    return file < 0 ? -1 : io_write_all(file, bytes.data, bytes.size);
}

int record_set_layers(const struct record *record, int layers, const struct strings *ids,
                      struct err *e)
{
    auto_buf struct buf list = {0};

    for (size_t i = 0; i < ids->count; i++)
        buf_printf(&list, "%s\n", ids->items[i]);
    if (write_file(record, LAYERS, O_TRUNC, buf_span(&list)) < 0)
        return err_sys(e, "note the sandbox's layers");
    for (size_t i = 0; i < ids->count; i++)
        if (layer_use(layers, ids->items[i], LAYER_USER_SANDBOX, record->id, e) < 0)
            return -1;
    return 0;
}

int record_publish(const struct record *record, int layers, struct err *e)
{
    auto_free char *line = mem_printf("%s\n", record->id);

    if (write_file(record, LAYERS, O_APPEND, span_of(line)) < 0)
        return err_sys(e, "note the new layer");
    if (record_sync(record, e) < 0)
        return -1;
    return layer_publish(layers, record->id, record->dir, e);
}

int record_get_layers(const struct record *record, struct strings *ids, struct err *e)
{
    auto_buf struct buf list = {0};

    if (io_read_file(record->dir, LAYERS, 4 * KiB, &list) < 0)
        return err_sys(e, "read the list of the sandbox's layers");
    for (char *rest = list.data; rest && *rest;) {
        const char *id = strsep(&rest, "\n");

        if (!id_valid(id))
            return err_set(e, EUCLEAN, "the list of the sandbox's layers is damaged");
        strings_add(ids, id);
    }
    return 0;
}

int record_sync(const struct record *record, struct err *e)
{
    static const char *const names[] = {LAYER_DISK, LAYERS, PERMITS_FILE, ".", ".."};

    for (size_t i = 0; i < COUNT(names); i++) {
        auto_fd file = openat(record->dir, names[i], O_RDONLY | O_CLOEXEC);

        if (file < 0 ? errno != ENOENT : fsync(file) < 0)
            return err_sys(e, "save the sandbox's files");
    }
    return 0;
}

int record_note_run(const struct record *record, struct run_note *note, struct err *e)
{
    note->version = RUN_VERSION;
    if (write_file(record, RUN, 0, (struct span){(const char *)note, sizeof *note}) < 0)
        return err_sys(e, "note the sandbox's process");
    return 0;
}

int record_read_note(const struct record *record, struct run_note *note, struct err *e)
{
    auto_fd file = openat(record->dir, RUN, O_RDONLY | O_CLOEXEC);
    ssize_t got = file < 0 ? -1 : read(file, note, sizeof *note);

    if (got < 0 && errno != ENOENT)
        return err_sys(e, "read the note of the sandbox's process");
    if (got >= (ssize_t)sizeof note->version && note->version > RUN_VERSION)
        return err_set(e, EPROTO, "a newer sandboxd started this sandbox; stop it with that one");
    return got == sizeof *note && note->version == RUN_VERSION;
}

int record_listen(const struct record *record, struct err *e)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    auto_fd listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    /* Anyone may connect who can reach it: root, and whoever is handed HANDLE_SOCKET. */
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET, record->dir);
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
int record_open_runner(const struct record *record, struct run_note *note, struct err *e)
{
    int found = record_read_note(record, note, e);

    if (found <= 0)
        return found < 0 ? -1 : err_set(e, ESRCH, "the sandbox is not running");

    auto_fd process = note->pid ? pidfd_open(note->pid, 0) : -1;

    if (process < 0 && note->pid && errno != ESRCH && errno != EINVAL && errno != ENOENT)
        return err_sys(e, "open the runner's process");

    int member = process < 0 ? 0 : cgroup_has_process(record->id, note->pid, e);
    if (member < 0)
        return -1;
    if (!member || has_ended(process, 0))
        return err_set(e, ESRCH, "the sandbox is not running");
    return fd_take(&process);
}

int record_attach(const struct record *record, struct launcher_reply *reply, struct io_fds *handles,
                  struct err *e)
{
    struct run_note note;

    *handles = (struct io_fds){.items = {record_open_runner(record, &note, e)}};
    if (handles->items[HANDLE_PROCESS] < 0)
        return -1;
    for (handles->count = HANDLE_SOCKET; handles->count < HANDLE_COUNT; handles->count++) {
        enum launcher_handle handle = (enum launcher_handle)handles->count;
        const char *file = handle == HANDLE_SOCKET ? SOCKET
                           : handle == HANDLE_DISK ? LAYER_DISK
                                                   : NULL;

        handles->items[handle] = file ? openat(record->dir, file, O_PATH | O_CLOEXEC)
                                      : cgroup_open_handle(&note.cgroup, handle);
        if (handles->items[handle] < 0) {
            err_sys(e, "open the sandbox's handles");
            io_fds_close(handles);
            return -1;
        }
    }
    reply->unified = note.cgroup.unified;
    return 0;
}

/* The kernel takes the rest of a PID namespace down with its first process, and waits for it. */
static int kill_runner(const struct record *record, struct run_note *note, struct err *e)
{
    auto_fd process = record_open_runner(record, note, e);

    if (process < 0)
        return e->code == ESRCH ? 0 : -1;
    if (pidfd_send_signal(process, SIGKILL, NULL, 0) < 0 && errno != ESRCH)
        return err_sys(e, "kill the runner");
    cgroup_let_die(&note->cgroup);
    has_ended(process, -1);
    return 0;
}

int record_await_disk(const struct record *record, struct err *e)
{
    auto_fd disk = openat(record->dir, LAYER_DISK, O_RDONLY | O_CLOEXEC);

    if (disk < 0 ? errno != ENOENT : flock(disk, LOCK_EX) < 0)
        return err_sys(e, "wait for the disk's release");
    return 0;
}

int record_end_run(const struct record *record, uint64_t *cpu_ms, struct err *e)
{
    struct run_note note;
    int found = record_read_note(record, &note, e);

    if (found < 0 || (found && kill_runner(record, &note, e) < 0))
        return -1;
    if (found && cpu_ms)
        *cpu_ms = cgroup_cpu_ms(&note.cgroup);
    if ((found && cgroup_remove(&note.cgroup, e) < 0) || record_await_disk(record, e) < 0 ||
        remove_file(record, SOCKET, e) < 0)
        return -1;
    return remove_file(record, RUN, e);
}
