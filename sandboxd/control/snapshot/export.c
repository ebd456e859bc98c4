/* Exports and diffs: the layer tool compares two trees, and writes into a pipe. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "transfers.h"

#define READ_SIZE (256 * KiB)
/* Far more than a tick of the clock that dates files. */
#define CLOCK_MARGIN_US 100000

struct export
{
    struct snapshots *snapshots;
    char *tenant;
    const struct export_hooks *hooks;
    void *owner;
    struct making making;
    bool succeeded, is_diff;
    /* Of a diff, until the sandbox's files are a snapshot. */
    bool awaits_snapshot, as_archive;
    char from[ID_LENGTH + 1];
    uint64_t sandbox_created_us;
    int pipe; /* -1 once it has been read to its end */
    struct watch readable;
    size_t held; /* the preamble waits for the tool's first bytes, as the tool may still refuse */
    char block[PREAMBLE_SIZE + READ_SIZE];
};

void export_abandon(struct export *export)
{
    export->hooks = NULL;
    if (export->awaits_snapshot)
        return;
    making_end(&export->making);
    watch_stop(&export->readable);
    fd_drop(&export->pipe);
    transfer_leave(export->snapshots, export->tenant);
    free(export->tenant);
    free(export);
}

static void conclude(struct export *export, const struct err *failure)
{
    export->hooks->ended(export->owner, failure);
    export_abandon(export);
}

static void on_readable(struct watch *watch, int events)
{
    struct export *export = CONTAINER_OF(watch, struct export, readable);
    ssize_t got = read(export->pipe, export->block + export->held, READ_SIZE);

    if (got > 0) {
        struct span bytes = {export->block, export->held + (size_t)got};

        export->held = 0;
        if (!export->hooks->data(export->owner, bytes))
            watch_stop(watch);
    } else if (got == 0) {
        watch_stop(watch);
        fd_drop(&export->pipe);
        if (export->succeeded)
            conclude(export, NULL);
    }
}

void export_resume(struct export *export)
{
    if (export->pipe >= 0)
        watch_start(&export->readable, export->pipe, UV_READABLE, on_readable);
}

static void on_tool_ended(struct making *making, const struct err *failure)
{
    struct export *export = CONTAINER_OF(making, struct export, making);

    export->succeeded = !failure;
    if (failure) {
        struct err e = *failure;

        err_wrap(&e, export->is_diff ? "cannot compare the files" : "cannot export the snapshot");
        if (e.code == PROGRAM_FAILED)
            err_recode(&e, EBUSY);
        conclude(export, &e);
    } else if (export->pipe < 0) {
        conclude(export, NULL);
    }
}

static struct export *export_new(struct snapshots *snapshots, const char *tenant,
                                 const struct export_hooks *hooks, void *owner, struct err *e)
{
    if (transfer_admit(snapshots, tenant, e) < 0)
        return NULL;

    struct export *export = mem_new(struct export);
    export->snapshots = snapshots;
    export->tenant = mem_strdup(tenant);
    export->hooks = hooks;
    export->owner = owner;
    export->pipe = -1;
    return export;
}

/* The layer that this makes stays empty, and nothing keeps it. `from` may be NULL. */
static int start_tool(struct export *export, const char *word, const struct image *from,
                      const struct image *to, const char *text, struct err *e)
{
    auto_fd input = io_memory_file(span_of(text));
    int ends[2];

    if (input < 0)
        return err_sys(e, "make a file for the layer tool");
    if (transfer_pipe(ends, 0, e) < 0)
        return -1;

    struct launcher_request *request = making_tool(word, to, image_top(to), LIMIT_MIN_DISK);
    if (export->is_diff) {
        snprintf(request->base, sizeof request->base, "%s", image_top(from ?: to));
        request->base_layers = from ? (uint32_t)from->layers.count : request->layer_count;
    }
    export->pipe = ends[0];
    export->making.done = on_tool_ended;
    making_start(&export->making, &export->snapshots->pins,
                 &(struct making_order){.tenant = export->tenant,
                                        .request = request,
                                        .layers = {to, from},
                                        .input = &(int){fd_take(&input)},
                                        .output = &ends[1]});
    export_resume(export);
    return 0;
}

struct export *export_begin(const struct snapshot *snapshot, const struct export_hooks *hooks,
                            void *owner, struct err *e)
{
    struct export *export = export_new(catalog_of(snapshot), snapshot->tenant, hooks, owner, e);

    if (!export)
        return NULL;
    export->held = PREAMBLE_SIZE;
    preamble_write(&snapshot->image, export->block);
    if (start_tool(export, "export", NULL, &snapshot->image, "", e) < 0) {
        export_abandon(export);
        return NULL;
    }
    catalog_record(snapshot, "snapshot.exported");
    return export;
}

/*
 * Two files with one inode and one change time are the same, unless both were written within a
 * tick: around a snapshot, or by two forks side by side. Neither can be older than this.
 */
static uint64_t doubtful_since_us(const struct export *export, const struct snapshot *from,
                                  const struct snapshot *to)
{
    uint64_t since = MIN(from->created_us, to->created_us);

    if (strcmp(from->sandbox ?: "", to->sandbox ?: "") != 0)
        since = MIN(since, export->sandbox_created_us);
    return since - MIN(since, CLOCK_MARGIN_US);
}

static int start_diff(struct export *export, const struct snapshot *to, struct err *e)
{
    const struct snapshot *from =
        *export->from ? snapshots_find(export->snapshots, export->tenant, export->from, e) : NULL;

    if (*export->from && !from)
        return -1;

    auto_free char *since =
        mem_printf("%" PRIu64, from ? doubtful_since_us(export, from, to) : UINT64_MAX);
    return start_tool(export, export->as_archive ? "diff-archive" : "diff",
                      from ? &from->image : NULL, &to->image, since, e);
}

static void on_taken(void *owner, const struct snapshot *snapshot, const struct err *failure)
{
    struct export *export = owner;
    struct err e = {0};

    export->awaits_snapshot = false;
    if (!export->hooks)
        export_abandon(export);
    else if (failure || start_diff(export, snapshot, &e) < 0)
        conclude(export, failure ?: &e);
}

struct export *diff_begin(struct snapshots *snapshots, const struct diff_order *order,
                          const struct export_hooks *hooks, void *owner, struct err *e)
{
    const struct entry *entry = order->entry;
    struct export *export = export_new(snapshots, entry->tenant, hooks, owner, e);

    if (!export)
        return NULL;
    export->is_diff = true;
    export->as_archive = order->as_archive;
    export->sandbox_created_us = entry->created_us;
    snprintf(export->from, sizeof export->from, "%s", order->from ? order->from->id : "");

    const struct snapshot_order now = {
        .tenant = entry->tenant, .kind = SNAPSHOT_TEMPORARY, .done = on_taken, .owner = export};
    if ((order->to ? start_diff(export, order->to, e) : snapshot_take(snapshots, entry, &now, e)) <
        0) {
        export_abandon(export);
        return NULL;
    }
    export->awaits_snapshot = !order->to;
    if (order->as_archive)
        registry_record(entry, (struct activity_event){.kind = "diff.exported"});
    return export;
}
