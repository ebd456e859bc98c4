/* What has changed in a sandbox, as a list or as an archive. */
#include <microhttpd.h>

#include "api/snapshots.h"

/* More than the deepest path that the layer tool walks. */
#define MAX_RECORD MiB

struct query {
    char *from, *to, *call;
    bool archive;
};

struct listing_of_changes {
    struct exchange *exchange;
    struct export *diff;
    struct buf unread;
    bool begun, has_any;
};

static void begin(struct listing_of_changes *list)
{
    if (list->begun)
        return;
    list->begun = true;
    exchange_stream(list->exchange, MHD_HTTP_OK, "application/json", SIZE_UNKNOWN);
    exchange_write(list->exchange, span_of("{\"changes\":["));
}

static void add_change(struct listing_of_changes *list, const char *record, struct buf *out)
{
    auto_json cJSON *json = cJSON_CreateObject();

    json_set_text(json, "kind", *record == 'A' ? "added" : *record == 'D' ? "deleted" : "changed");
    json_set_text(json, "path", record + (*record != '\0'));
    buf_add_text(out, list->has_any ? "," : "");
    json_print(out, json, false);
    list->has_any = true;
}

static bool on_records(void *owner, struct span bytes)
{
    struct listing_of_changes *list = owner;
    auto_buf struct buf out = {0};
    size_t at = 0;

    buf_add(&list->unread, bytes.data, bytes.size);
    for (size_t size; at < list->unread.size; at += size + 1) {
        size = strlen(list->unread.data + at);
        if (at + size == list->unread.size && size < MAX_RECORD)
            break;
        add_change(list, list->unread.data + at, &out);
    }
    buf_consume(&list->unread, at < list->unread.size ? at : list->unread.size);
    begin(list);
    return exchange_write(list->exchange, buf_span(&out));
}

static void on_listed(void *owner, const struct err *failure)
{
    auto_free struct listing_of_changes *list = owner;

    buf_free(&list->unread);
    if (!failure) {
        begin(list);
        exchange_write(list->exchange, span_of("]}\n"));
        exchange_end(list->exchange);
    } else if (list->begun) {
        exchange_abort(list->exchange);
    } else {
        exchange_fail_with(list->exchange, failure);
    }
}

static void on_reader_ready(void *owner)
{
    export_resume(((struct listing_of_changes *)owner)->diff);
}

static void on_reader_gone(void *owner)
{
    auto_free struct listing_of_changes *list = owner;

    export_abandon(list->diff);
    buf_free(&list->unread);
}

static void list_changes(struct exchange *exchange, const struct diff_order *order)
{
    static const struct export_hooks export_hooks = {on_records, on_listed};
    static const struct exchange_hooks hooks = {.gone = on_reader_gone,
                                                .writable = on_reader_ready};
    struct listing_of_changes *list = mem_new(struct listing_of_changes);
    struct err e = {0};

    list->exchange = exchange;
    list->diff = diff_begin(exchange->services->snapshots, order, &export_hooks, list, &e);
    if (list->diff)
        exchange_bind(exchange, &hooks, list);
    else
        on_listed(list, &e);
}

static int choose(const struct snapshots *snapshots, const struct query *query,
                  struct diff_order *order, struct err *e)
{
    const char *tenant = order->entry->tenant;

    if (query->call && (query->from || query->to))
        return err_set(e, EINVAL, "a call has its own two checkpoints; give it with no snapshot");
    if (query->call)
        return checkpoints_around(snapshots, order->entry, query->call, &order->from, &order->to,
                                  e);
    if (query->from && !(order->from = snapshots_find(snapshots, tenant, query->from, e)))
        return -1;
    return query->to && !(order->to = snapshots_find(snapshots, tenant, query->to, e)) ? -1 : 0;
}

static void compare(void *owner)
{
    static const struct field fields[] = {
        {"from", &field_name, .offset = offsetof(struct query, from)},
        {"to", &field_name, .offset = offsetof(struct query, to)},
        {"call", &field_text, .offset = offsetof(struct query, call)},
        {"archive", &field_flag, .offset = offsetof(struct query, archive)},
        {0},
    };
    struct exchange *exchange = owner;
    struct diff_order order = {.entry = find_sandbox(exchange)};
    struct query query = {0};
    struct err e = {0};

    if (order.entry && exchange_read_query(exchange, fields, &query) == 0) {
        order.as_archive = query.archive;
        if (choose(exchange->services->snapshots, &query, &order, &e) < 0)
            exchange_fail_with(exchange, &e);
        else if (order.as_archive)
            download_archive(exchange, NULL, &order);
        else
            list_changes(exchange, &order);
    }
    free(query.from);
    free(query.to);
    free(query.call);
}

void diff_sandbox(struct exchange *exchange)
{
    after_checkpoints(exchange, compare);
}
