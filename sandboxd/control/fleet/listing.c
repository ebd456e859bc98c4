/* Listing the fleet's sandboxes and hosts. */
#include "api/listing.h"

#include "api/hosts.h"
#include "parts.h"

struct search {
    const struct fleet *fleet;
    const char *tenant;
    struct listing *listing;
};

static void add_record(const char *id, const cJSON *record, void *context)
{
    const struct search *search = context;
    const struct fleet *fleet = search->fleet;
    const struct entry *entry = registry_find(fleet->registry, NULL, id);
    bool is_deleted =
        record_is_mine(fleet, record) &&
        (known_get(fleet, KIND_SANDBOX, id) || record_is_of_a_failed_start(fleet, id, record));

    if ((entry ? entry->has_moved : !is_deleted) &&
        (!search->tenant || json_text_is(record, "tenant", search->tenant)))
        listing_add_remote(search->listing, json_get_count(record, "created_us", 0), record);
}

void fleet_list_remote(const struct fleet *fleet, const char *tenant, struct listing *listing)
{
    directory_each(fleet->directory, KIND_SANDBOX, add_record,
                   &(struct search){fleet, tenant, listing});
}

struct entry *fleet_load_remote(const struct fleet *fleet, const cJSON *record,
                                enum sandbox_state *state)
{
    /* A sandbox whose host is down is shown as stopped, whatever its record says. */
    if (record_is_live(record) && host_is_up(fleet, json_get_text(record, "host")))
        *state = json_text_is(record, "state", "paused") ? SANDBOX_PAUSED : SANDBOX_RUNNING;
    return record_to_entry(fleet, record, &(struct err){0});
}

static bool are_safe(const struct fleet *fleet, const struct image *image)
{
    for (size_t i = 0; i < image->layers.count; i++)
        if (!layer_is_safe(fleet, image->layers.items[i]))
            return false;
    return true;
}

void fleet_describe_sandbox(struct fleet *fleet, const struct entry *entry, cJSON *json)
{
    const char *damage = stored_damage(fleet, entry->sandbox->id);
    const cJSON *record = directory_get(fleet->directory, KIND_SANDBOX, entry->sandbox->id);
    const char *host = json_get_text(record, "host") ?: fleet->host;
    json_set_text(json, "host", host_label(fleet, host));
    /* Only its owner knows how they are. */
    if (strcmp(host, fleet->host) != 0)
        cJSON_DeleteItemFromObjectCaseSensitive(json, "services");
    /* A host that is cut off cannot tell, since the sandbox may have run elsewhere. */
    cJSON_AddBoolToObject(
        json, "stored",
        fleet_serves(fleet) && owned_is_stored(fleet, entry) && !damage &&
            (!entry->sandbox->facts.has_disk || are_safe(fleet, &entry->sandbox->image)));
    if (damage && json_is_true(record, "current"))
        json_replace(json, "reason", cJSON_CreateString(damage));
    if (!host_is_up(fleet, host) && strcmp(host, fleet->host) != 0)
        json_replace(json, "reason", cJSON_CreateString("its host is down"));
}

void fleet_describe_layers(const struct fleet *fleet, const struct image *image, cJSON *json)
{
    cJSON_AddBoolToObject(json, "stored", are_safe(fleet, image));
}

cJSON *fleet_describe_hosts(struct fleet *fleet)
{
    auto_strings struct strings hosts = {0};
    cJSON *list = cJSON_CreateArray();

    directory_list(fleet->directory, KIND_MEMBER, "", &hosts);
    for (size_t i = 0; i < hosts.count; i++) {
        const char *id = hosts.items[i];
        const cJSON *host = directory_get(fleet->directory, KIND_HOST, id);
        const struct tally *tally = tally_of_host(fleet, id);

        cJSON_AddItemToArray(
            list,
            describe_host(&(struct host_summary){
                .id = id,
                .url = json_get_text(directory_get(fleet->directory, KIND_MEMBER, id), "url"),
                .state = !host                            ? "down"
                         : json_is_true(host, "draining") ? "draining"
                                                          : "up",
                .is_self = strcmp(id, fleet->host) == 0,
                .slots = json_get_count(host, "slots", 0),
                .live = host ? tally->live : 0,
                .sandboxes = tally->sandboxes,
                /* Those that were awake on a host that is down have files which the store lacks. */
                .unsaved = tally->unsaved + (host ? 0 : tally->awake)}));
    }
    return list;
}
