/* Volumes as the fleet sees them: where each is, and so where its users have to run. */
#include "parts.h"

static const cJSON *placement_of(const struct fleet *fleet, const struct volume *volume)
{
    return directory_get(fleet->directory, KIND_PLACEMENT, volume->id);
}

void volumes_add_id(const struct fleet *fleet, const char *tenant, const char *name, cJSON *ids)
{
    const struct volume *volume =
        volumes_find(fleet->services->volumes, tenant, name, &(struct err){0});

    if (volume)
        cJSON_AddItemToArray(ids, cJSON_CreateString(volume->id));
}

cJSON *volumes_list_ids(const struct fleet *fleet, const char *tenant, const struct policy *policy)
{
    cJSON *ids = cJSON_CreateArray();

    for (size_t i = 0; i < policy->volume_count; i++)
        volumes_add_id(fleet, tenant, policy->volumes[i].source, ids);
    return ids;
}

/* One that is in use cannot move, so it comes first. Hosts that choose at once choose alike. */
const char *volumes_choose_host(const struct fleet *fleet, const cJSON *ids)
{
    const char *chosen = NULL;
    const cJSON *id;

    cJSON_ArrayForEach (id, ids) {
        const cJSON *placement = directory_get(fleet->directory, KIND_PLACEMENT, id->valuestring);
        const char *host = json_get_text(placement, "host");
        const cJSON *entry = host ? directory_get(fleet->directory, KIND_HOST, host) : NULL;

        if (entry && !json_is_true(entry, "draining") &&
            !(fleet->is_draining && strcmp(host, fleet->host) == 0) &&
            (!chosen || json_is_true(placement, "in_use")))
            chosen = host;
    }
    return chosen || !cJSON_GetArraySize(ids) ? chosen
                                              : hosts_choose(fleet, ids->child->valuestring);
}

bool fleet_suits(const struct fleet *fleet, const char *tenant, const struct policy *policy)
{
    auto_json cJSON *ids = volumes_list_ids(fleet, tenant, policy);

    return strcmp(volumes_choose_host(fleet, ids) ?: fleet->host, fleet->host) == 0;
}

void volumes_note_sandbox(struct fleet *fleet, const struct entry *entry)
{
    auto_json cJSON *ids = volumes_list_ids(fleet, entry->tenant, entry->sandbox->policy);
    const cJSON *id;

    cJSON_ArrayForEach (id, ids)
        placement_poke(fleet, id->valuestring);
}

void volumes_poke_all(struct fleet *fleet)
{
    for (const struct volume *it = NULL; (it = volumes_next(fleet->services->volumes, it));)
        placement_poke(fleet, it->id);
}

static bool is_stored(const struct fleet *fleet, const struct volume *volume)
{
    const cJSON *placement = placement_of(fleet, volume);

    if (!placement)
        return !*volume->disk;
    return json_is_true(placement, "current") &&
           directory_is_safe(fleet->directory, KIND_PLACEMENT, volume->id);
}

bool volumes_are_stored(const struct fleet *fleet)
{
    for (const struct volume *it = NULL; (it = volumes_next(fleet->services->volumes, it));)
        if (*it->disk && !is_stored(fleet, it))
            return false;
    return true;
}

struct search {
    const struct fleet *fleet;
    const cJSON *id;
    cJSON *users;
    const char *first;
};

static void note_user(const char *id, const cJSON *record, void *context)
{
    struct search *search = context;

    if (record_is_here(search->fleet, id, record) ||
        !json_has_item(json_get(record, "volumes"), search->id))
        return;
    search->first = search->first ?: json_get_text(record, "name") ?: json_get_text(record, "id");
    if (search->users)
        cJSON_AddItemToArray(search->users, cJSON_CreateString(id));
}

/* Gives the name of one, and adds the ids of all to any `users`. */
static const char *find_users(const struct fleet *fleet, const struct volume *volume, cJSON *users)
{
    auto_json cJSON *id = cJSON_CreateString(volume->id);
    struct search search = {fleet, id, .users = users};

    directory_each(fleet->directory, KIND_SANDBOX, note_user, &search);
    return search.first;
}

const char *fleet_find_volume_user(const struct fleet *fleet, const struct volume *volume)
{
    return find_users(fleet, volume, NULL);
}

void fleet_describe_volume(const struct fleet *fleet, const struct volume *volume, cJSON *json)
{
    const char *host = json_get_text(placement_of(fleet, volume), "host");

    find_users(fleet, volume, json_get(json, "sandboxes"));
    json_set_text(json, "host",
                  host && !fleet_is_lone_host(fleet) ? host_label(fleet, host) : NULL);
    cJSON_AddBoolToObject(json, "stored", is_stored(fleet, volume));
}
