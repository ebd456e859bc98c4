/*
 * This host's lease. Others may take its sandboxes once that has run out in etcd, so it freezes
 * them a little before, by its own clock.
 */
#include <time.h>

#include "parts.h"

#define RENEWALS_PER_LEASE 6
#define MARGINS_PER_LEASE 10
#define RETRY_MS 250
#define REFRESH_MS 100
/* How long running sandboxes are left alone after a start, before it is known whose they are. */
#define JOINING_MS 8000
#define MAX_LAYERS_TOLD 512

struct membership {
    struct fleet *fleet;
    enum {
        JOINING,
        SERVING,
        CUT_OFF,
    } state;
    char boot[ID_LENGTH + 1];
    bool is_renewing, is_registered, is_displaced, wants_refresh;
    uint64_t asked_at, valid_until;
    struct err trouble;
    struct strings frozen;
    struct timer ticking, expiring;
    struct change change;
};

/* Unlike the loop's, it goes on while the machine is suspended. */
static uint64_t clock_ms(void)
{
    return clock_ns(CLOCK_BOOTTIME) / 1000000;
}

static int refuse(const struct membership *membership, struct err *e)
{
    const struct fleet *fleet = membership->fleet;
    const struct err *why =
        membership->trouble.code ? &membership->trouble : &fleet->directory->trouble;

    return err_set(e, FLEET_UNAVAILABLE, "this host %s, and serves no sandbox meanwhile: %s",
                   fleet_is_lone_host(fleet) ? "cannot use its store" : "is cut off from its fleet",
                   why->text);
}

void membership_note_sandbox(struct fleet *fleet, const struct entry *entry)
{
    struct sandbox *sandbox = entry->sandbox;
    struct err e = {0};

    if (fleet->membership->state != CUT_OFF || sandbox->recovering)
        return;
    if (sandbox->state == SANDBOX_RUNNING && !sandbox->hook) {
        /* With no fleet, no other host can take the sandbox over. */
        if (fleet_is_lone_host(fleet))
            return;
        strings_add_once(&fleet->membership->frozen, sandbox->id);
        sandbox_pause(sandbox);
    } else if (sandbox->state == SANDBOX_STARTING || sandbox->state == SANDBOX_RUNNING) {
        refuse(fleet->membership, &e);
        sandbox_stop_because(sandbox, &e);
    }
}

static void cut_off(struct timer *timer)
{
    struct membership *membership = CONTAINER_OF(timer, struct membership, expiring);
    struct fleet *fleet = membership->fleet;
    const struct entry *entry;
    struct err e = {0};

    timer_stop(timer);
    if (membership->state == CUT_OFF)
        return;
    membership->state = CUT_OFF;
    refuse(membership, &e);
    log_error(NULL, "cut off", .error = e.text);
    TAILQ_FOREACH (entry, &fleet->registry->entries, link) {
        membership_note_sandbox(fleet, entry);
        sandbox_reconsider(entry->sandbox);
    }
}

bool fleet_serves(struct fleet *fleet)
{
    struct membership *membership = fleet->membership;

    if (membership->state == SERVING && (!known_is_of_this_area(fleet) || known_is_ahead(fleet))) {
        err_set(&membership->trouble, ESTALE, "etcd has been emptied or restored");
        cut_off(&membership->expiring);
        membership_refresh(fleet);
    }
    if (membership->state == SERVING && clock_ms() >= membership->valid_until)
        cut_off(&membership->expiring);
    return membership->state == SERVING;
}

int fleet_check(struct fleet *fleet, struct err *e)
{
    return fleet_serves(fleet) ? 0 : refuse(fleet->membership, e);
}

bool fleet_is_joining(const struct fleet *fleet)
{
    return fleet->membership->state == JOINING;
}

static void extend(struct membership *membership)
{
    const uint64_t lease_ms = membership->fleet->settings.lease_ms, now = clock_ms();

    timer_stop(&membership->expiring);
    membership->valid_until =
        lease_ms ? membership->asked_at + lease_ms - lease_ms / MARGINS_PER_LEASE : UINT64_MAX;
    if (lease_ms)
        timer_start(&membership->expiring,
                    membership->valid_until > now ? membership->valid_until - now : 0, cut_off);
}

static void serve(struct membership *membership)
{
    struct fleet *fleet = membership->fleet;
    auto_strings struct strings frozen = membership->frozen;

    membership->frozen = (struct strings){0};
    membership->state = SERVING;
    log_info(NULL, "joined", .address = fleet->settings.advertise);
    for (size_t i = 0; i < frozen.count; i++) {
        const struct entry *entry = registry_find(fleet->registry, NULL, frozen.items[i]);

        if (entry && sandbox_is_usable(entry->sandbox))
            sandbox_wake(entry->sandbox);
    }
    fleet_resume(fleet);
}

static cJSON *describe_host(const struct membership *membership)
{
    const struct fleet *fleet = membership->fleet;
    auto_strings struct strings layers = {0};
    cJSON *json = cJSON_CreateObject();

    copies_list_layers(fleet, &layers);
    while (layers.count > MAX_LAYERS_TOLD)
        free(layers.items[--layers.count]);
    json_set_text(json, "boot", membership->boot);
    json_set_text(json, "key", fleet->directory->keys.keys[0].id);
    json_set_count(json, "slots", fleet->registry->slot_count);
    cJSON_AddBoolToObject(json, "draining", fleet->is_draining);
    cJSON_AddItemToObject(json, "layers", json_from_texts(&layers));
    return json;
}

static cJSON *describe_member(const struct fleet *fleet)
{
    cJSON *json = cJSON_CreateObject();

    json_set_text(json, "url", fleet->settings.advertise);
    cJSON_AddItemToObject(json, "cpu", tenants_month_cpu(fleet->services->tenants));
    cJSON_AddItemToObject(json, "images", tenants_describe_images(fleet->services->tenants));
    return json;
}

static void tick(struct timer *timer);

static void rest(struct membership *membership, uint64_t delay_ms)
{
    membership->is_renewing = false;
    timer_stop(&membership->ticking);
    if (membership->wants_refresh || delay_ms)
        timer_start(&membership->ticking, membership->wants_refresh ? REFRESH_MS : delay_ms, tick);
}

/* An unreadable entry makes every change fail, but the lease is still good. */
static void on_confirmed(struct change *change, const struct err *failure)
{
    struct membership *membership = CONTAINER_OF(change, struct membership, change);
    struct fleet *fleet = membership->fleet;
    const cJSON *area = directory_get(fleet->directory, KIND_MARK, MARK_AREA);
    const cJSON *host = directory_get(fleet->directory, KIND_HOST, fleet->host);
    bool is_unreadable = failure && (failure->code == EPROTO || failure->code == STORE_WRONG_KEY);

    if (is_unreadable && fleet_serves(fleet))
        extend(membership);
    if (failure || !area || known_is_ahead(fleet) ||
        !json_text_is(host, "boot", membership->boot) || !fleet->directory->is_loaded) {
        rest(membership, RETRY_MS);
        return;
    }

    bool was_serving = fleet_serves(fleet);
    membership->is_registered = true;
    membership->trouble = (struct err){0};
    known_enter_area(fleet);
    extend(membership);
    if (!was_serving && clock_ms() < membership->valid_until)
        serve(membership);
    rest(membership, fleet->settings.lease_ms / RENEWALS_PER_LEASE);
}

static void mark_the_area(struct change *change, const struct fleet *fleet)
{
    const char *name =
        json_get_text(directory_get(fleet->directory, KIND_MARK, MARK_AREA), AREA_NAME);
    cJSON *mark = cJSON_CreateObject();
    char fresh[ID_LENGTH + 1];

    id_generate(fresh);
    json_set_text(mark, AREA_NAME, fleet_is_lone_host(fleet) ? LONE_AREA : name ?: fresh);
    json_set_text(mark, AREA_EPOCH, fresh);
    change_expect(change, KIND_MARK, MARK_AREA);
    change_put(change, KIND_MARK, MARK_AREA, mark);
}

/* Updates this host's entries. Even an empty change proves that the copy is up to date. */
static void confirm(struct membership *membership)
{
    struct fleet *fleet = membership->fleet;
    struct change *change = &membership->change;
    const cJSON *told = directory_get(fleet->directory, KIND_HOST, fleet->host);
    auto_json cJSON *host = describe_host(membership);
    auto_json cJSON *member = describe_member(fleet);

    if (membership->is_registered && known_is_of_this_area(fleet) && !known_is_ahead(fleet) &&
        told && !json_text_is(told, "boot", membership->boot)) {
        membership->is_displaced = true;
        err_set(&membership->trouble, EEXIST,
                "another daemon has this host's id; a state directory must not be copied");
        cut_off(&membership->expiring);
        return;
    }
    if (!directory_get(fleet->directory, KIND_MARK, MARK_AREA) || known_is_ahead(fleet))
        mark_the_area(change, fleet);
    if (!membership->is_registered || !cJSON_Compare(told, host, true) ||
        directory_is_outdated(fleet->directory, KIND_HOST, fleet->host))
        change_lease(change, KIND_HOST, fleet->host, cJSON_Duplicate(host, true));
    if (!cJSON_Compare(directory_get(fleet->directory, KIND_MEMBER, fleet->host), member, true))
        change_put(change, KIND_MEMBER, fleet->host, cJSON_Duplicate(member, true));
    change_commit(change);
}

static void on_renewed(void *owner, const struct err *failure)
{
    struct membership *membership = owner;

    if (failure && failure->code == LEASE_EXPIRED) {
        membership->is_registered = false;
        membership->trouble = *failure;
        cut_off(&membership->expiring);
    }
    if (failure)
        rest(membership, RETRY_MS);
    else
        confirm(membership);
}

static void tick(struct timer *timer)
{
    struct membership *membership = CONTAINER_OF(timer, struct membership, ticking);
    struct fleet *fleet = membership->fleet;

    membership->wants_refresh = false;
    if (!fleet->directory->is_loaded)
        return;
    membership->is_renewing = true;
    membership->asked_at = clock_ms();
    if (fleet_is_lone_host(fleet))
        confirm(membership);
    else
        etcd_renew_lease(fleet->directory, fleet->settings.lease_ms / 3, on_renewed, membership);
}

void membership_refresh(struct fleet *fleet)
{
    struct membership *membership = fleet->membership;

    if (membership->is_displaced || membership->wants_refresh)
        return;
    membership->wants_refresh = true;
    if (!membership->is_renewing)
        timer_start(&membership->ticking, membership->state == SERVING ? REFRESH_MS : 0, tick);
}

void membership_open(struct fleet *fleet)
{
    struct membership *membership = fleet->membership = mem_new(struct membership);

    *membership =
        (struct membership){.fleet = fleet, .change = {fleet->directory, .done = on_confirmed}};
    id_generate(membership->boot);
    timer_start(&membership->expiring, JOINING_MS, cut_off);
}
