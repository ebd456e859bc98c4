/* Finding a sandbox in the fleet, and the host that has it. */
#include "base/units.h"
#include "parts.h"

static const char *named(const struct fleet *fleet, const char *tenant, const char *name,
                         bool is_session)
{
    auto_free char *key = name_key(tenant, name, is_session);

    return json_get_text(directory_get(fleet->directory, KIND_NAME, key), "id");
}

const char *fleet_find(const struct fleet *fleet, const char *tenant, const char *id_or_name)
{
    const struct entry *entry = registry_find(fleet->registry, tenant, id_or_name);
    const char *const ids[] = {id_or_name, named(fleet, tenant ?: "", id_or_name, false),
                               named(fleet, NULL, id_or_name, true)};

    if (entry)
        return entry->sandbox->id;
    for (size_t i = 0; i < COUNT(ids); i++) {
        const cJSON *record = directory_get(fleet->directory, KIND_SANDBOX, ids[i]);

        if (record && (!tenant || json_text_is(record, "tenant", tenant)))
            return json_get_text(record, "id");
    }
    return NULL;
}

const char *fleet_find_preview(const struct fleet *fleet, const char *hash)
{
    const struct preview *own = previews_find_hash(fleet->services->previews, hash);

    return own ? own->entry->sandbox->id : map_get(&fleet->previewed, hash);
}

bool fleet_owns(const struct fleet *fleet, const char *id)
{
    return id && registry_find(fleet->registry, NULL, id) && !owned_is_moving(fleet, id);
}

static int refuse(const struct fleet *fleet, const cJSON *record, struct err *e)
{
    const cJSON *save = json_get(record, "save");
    /* The host whose backup this one was restored from cannot come back. */
    const char *or_wait = fleet_is_lone_host(fleet) ? "" : "wait for that host, or ";

    err_set(e, FLEET_HOST_DOWN, "the sandbox's newest files are only on %s, which is down",
            host_label(fleet, json_get_text(record, "host")));
    if (!save)
        return err_remedy(e, "%sgive the sandbox up with `sandboxd rm`", or_wait);
    return err_remedy(e, "%sgo on from the copy of %s with `sandboxd start --older-copy`", or_wait,
                      time_format(json_get_count(save, "at_ms", 0)).text);
}

enum location fleet_locate(struct fleet *fleet, const char *id, enum salvage salvage,
                           struct peer *peer, struct err *e)
{
    const cJSON *record = directory_get(fleet->directory, KIND_SANDBOX, id);
    const char *host = json_get_text(record, "host");

    if (!id)
        return WHERE_NOWHERE;
    if (!record || record_is_mine(fleet, record)) {
        if (owned_is_moving(fleet, id))
            return WHERE_MOVING;
        return registry_find(fleet->registry, NULL, id) ? WHERE_HERE : WHERE_NOWHERE;
    }
    if (host_is_up(fleet, host)) {
        *peer = (struct peer){host, host_label(fleet, host)};
        return WHERE_THERE;
    }
    /* To ask for checkpoints is to ask that the sandbox go on from them. */
    if (salvage == SALVAGE_NOTHING && json_is_true(record, "checkpoints"))
        salvage = SALVAGE_OLDER_COPY;
    if (!json_is_true(record, "current") && salvage != SALVAGE_TO_DELETE &&
        (salvage == SALVAGE_NOTHING || !json_get(record, "save")))
        return refuse(fleet, record, e);
    take_over(fleet, id, record, salvage);
    return WHERE_MOVING;
}
