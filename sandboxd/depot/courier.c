/* The asking end of courier_protocol.h. */
#include <sys/socket.h>

#include "depot.h"
#include "programs.h"

static int start(struct worker *worker, struct err *e)
{
    const struct service_user user = courier_user_find();
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return err_sys(e, "cannot start the courier");

    auto_fd ours = pair[0];
    auto_fd theirs = pair[1];
    /* Room for a few chunks, so that neither waits for the other at each. */
    for (size_t i = 0; i < COUNT(pair); i++)
        setsockopt(pair[i], SOL_SOCKET, SO_SNDBUFFORCE, &(int){4 * CHUNK_SIZE}, sizeof(int));
    if (program_start(&(struct program){.name = PROGRAM_COURIER,
                                        .folder = DEPOT_FD_PROGRAMS,
                                        .environment = environ,
                                        .fds = {{theirs}, 1},
                                        .user = &user},
                      e) < 0)
        return -1;
    if (io_write_all(ours, worker->courier_settings.data, worker->courier_settings.size) < 0)
        return err_sys(e, "cannot start the courier");
    worker->courier = fd_take(&ours);
    return 0;
}

int courier_hear(struct worker *worker, enum courier_frame type, struct wire_frame *frame,
                 struct err *e)
{
    bool has_spoken = wire_receive(worker->courier, COURIER_MAX_FRAME, &worker->heard, frame) == 0;

    if (has_spoken && frame->type == type)
        return 0;
    fd_drop(&worker->courier);
    if (!has_spoken || frame->type != COURIER_FAILED)
        return err_set(e, STORE_UNAVAILABLE, "the courier ended before it answered");

    int code = (int)wire_get_u32(frame);
    return err_set(e, code ?: EIO, "%s", wire_get_text(frame));
}

int courier_send(struct worker *worker, struct buf *request, struct err *e)
{
    if (worker->courier < 0 && start(worker, e) < 0)
        return -1;
    wire_end(request, 0);
    if (io_write_all(worker->courier, request->data, request->size) == 0)
        return 0;
    /* No frame has that type, so this fails with the courier's own reason. */
    return courier_hear(worker, COURIER_SETTINGS - 1, &(struct wire_frame){0}, e)
               ?: err_set(e, EIO, "the courier left");
}

char *object_name(const struct worker *worker, const char *object, const char *suffix)
{
    return mem_printf("%s/%s%s", worker->area, object, suffix);
}

int manifest_fetch(struct worker *worker, const char *object, const char *kind, const char *id,
                   struct manifest *manifest, struct err *e)
{
    auto_free char *name = object_name(worker, object, MANIFEST_SUFFIX);
    auto_free char *title = manifest_title(object, kind, id);
    auto_buf struct buf request = {0};
    struct wire_frame reply;

    wire_begin(&request, COURIER_GET);
    wire_put_text(&request, name);
    if (courier_send(worker, &request, e) < 0 ||
        courier_hear(worker, COURIER_DONE, &reply, e) < 0 ||
        manifest_decode(wire_get_bytes(&reply), worker->key, name, manifest, e) < 0)
        return -1;
    if (strcmp(manifest->title, title) != 0)
        return err_set(e, OBJECT_CORRUPT, "the store's object %s is another's in its place", name);
    return 0;
}
