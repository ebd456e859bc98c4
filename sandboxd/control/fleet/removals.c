/*
 * Removing a tenant, or a host. Each host gets an order to delete what it has of the tenant's. A
 * host that is down finds its order later, and its entries in the directory are deleted for it.
 */
#include "image/manifest.h"
#include "parts.h"

#define POLL_MS 50
#define RETRY_MS 1000
#define PATIENCE_MS 300000
#define MAX_STEPS 100 /* and one more item; etcd takes 128 in a change */

struct removals {
    struct reconciler reconciler;
    struct image_job *job;
    char *imageless; /* the tenant whose images are going, or have gone */
};

struct removal {
    struct fleet *fleet;
    char *tenant, *host, *image; /* one of the three; the last is an entry's name */
    struct strings unordered;
    uint64_t deadline;
    struct change change;
    struct timer timer;
    fleet_done *done;
    void *owner;
};

static void on_images_removed(void *owner, uint64_t freed, const struct err *failure)
{
    struct removals *removals = owner;

    removals->job = NULL;
    if (failure) {
        log_error(NULL, "cannot remove a tenant's images", .error = failure->text);
        mem_replace(&removals->imageless, NULL);
    }
    reconciler_poke_later(&removals->reconciler, failure ? RETRY_MS : 0);
}

static bool obey(struct reconciler *reconciler)
{
    static const struct image_job_hooks hooks = {.ended = on_images_removed};
    struct removals *removals = CONTAINER_OF(reconciler, struct removals, reconciler);
    struct fleet *fleet = reconciler->fleet;
    auto_strings struct strings orders = {0};

    directory_list(fleet->directory, KIND_REMOVAL, fleet->host, &orders);
    if (!orders.count || removals->job)
        return true;

    const char *tenant = orders.items[0] + ID_LENGTH + 1;
    agents_stop_tenant(fleet->services->agents, tenant);
    if (tenants_delete_sandboxes(fleet->services->tenants, tenant))
        return true;
    if (removals->imageless && strcmp(removals->imageless, tenant) == 0) {
        change_delete(&reconciler->change, KIND_REMOVAL, orders.items[0]);
        mem_replace(&removals->imageless, NULL);
        return true;
    }
    mem_replace(&removals->imageless, tenant);
    removals->job =
        image_job_start(fleet->services->builds,
                        &(struct builder_order){BUILDER_REMOVE_ALL, .tenant = mem_strdup(tenant)},
                        NULL, true, &hooks, removals);
    return true;
}

void removals_open(struct fleet *fleet)
{
    fleet->removals = mem_new(struct removals);
    reconciler_init(&fleet->removals->reconciler, fleet, obey);
}

void removals_poke(struct fleet *fleet)
{
    if (fleet->directory->entries[KIND_REMOVAL].count)
        reconciler_poke(&fleet->removals->reconciler);
}

static void conclude(void *owner, const struct err *failure)
{
    struct removal *removal = owner;

    removal->done(removal->owner, failure);
    strings_free(&removal->unordered);
    free(removal->tenant);
    free(removal->host);
    free(removal->image);
    free(removal);
}

static bool has_room(const struct removal *removal)
{
    return cJSON_GetArraySize(removal->change.steps) < MAX_STEPS;
}

/* These three give how many things are left. */

static size_t clear_sandboxes(struct removal *removal)
{
    const struct fleet *fleet = removal->fleet;
    auto_strings struct strings ids = {0};
    size_t left = 0;

    directory_list(fleet->directory, KIND_SANDBOX, "", &ids);
    for (size_t i = 0; i < ids.count; i++) {
        const cJSON *record = directory_get(fleet->directory, KIND_SANDBOX, ids.items[i]);
        const char *host = json_get_text(record, "host");

        if (!json_text_is(record, "tenant", removal->tenant))
            continue;
        left++;
        if (host_is_up(fleet, host) || !has_room(removal))
            continue;
        record_remove(&removal->change, ids.items[i], record);
        record_evict(&removal->change, ids.items[i], record, KEEP_NEVER);
    }
    return left;
}

static size_t clear_images(struct removal *removal)
{
    const struct fleet *fleet = removal->fleet;
    auto_strings struct strings names = {0};
    size_t left = 0;

    directory_list(fleet->directory, KIND_IMAGE, removal->host ?: "", &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *host =
            json_get_text(directory_get(fleet->directory, KIND_IMAGE, names.items[i]), "host");

        /* A host goes with root's images alone. Its tenants never chose it. */
        if (removal->image ? strcmp(names.items[i], removal->image) != 0
                           : !image_key_is_of(names.items[i] + ID_LENGTH + 1, removal->tenant))
            continue;
        left++;
        if (!host_is_up(fleet, host) && has_room(removal))
            change_delete(&removal->change, KIND_IMAGE, names.items[i]);
    }
    return left;
}

static size_t give_orders(struct removal *removal)
{
    const struct fleet *fleet = removal->fleet;
    struct strings *unordered = &removal->unordered;
    auto_strings struct strings hosts = {0};
    size_t left = unordered->count;

    while (unordered->count && has_room(removal)) {
        auto_free char *host = unordered->items[--unordered->count];
        auto_free char *name = mem_printf("%s/%s", host, removal->tenant);

        change_put(&removal->change, KIND_REMOVAL, name, NULL);
    }
    directory_list(fleet->directory, KIND_HOST, "", &hosts);
    for (size_t i = 0; i < hosts.count; i++) {
        auto_free char *name = mem_printf("%s/%s", hosts.items[i], removal->tenant);

        left += directory_get(fleet->directory, KIND_REMOVAL, name) != NULL;
    }
    return left;
}

static void proceed(struct timer *timer)
{
    struct removal *removal = CONTAINER_OF(timer, struct removal, timer);
    struct fleet *fleet = removal->fleet;
    size_t left = removal->tenant ? give_orders(removal) : 0;

    /* In changes of their own, so that no conflict undoes an order. */
    if (!removal->change.steps)
        left += clear_images(removal) + (removal->tenant ? clear_sandboxes(removal) : 0);
    if (!left && directory_get(fleet->directory, KIND_MEMBER, removal->host) &&
        !host_is_up(fleet, removal->host))
        change_delete(&removal->change, KIND_MEMBER, removal->host);
    if (!left && directory_get(fleet->directory, KIND_ADMISSION, removal->tenant))
        change_delete(&removal->change, KIND_ADMISSION, removal->tenant);
    if (removal->change.steps) {
        change_commit(&removal->change);
    } else if (!left && TAILQ_EMPTY(&fleet->reconcilers.pending)) {
        if (removal->tenant)
            collector_run(fleet, conclude, removal);
        else
            conclude(removal, NULL);
    } else if (loop_now() < removal->deadline) {
        timer_start(timer, POLL_MS, proceed);
    } else {
        conclude(
            removal,
            err_new(ETIME, "%zu things have yet to go on other hosts; their logs say why", left));
    }
}

static void on_changed(struct change *change, const struct err *failure)
{
    struct removal *removal = CONTAINER_OF(change, struct removal, change);

    if (failure && failure->code != DIRECTORY_CONFLICT)
        conclude(removal, failure);
    else
        timer_start(&removal->timer, 0, proceed);
}

static struct removal *begin(struct fleet *fleet, fleet_done *done, void *owner)
{
    struct removal *removal = mem_new(struct removal);

    *removal = (struct removal){.fleet = fleet,
                                .deadline = loop_now() + PATIENCE_MS,
                                .change = {fleet->directory, .done = on_changed},
                                .done = done,
                                .owner = owner};
    timer_start(&removal->timer, 0, proceed);
    return removal;
}

void fleet_remove_tenant(struct fleet *fleet, const char *tenant, fleet_done *done, void *owner)
{
    struct removal *removal = begin(fleet, done, owner);

    removal->tenant = mem_strdup(tenant);
    directory_list(fleet->directory, KIND_MEMBER, "", &removal->unordered);
}

static void refuse_removal(struct timer *timer)
{
    struct removal *removal = CONTAINER_OF(timer, struct removal, timer);

    conclude(removal, err_new(FLEET_HOST_DOWN,
                              "that image is on %s, which does not answer; try again once it is "
                              "back, or has been removed",
                              host_label(removal->fleet, removal->host)));
}

bool fleet_remove_image(struct fleet *fleet, const char *tenant, const char *name, fleet_done *done,
                        void *owner)
{
    const cJSON *entry = image_find_entry(fleet, tenant, name);
    const char *host = json_get_text(entry, "host");

    if (!host || strcmp(host, fleet->host) == 0)
        return false;

    struct removal *removal = begin(fleet, done, owner);
    /* A host that comes back would list it again. */
    if (directory_get(fleet->directory, KIND_MEMBER, host) && !fleet_is_lone_host(fleet)) {
        removal->host = mem_strdup(host);
        timer_start(&removal->timer, 0, refuse_removal);
    } else {
        removal->image = image_entry_name(host, tenant, json_get_text(entry, "name") ?: "");
    }
    return true;
}

int fleet_forget_host(struct fleet *fleet, const char *host, fleet_done *done, void *owner,
                      struct err *e)
{
    auto_strings struct strings ids = {0};
    auto_strings struct strings images = {0};
    const char *id = NULL;

    directory_list(fleet->directory, KIND_MEMBER, "", &ids);
    for (size_t i = 0; i < ids.count; i++)
        if ((!strcmp(ids.items[i], host) || !strcmp(host_label(fleet, ids.items[i]), host)) &&
            (!id || host_is_up(fleet, id)))
            id = ids.items[i];
    if (!id)
        return err_set(e, ENOENT, "there is no host \"%.200s\"; `sandboxd hosts` lists them", host);
    if (host_is_up(fleet, id))
        return err_set(e, EBUSY, "that host is up; drain it and stop its daemon first");
    if (fleet_is_lone_host(fleet))
        directory_list(fleet->directory, KIND_IMAGE, id, &images);
    if (images.count)
        return err_set(e, EBUSY,
                       "the images that were restored would go with it; make them this host's with "
                       "`sandboxd store fetch` first");
    begin(fleet, done, owner)->host = mem_strdup(id);
    return 0;
}
