/* Snapshots as tar streams, both ways. */
#include <microhttpd.h>

#include "api/snapshots.h"

struct download {
    struct exchange *exchange;
    struct export *export;
    bool begun; /* until then, a failure can still be told */
};

struct upload {
    struct exchange *exchange;
    struct import *import;
};

static bool on_export_data(void *owner, struct span bytes)
{
    struct download *download = owner;

    if (!download->begun)
        exchange_stream(download->exchange, MHD_HTTP_OK, "application/x-tar", SIZE_UNKNOWN);
    download->begun = true;
    return exchange_write(download->exchange, bytes);
}

static void on_export_ended(void *owner, const struct err *failure)
{
    auto_free struct download *download = owner;

    if (!failure)
        exchange_end(download->exchange);
    else if (download->begun)
        exchange_abort(download->exchange);
    else
        exchange_fail_with(download->exchange, failure);
}

static void on_reader_ready(void *owner)
{
    export_resume(((struct download *)owner)->export);
}

static void on_reader_gone(void *owner)
{
    auto_free struct download *download = owner;

    export_abandon(download->export);
}

void download_archive(struct exchange *exchange, const struct snapshot *snapshot,
                      const struct diff_order *diff)
{
    static const struct export_hooks export_hooks = {on_export_data, on_export_ended};
    static const struct exchange_hooks hooks = {.gone = on_reader_gone,
                                                .writable = on_reader_ready};
    struct download *download = mem_new(struct download);
    struct err e = {0};

    download->exchange = exchange;
    download->export =
        snapshot ? export_begin(snapshot, &export_hooks, download, &e)
                 : diff_begin(exchange->services->snapshots, diff, &export_hooks, download, &e);
    if (download->export)
        exchange_bind(exchange, &hooks, download);
    else
        on_export_ended(download, &e);
}

void export_snapshot(struct exchange *exchange)
{
    const struct snapshot *snapshot = find_snapshot(exchange);

    if (snapshot)
        download_archive(exchange, snapshot, NULL);
}

static void on_imported(void *owner, const struct snapshot *snapshot, const struct err *failure)
{
    auto_free struct upload *upload = owner;

    reply_with_snapshot(upload->exchange, snapshot, failure);
}

static void on_import_has_room(void *owner)
{
    exchange_pause_body(((struct upload *)owner)->exchange, false);
}

static void on_body(void *owner, struct span bytes)
{
    struct upload *upload = owner;

    if (!import_write(upload->import, bytes))
        exchange_pause_body(upload->exchange, true);
}

static void on_body_ended(void *owner)
{
    import_end(((struct upload *)owner)->import);
}

static void on_writer_gone(void *owner)
{
    auto_free struct upload *upload = owner;

    import_abandon(upload->import);
}

void import_snapshot(struct exchange *exchange)
{
    static const struct field fields[] = {{"image", &field_image, .offset = 0}, {0}};
    static const struct exchange_hooks hooks = {
        .gone = on_writer_gone, .body = on_body, .body_ended = on_body_ended};
    auto_free char *image = NULL;
    struct err e = {0};

    if (exchange_read_query(exchange, fields, &image) < 0)
        return;

    struct upload *upload = mem_new(struct upload);
    const struct snapshot_order order = {.tenant = exchange->tenant,
                                         .name = exchange->subject,
                                         .is_unbound = exchange->is_root,
                                         .done = on_imported,
                                         .owner = upload};
    upload->exchange = exchange;
    upload->import =
        import_begin(exchange->services->snapshots, &order, image, on_import_has_room, &e);
    if (upload->import)
        exchange_bind(exchange, &hooks, upload);
    else
        on_imported(upload, NULL, &e);
}
