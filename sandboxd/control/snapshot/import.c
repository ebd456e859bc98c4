/* An import: the preamble says which image to build on, and the layer tool gets the rest. */
#include "base/units.h"
#include "tenant/tenant.h"
#include "transfers.h"

/* How much may arrive before the tenant's ceiling is asked again. */
#define ADMISSION_STEP (8 * MiB)

struct import {
    struct snapshots *snapshots;
    struct snapshot *snapshot; /* NULL once the catalog has it back */
    struct snapshot_order order;
    char *tenant, *image;
    void (*has_room)(void *owner);
    struct buf unsent;
    bool input_ended, started;
    uint64_t room, unadmitted;
    int pipe;
    struct watch writable;
    struct timer starting;
    struct making making;
};

static void stop_writing(struct import *import)
{
    watch_stop(&import->writable);
    fd_drop(&import->pipe);
}

static void on_concluded(void *owner, const struct snapshot *snapshot, const struct err *failure)
{
    struct import *import = owner;

    if (import->order.done)
        import->order.done(import->order.owner, snapshot, failure);
    stop_writing(import);
    timer_stop(&import->starting);
    making_end(&import->making);
    transfer_leave(import->snapshots, import->tenant);
    buf_free(&import->unsent);
    free(import->tenant);
    free(import->image);
    free(import);
}

static const char *bound_tenant(const struct import *import)
{
    return import->order.is_unbound ? NULL : import->tenant;
}

static int admit(const struct import *import, uint64_t bytes, struct err *e)
{
    return tenants_admit_bytes(import->snapshots->pins.tenants, bound_tenant(import), bytes, e);
}

static void on_tool_ended(struct making *making, const struct err *failure)
{
    struct import *import = CONTAINER_OF(making, struct import, making);
    struct snapshot *snapshot = import->snapshot;
    struct err e = failure ? *failure : (struct err){0};

    import->snapshot = NULL;
    stop_writing(import);
    /* By now its true size is counted. */
    if (!failure && admit(import, 0, &e) == 0) {
        catalog_add_layer(snapshot, making->id);
        catalog_publish(snapshot);
        return;
    }
    if (e.code == ENOSPC)
        err_remedy(&e, "the tenant's ceiling and the host's disk left %s for it",
                   size_format(import->room).text);
    if (e.code == PROGRAM_FAILED)
        err_recode(&e, EINVAL);
    err_wrap(&e, "cannot import the snapshot");
    catalog_give_up(snapshot, &e);
}

/* A failed write means that the tool has exited, and its own error will follow. */
static void on_writable(struct watch *watch, int events)
{
    struct import *import = CONTAINER_OF(watch, struct import, writable);
    ssize_t sent = write(import->pipe, import->unsent.data, import->unsent.size);
    struct err e = {0};

    if (sent < 0) {
        if (errno != EAGAIN)
            stop_writing(import);
        return;
    }
    buf_consume(&import->unsent, (size_t)sent);
    import->unadmitted += (uint64_t)sent;
    if (import->unadmitted >= ADMISSION_STEP) {
        if (admit(import, import->unadmitted, &e) < 0) {
            stop_writing(import);
            making_fail(&import->making, &e);
            return;
        }
        making_grow(&import->making, import->unadmitted);
        import->unadmitted = 0;
    }
    if (import->unsent.size)
        return;
    watch_stop(watch);
    if (import->input_ended)
        stop_writing(import);
    else
        import->has_room(import->order.owner);
}

static int start_tool(struct import *import, struct err *e)
{
    struct snapshots *snapshots = import->snapshots;
    struct image image;
    int ends[2];

    if (preamble_find_image(buf_span(&import->unsent), snapshots, import->tenant,
                            import->order.is_unbound, import->image, &image, e) < 0)
        return -1;
    catalog_set_image(import->snapshot, &image);
    image_free(&image);
    if (import->snapshot->image.layers.count >= LAUNCHER_MAX_LAYERS)
        return err_set(e, EBUSY, "the image has too many layers to take a snapshot's as well");
    /* An archive can expand, so the size of its disk is what really bounds it. */
    import->room = making_room(&snapshots->pins, bound_tenant(import), e);
    if (!import->room || transfer_pipe(ends, 1, e) < 0)
        return -1;

    buf_consume(&import->unsent, PREAMBLE_SIZE);
    import->pipe = ends[1];
    import->making.done = on_tool_ended;
    making_start(&import->making, &snapshots->pins,
                 &(struct making_order){
                     .tenant = import->tenant,
                     .request = making_tool("apply", &import->snapshot->image, NULL, import->room),
                     .layers = {&import->snapshot->image},
                     .input = &ends[0]});
    watch_start(&import->writable, import->pipe, UV_WRITABLE, on_writable);
    return 0;
}

static void on_preamble(struct timer *timer)
{
    struct import *import = CONTAINER_OF(timer, struct import, starting);
    struct err e = {0};

    import->started = true;
    if (start_tool(import, &e) < 0)
        catalog_give_up(import->snapshot, &e);
}

static void carry_on(struct import *import)
{
    if (!import->started)
        timer_start(&import->starting, 0, on_preamble);
    else if (import->pipe >= 0)
        watch_start(&import->writable, import->pipe, UV_WRITABLE, on_writable);
}

bool import_write(struct import *import, struct span bytes)
{
    buf_add(&import->unsent, bytes.data, bytes.size);
    if (!import->started && import->unsent.size < PREAMBLE_SIZE)
        return true;
    carry_on(import);
    return false;
}

void import_end(struct import *import)
{
    import->input_ended = true;
    carry_on(import);
}

/* One that is already being saved is kept. */
void import_abandon(struct import *import)
{
    import->order.done = NULL;
    if (import->snapshot)
        catalog_give_up(import->snapshot, &(struct err){.code = ECANCELED});
}

struct import *import_begin(struct snapshots *snapshots, const struct snapshot_order *order,
                            const char *image, void (*has_room)(void *owner), struct err *e)
{
    if (transfer_admit(snapshots, order->tenant, e) < 0)
        return NULL;

    struct import *import = mem_new(struct import);
    struct snapshot *snapshot = catalog_reserve(
        snapshots,
        &(struct snapshot_order){
            .tenant = order->tenant, .name = order->name, .done = on_concluded, .owner = import},
        e);
    if (!snapshot) {
        transfer_leave(snapshots, order->tenant);
        free(import);
        return NULL;
    }
    *import = (struct import){
        .snapshots = snapshots,
        .snapshot = snapshot,
        .order = {.is_unbound = order->is_unbound, .done = order->done, .owner = order->owner},
        .tenant = mem_strdup(order->tenant),
        .image = image ? mem_strdup(image) : NULL,
        .has_room = has_room,
        .pipe = -1};
    return import;
}
