/* Giving a sandbox other files: a snapshot's, or another image's. */
#include <microhttpd.h>

#include "api/snapshots.h"

struct restoring {
    char *snapshot, *before_call;
};

static void on_replaced(void *exchange, struct entry *entry, const struct snapshot *backup,
                        const struct err *failure)
{
    if (failure) {
        exchange_fail_with(exchange, failure);
        return;
    }

    cJSON *json = describe_sandbox(entry);
    json_set_text(json, "backup_snapshot", backup ? backup->name : NULL);
    exchange_reply(exchange, MHD_HTTP_OK, json);
}

void migrate_sandbox(struct exchange *exchange)
{
    static const struct field fields[] = {{"image", &field_image, .offset = 0}, {0}};
    struct entry *entry = find_sandbox(exchange);
    auto_free char *image = NULL;
    struct err e = {0};

    if (!entry || exchange_read_body(exchange, fields, &image) < 0)
        return;
    if (!image)
        exchange_fail(exchange, MHD_HTTP_BAD_REQUEST, "bad_request",
                      "name the \"image\" to move to");
    else if (choices_check_image(exchange, image, &e) < 0 ||
             migration_begin(exchange->services->snapshots, entry, image, exchange->is_root,
                             on_replaced, exchange, &e) < 0)
        exchange_fail_with(exchange, &e);
}

static const struct snapshot *choose(const struct snapshots *snapshots, const struct entry *entry,
                                     const struct restoring *asked, struct err *e)
{
    const struct snapshot *before, *after;

    if (!asked->snapshot == !asked->before_call) {
        err_set(e, EINVAL, "give either the \"snapshot\" to restore, or \"before_call\"");
        return NULL;
    }
    if (asked->snapshot)
        return snapshots_find(snapshots, entry->tenant, asked->snapshot, e);
    return checkpoints_around(snapshots, entry, asked->before_call, &before, &after, e) < 0
               ? NULL
               : before;
}

static void restore(void *owner)
{
    static const struct field fields[] = {
        {"snapshot", &field_name, .offset = offsetof(struct restoring, snapshot)},
        {"before_call", &field_text, .offset = offsetof(struct restoring, before_call)},
        {0},
    };
    struct exchange *exchange = owner;
    struct entry *entry = find_sandbox(exchange);
    struct restoring asked = {0};
    struct err e = {0};

    if (entry && exchange_read_body(exchange, fields, &asked) == 0) {
        const struct snapshot *snapshot = choose(exchange->services->snapshots, entry, &asked, &e);

        if (!snapshot ||
            restore_begin(entry, snapshot, exchange->is_root, on_replaced, exchange, &e) < 0)
            exchange_fail_with(exchange, &e);
    }
    free(asked.snapshot);
    free(asked.before_call);
}

void restore_sandbox(struct exchange *exchange)
{
    after_checkpoints(exchange, restore);
}
