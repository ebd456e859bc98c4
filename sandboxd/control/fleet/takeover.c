/* Taking a sandbox from a host that is down. */
#include <stdio.h>

#include "base/units.h"
#include "parts.h"

#define RETRY_MS 500
/* A host that is only restarting keeps its sandboxes, and so its local copies of them. */
#define ORPHANED_AFTER_MS (3600 * 1000ULL)

struct takeover {
    struct change change;
    struct fleet *fleet;
    struct timer rest;
    char id[ID_LENGTH + 1];
};

static void end(struct timer *timer)
{
    auto_free struct takeover *takeover = CONTAINER_OF(timer, struct takeover, rest);

    map_remove(&takeover->fleet->takeovers, takeover->id);
    claims_poke_all(takeover->fleet);
}

static void on_ended(struct change *change, const struct err *failure)
{
    timer_start(&CONTAINER_OF(change, struct takeover, change)->rest,
                failure && failure->code != DIRECTORY_CONFLICT ? RETRY_MS : 0, end);
}

void takeover_note_backup(struct change *change, const cJSON *record)
{
    const cJSON *save = json_get(record, "save");
    auto_free char *notice = mem_printf("[This workspace was restored from a backup of %s. Any "
                                        "later changes to its files are missing.]",
                                        time_format(json_get_count(save, "at_ms", 0)).text);

    if (save)
        record_leave_notice(change, record, notice, false);
}

static char *notice_of_loss(const cJSON *save)
{
    if (save)
        return mem_printf(
            "[The host that had this session's workspace is down. This is an older copy, "
            "from %s: later changes to its files are missing, and its processes are gone.]",
            time_format(json_get_count(save, "at_ms", 0)).text);
    return mem_strdup(
        "[This session's earlier workspace is gone: its host is down, and no copy had "
        "been stored. This one is new and holds none of the earlier files.]");
}

/* A sandbox that was stored asleep may have written more since, as its processes ended. */
static enum keeping keeping_for(const cJSON *record, enum salvage salvage)
{
    if (salvage == SALVAGE_TO_DELETE)
        return KEEP_NEVER;
    if (!json_is_true(record, "current"))
        return KEEP_ALWAYS;
    return json_is_true(record, "asleep") ? KEEP_UNLESS_ASLEEP : KEEP_NEVER;
}

void take_over(struct fleet *fleet, const char *id, const cJSON *record, enum salvage salvage)
{
    if (map_get(&fleet->takeovers, id))
        return;

    struct takeover *takeover = mem_new(struct takeover);
    struct change *change = &takeover->change;
    const char *heir = volumes_choose_host(fleet, json_get(record, "volumes"));
    bool is_stale = !json_is_true(record, "current");
    auto_free char *notice = notice_of_loss(json_get(record, "save"));

    *takeover = (struct takeover){{fleet->directory, .done = on_ended}, .fleet = fleet};
    snprintf(takeover->id, sizeof takeover->id, "%s", id);
    map_put(&fleet->takeovers, id, takeover);
    change_expect(change, KIND_HOST, json_get_text(record, "host"));
    record_evict(change, id, record, keeping_for(record, salvage));
    if (is_stale)
        record_leave_notice(change, record, notice,
                            json_is_true(record, "served") || json_is_true(record, "loose_ends"));
    else if (record_is_from_a_backup(fleet, id))
        takeover_note_backup(change, record);
    if (is_stale && !json_get(record, "save") && salvage == SALVAGE_OLDER_COPY) {
        record_remove(change, id, record);
    } else {
        change_expect(change, KIND_SANDBOX, id);
        change_put(change, KIND_SANDBOX, id, record_pass_on(record, heir ?: fleet->host));
        change_delete(change, KIND_HANDOVER, id);
    }
    if (is_stale)
        log_warning(NULL, "taking a sandbox whose newest files are on a host that is down",
                    .sandbox = id, .address = host_label(fleet, json_get_text(record, "host")));
    change_commit(change);
}

static void take_over_if_orphan(const char *id, const cJSON *record, void *context)
{
    struct fleet *fleet = context;
    const char *host = json_get_text(record, "host");

    if (host_is_up(fleet, host) || !json_is_true(record, "current"))
        return;

    struct tally *tally = tally_of_host(fleet, host);
    tally->down_since = tally->down_since ?: loop_now();
    if (fleet_is_lone_host(fleet) || (loop_now() - tally->down_since >= ORPHANED_AFTER_MS &&
                                      strcmp(hosts_choose(fleet, id) ?: "", fleet->host) == 0))
        take_over(fleet, id, record, SALVAGE_NOTHING);
}

void take_over_orphans(struct fleet *fleet)
{
    directory_each(fleet->directory, KIND_SANDBOX, take_over_if_orphan, fleet);
}
