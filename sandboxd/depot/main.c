/* The depot's main process: forks a worker for each request, and keeps no state. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "depot.h"
#include "image/image.h"
#include "state/disk_pool.h"
#include "state/programs.h"
#include "state/state.h"

/* No manifest starts with these texts, so a derived secret is never a manifest's signature. */
#define CONTROL_PLANES_PURPOSE "the secret of sandboxd's control planes"
#define PACKERS_PURPOSE "the secret of sandboxd's packers"

static int give_secrets(struct worker *worker, struct wire_frame *request, struct buf *reply,
                        struct err *e)
{
    const struct keyring ring = keyring_derive(&worker->keys, CONTROL_PLANES_PURPOSE);

    keyring_put(reply, &ring);
    return 0;
}

static int ask_store(struct worker *worker, struct wire_frame *request, struct buf *reply,
                     struct err *e)
{
    const struct span bytes = wire_get_bytes(request);
    auto_buf struct buf copy = {0};
    struct wire_frame answer;

    if (bytes.size < WIRE_HEADER_SIZE)
        return refuse_request("size", e);
    buf_add(&copy, bytes.data, bytes.size);
    /* With no keys in the packer, the control plane can neither decrypt a disk nor encrypt one. */
    worker->packer_keys.count = 0;
    if (store_ask(worker, &copy, &answer, e) < 0)
        return -1;
    buf_add(reply, answer.rest.data, answer.rest.size);
    return 0;
}

static depot_verb *const verbs[] = {
    [DEPOT_SECRET] = give_secrets,   [DEPOT_SAVE_DISK] = save_disk,
    [DEPOT_SAVE_LAYER] = save_layer, [DEPOT_FETCH] = fetch,
    [DEPOT_SURVEY] = survey,         [DEPOT_ASK_STORE] = ask_store,
    [DEPOT_CHECK] = check,           [DEPOT_REWRITE] = rewrite,
    [DEPOT_FETCH_ROWS] = fetch_rows, [DEPOT_SAVE_CHECKPOINT] = save_checkpoint,
};

/* All workers share the file's offset, so this leaves that alone. */
static int read_settings(struct worker *worker, struct buf *bytes, struct err *e)
{
    struct wire_frame frame;
    struct stat status;

    if (fcntl(DEPOT_FD_SETTINGS, F_SETLKW, &(struct flock){.l_type = F_RDLCK}) < 0 ||
        fstat(DEPOT_FD_SETTINGS, &status) < 0)
        return err_sys(e, "the depot cannot read its settings");

    const size_t size = (size_t)status.st_size;
    bool is_read = pread(DEPOT_FD_SETTINGS, buf_reserve(bytes, size), size, 0) == status.st_size;
    close(DEPOT_FD_SETTINGS); /* which ends the lock */
    if (!is_read || wire_next((struct span){bytes->data, size}, size, &frame) <= 0)
        return err_set(e, EIO, "the depot cannot read its settings");
    if (frame.type != DEPOT_VERSION)
        return err_set(e, EPROTO,
                       "the depot is of another release; restart sandboxd to finish its upgrade");
    wire_get_strings(&frame, &worker->keys);
    worker->packer_keys = keyring_derive(&worker->keys, PACKERS_PURPOSE);
    worker->courier_settings = wire_get_bytes(&frame);
    return 0;
}

/* Gives the file with the answer. */
static int perform(struct worker *worker, char version, int file, struct err *e)
{
    auto_buf struct buf settings = {0};
    auto_buf struct buf input = {0};
    auto_buf struct buf reply = {0};
    struct wire_frame request;

    if (version != DEPOT_VERSION)
        return err_set(e, EPROTO,
                       "the request has version %d, and this depot reads version %d; restart "
                       "sandboxd to finish its upgrade",
                       version, DEPOT_VERSION);
    if (wire_receive(file, COURIER_MAX_FRAME, &input, &request) < 0 ||
        request.type >= COUNT(verbs) || !verbs[request.type])
        return refuse_request("verb", e);
    if (read_settings(worker, &settings, e) < 0)
        return -1;
    worker->sandboxes = io_ensure_dir(DEPOT_FD_STATE, STATE_SANDBOXES, 0700);
    worker->layers = io_ensure_dir(DEPOT_FD_STATE, STATE_LAYERS, 0700);
    if (worker->sandboxes < 0 || worker->layers < 0)
        return err_sys(e, "open the state directory");
    if (request.type != DEPOT_SECRET && request.type != DEPOT_ASK_STORE &&
        disk_pool_open(DEPOT_FD_STATE, e) < 0)
        return -1;
    wire_begin(&reply, request.type);
    if (verbs[request.type](worker, &request, &reply, e) < 0)
        return e->code == ENOSPC ? err_remedy(e, "free some space in the state directory") : -1;
    wire_end(&reply, 0);

    int answer = io_memory_file(buf_span(&reply));
    return answer < 0 ? err_sys(e, "the depot cannot answer") : answer;
}

static _Noreturn void work(struct worker *worker, char version, int socket, int file)
{
    struct err e = {0};

    close(DEPOT_FD_REQUESTS);
    /* When the asker closes its end, SIGIO ends this process, and the courier with it. */
    if (fcntl(socket, F_SETOWN, getpid()) < 0 || fcntl(socket, F_SETFL, O_ASYNC) < 0 ||
        io_peer_is_gone(socket))
        _exit(EXIT_FAILURE);

    int answer = perform(worker, version, file, &e);
    if (answer >= 0)
        e = (struct err){0};
    io_send(socket, &e, sizeof e, &(struct io_fds){{answer}, answer >= 0});
    _exit(EXIT_SUCCESS);
}

/* For the command line, which links no such library and so starts sooner. */
static int tell_key_id(void)
{
    auto_buf struct buf line = {0};

    if (io_read_all(DEPOT_FD_REQUESTS, MiB, &line) < 0 || !line.size)
        return EXIT_FAILURE;

    const struct keyring ring = keyring_derive(&(struct strings){&line.data, 1}, PACKERS_PURPOSE);
    return io_write_all(DEPOT_FD_REQUESTS, ring.keys[0].id, KEYRING_ID_LENGTH) < 0;
}

int main(int argc, char **argv)
{
    struct worker worker = {.store.socket = -1};
    struct io_fds fds;
    char version;

    if (argc > 1 && strcmp(argv[1], DEPOT_KEY_ID) == 0)
        return tell_key_id();
    if (fcntl(DEPOT_FD_SETTINGS, F_GET_SEALS) < 0) {
        fputs(PROGRAM_DEPOT " is started by `sandboxd serve`, not by hand\n", stderr);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_NAME, PROGRAM_DEPOT);
    umask(0);
    signal(SIGCHLD, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    while (io_receive(DEPOT_FD_REQUESTS, &version, 1, &fds) > 0 ||
           !io_peer_is_gone(DEPOT_FD_REQUESTS)) {
        if (fds.count == 2 && fork() == 0)
            work(&worker, version, fds.items[0], fds.items[1]);
        io_fds_close(&fds);
    }
    return EXIT_SUCCESS;
}
