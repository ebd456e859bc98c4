/* Sums over the records, by host and tenant, so that no question has to go through them all. */
#include "parts.h"

struct sums {
    uint64_t count, millicores, memory, disk, used;
};

struct holdings {
    struct sums stopped, idle, busy;
};

struct inquiry {
    const struct fleet *fleet;
    const char *tenant;
    bool with_idle;
    struct remote_holdings held;
};

struct tally *tally_of_host(struct fleet *fleet, const char *host)
{
    struct tally *tally = map_get(&fleet->tallies, host);

    if (!tally)
        map_put(&fleet->tallies, host, tally = mem_new(struct tally));
    return tally;
}

static void tell(struct timer *timer)
{
    struct fleet *fleet = CONTAINER_OF(timer, struct fleet, telling);
    auto_strings struct strings tenants = fleet->touched_tenants;

    fleet->touched_tenants = (struct strings){0};
    for (size_t i = 0; i < tenants.count; i++)
        tenants_note_elsewhere(fleet->services->tenants, tenants.items[i]);
    agents_reconsider(fleet->services->agents);
}

static void touch(const char *tenant, void *holdings, void *context)
{
    struct fleet *fleet = context;

    strings_add_once(&fleet->touched_tenants, tenant);
    timer_start(&fleet->telling, 0, tell);
}

/* `sign` is 1, or UINT64_MAX to take the record away. */
static void count(struct fleet *fleet, const cJSON *record, uint64_t sign)
{
    const char *tenant = json_get_text(record, "tenant") ?: "";
    struct tally *tally = tally_of_host(fleet, json_get_text(record, "host") ?: "");
    struct holdings *holdings = map_get(&tally->tenants, tenant);
    bool is_live = record_is_live(record), is_asleep = json_is_true(record, "asleep");
    bool is_idle =
        is_asleep || (json_is_true(record, "session") && !json_is_true(record, "served"));

    if (!holdings)
        map_put(&tally->tenants, tenant, holdings = mem_new(struct holdings));

    struct sums *sums = !is_live ? &holdings->stopped : is_idle ? &holdings->idle : &holdings->busy;
    tally->sandboxes += sign;
    tally->live += sign * is_live;
    tally->awake += sign * (is_live && !is_asleep);
    tally->unsaved += sign * ((!is_live || is_asleep) && !json_is_true(record, "current"));
    sums->count += sign;
    sums->millicores += sign * json_get_count(record, "millicores", 0);
    sums->memory += sign * json_get_count(record, "memory", 0);
    sums->disk += sign * json_get_count(record, "disk", 0);
    sums->used += sign * json_get_count(record, "used", 0);
    if (!record_is_mine(fleet, record))
        touch(tenant, holdings, fleet);
}

void tallies_note_record(struct fleet *fleet, const char *id, const cJSON *old, const cJSON *next)
{
    const cJSON *preview;

    if (old)
        count(fleet, old, UINT64_MAX);
    if (next)
        count(fleet, next, 1);
    cJSON_ArrayForEach (preview, json_get(old, "previews"))
        free(map_remove(&fleet->previewed, json_get_text(preview, "hash")));
    cJSON_ArrayForEach (preview, json_get(next, "previews")) {
        free(map_get(&fleet->previewed, json_get_text(preview, "hash")));
        map_put(&fleet->previewed, json_get_text(preview, "hash"), mem_strdup(id));
    }
}

void tallies_note_host(struct fleet *fleet, const char *host)
{
    struct tally *tally = tally_of_host(fleet, host);

    if (host_is_up(fleet, host))
        tally->down_since = 0;
    if (strcmp(host, fleet->host) != 0)
        map_each(&tally->tenants, touch, fleet);
}

static void add(struct remote_holdings *held, const struct sums *sums, bool as_live)
{
    held->sandboxes += sums->count;
    held->live += as_live ? sums->count : 0;
    held->millicores += as_live ? sums->millicores : 0;
    held->memory += as_live ? sums->memory : 0;
    held->disk += as_live ? sums->disk : sums->used;
}

static void add_host(const char *host, void *tally, void *context)
{
    struct inquiry *inquiry = context;
    const struct fleet *fleet = inquiry->fleet;
    const struct holdings *holdings = map_get(&((struct tally *)tally)->tenants, inquiry->tenant);
    const cJSON *member = directory_get(fleet->directory, KIND_MEMBER, host);

    if (strcmp(host, fleet->host) == 0)
        return;
    inquiry->held.month_cpu_ms += tenants_month_cpu_in(json_get(member, "cpu"), inquiry->tenant);
    tenants_add_images_in(json_get(member, "images"), inquiry->tenant, host_is_up(fleet, host),
                          &inquiry->held);
    if (!holdings)
        return;
    add(&inquiry->held, &holdings->stopped, false);
    add(&inquiry->held, &holdings->idle, inquiry->with_idle && host_is_up(fleet, host));
    add(&inquiry->held, &holdings->busy, host_is_up(fleet, host));
}

static void add_free_slots(const char *host, const cJSON *entry, void *context)
{
    struct inquiry *inquiry = context;
    const struct tally *tally = map_get(&inquiry->fleet->tallies, host);
    uint64_t slots = json_get_count(entry, "slots", 0), awake = tally ? tally->awake : 0;

    if (strcmp(host, inquiry->fleet->host) != 0 && !json_is_true(entry, "draining") &&
        slots > awake)
        inquiry->held.free_slots += slots - awake;
}

struct remote_holdings fleet_held_elsewhere(const struct fleet *fleet, const char *tenant,
                                            bool with_idle)
{
    struct inquiry inquiry = {.fleet = fleet, .tenant = tenant, .with_idle = with_idle};

    map_each(&fleet->tallies, add_host, &inquiry);
    directory_each(fleet->directory, KIND_HOST, add_free_slots, &inquiry);
    return inquiry.held;
}
