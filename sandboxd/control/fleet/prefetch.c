/* Finding what this host has only in the store, and fetching it for `sandboxd store fetch`. */
#include "parts.h"

struct prefetch {
    struct fleet *fleet;
    bool awaits_survey;
    struct strings waiting;
    char *id; /* that is on its way */
    struct need need;
    struct err trouble;
    struct timer timer;
};

struct survey {
    struct fleet *fleet;
    const struct map *present;
    struct map absent;
};

static const struct snapshot *snapshot_on(const struct fleet *fleet, const char *layer)
{
    const struct snapshot *snapshot = NULL;

    while ((snapshot = snapshots_next(fleet->services->snapshots, snapshot)))
        if (strcmp(image_top(&snapshot->image), layer) == 0)
            break;
    return snapshot;
}

static void note_layers(struct survey *survey, const char *top)
{
    if (top && !map_get(survey->present, top) && stored_get(survey->fleet, top))
        map_put(&survey->absent, top, survey);
}

/* These two are for a lone host, where another host's entries come from a restore. */

static void note_record(const char *id, const cJSON *record, void *context)
{
    struct survey *survey = context;

    if (!record_is_mine(survey->fleet, record) && stored_in(record))
        map_put(&survey->absent, id, survey);
}

static void note_image(const char *name, const cJSON *manifest, void *context)
{
    struct survey *survey = context;

    if (!json_text_is(manifest, "host", survey->fleet->host))
        map_put(&survey->absent, layers_top(json_get(manifest, "layers")) ?: name, survey);
}

static void fetch_next(struct timer *timer);

void prefetch_note_survey(struct fleet *fleet, const struct map *present)
{
    struct registry *registry = fleet->registry;
    struct only_stored *list = fleet->services->only_stored;
    auto_free char *place = mem_printf("%s %s", fleet->area, fleet->store_url);
    struct survey survey = {.fleet = fleet, .present = present};
    auto_strings struct strings ids = {0};
    const struct entry *entry;

    TAILQ_FOREACH (entry, &registry->entries, link)
        if (entry->sandbox->state == SANDBOX_STOPPED && stored_get(fleet, entry->sandbox->id) &&
            !map_get(present, entry->sandbox->disk_id) &&
            !copy_is_needed(fleet, entry->sandbox->disk_id))
            map_put(&survey.absent, entry->sandbox->id, &survey);
    for (const struct snapshot *each = NULL;
         (each = snapshots_next(fleet->services->snapshots, each));)
        note_layers(&survey, image_top(&each->image));
    if (fleet_is_lone_host(fleet)) {
        directory_each(fleet->directory, KIND_SANDBOX, note_record, &survey);
        directory_each(fleet->directory, KIND_IMAGE, note_image, &survey);
    }
    map_keys(&list->places, "", &ids);
    map_keys(&survey.absent, "", &ids);
    for (size_t i = 0; i < ids.count; i++) {
        bool is_absent = map_get(&survey.absent, ids.items[i]) != NULL;

        if (is_absent || only_stored_check(list, ids.items[i], &(struct err){0}) == 0)
            only_stored_note(list, ids.items[i], is_absent ? place : NULL);
    }
    if (fleet->prefetch && fleet->prefetch->awaits_survey) {
        fleet->prefetch->awaits_survey = false;
        map_keys(&survey.absent, "", &fleet->prefetch->waiting);
        timer_start(&fleet->prefetch->timer, 0, fetch_next);
    }
    map_clear(&survey.absent, NULL);
}

static void on_fetched(struct need *need, const struct err *failure)
{
    struct prefetch *prefetch = CONTAINER_OF(need, struct prefetch, need);

    if (failure)
        prefetch->trouble = *failure;
    else
        only_stored_note(prefetch->fleet->services->only_stored, prefetch->id, NULL);
    fleet_need_end(need);
    mem_replace(&prefetch->id, NULL);
    timer_start(&prefetch->timer, 0, fetch_next);
}

/* Only root can add an image, so the command line sees to those. */
static void fetch_next(struct timer *timer)
{
    struct prefetch *prefetch = CONTAINER_OF(timer, struct prefetch, timer);
    struct fleet *fleet = prefetch->fleet;

    while (!prefetch->id && prefetch->waiting.count) {
        auto_free char *id = prefetch->waiting.items[--prefetch->waiting.count];
        const struct entry *entry = registry_find(fleet->registry, NULL, id);
        const struct snapshot *snapshot = entry ? NULL : snapshot_on(fleet, id);

        if (!entry && !snapshot) {
            if (directory_get(fleet->directory, KIND_SANDBOX, id))
                err_set(&prefetch->trouble, FLEET_HOST_DOWN,
                        "sandbox %s has only an older copy; take that with `sandboxd start "
                        "--older-copy`, or give it up with `sandboxd rm`",
                        id);
            continue;
        }
        prefetch->id = mem_strdup(id);
        if (entry ? fleet_need_disk(fleet, &prefetch->need, entry)
                  : fleet_need_layers(fleet, &prefetch->need, snapshot->tenant, &snapshot->image))
            on_fetched(&prefetch->need, NULL);
    }
}

static bool is_only_in_store(const struct fleet *fleet, const struct volume *volume)
{
    const cJSON *placement = directory_get(fleet->directory, KIND_PLACEMENT, volume->id);
    const char *host = json_get_text(placement, "host");

    return !*volume->disk && json_get(placement, "save") &&
           (strcmp(host, fleet->host) == 0 || !host_is_up(fleet, host));
}

void fleet_fetch_all(struct fleet *fleet)
{
    if (!fleet->prefetch) {
        fleet->prefetch = mem_new(struct prefetch);
        *fleet->prefetch = (struct prefetch){.fleet = fleet, .need.met = on_fetched};
    }
    for (const struct volume *it = NULL; (it = volumes_next(fleet->services->volumes, it));)
        if (is_only_in_store(fleet, it))
            placement_fetch(fleet, it);
    fleet->prefetch->awaits_survey = true;
    fleet->prefetch->trouble = (struct err){0};
    cache_trim_soon(fleet);
}

void prefetch_describe(const struct fleet *fleet, cJSON *json)
{
    const struct prefetch *prefetch = fleet->prefetch;
    bool is_fetching =
        prefetch && (prefetch->awaits_survey || prefetch->id || prefetch->waiting.count);
    size_t count = fleet->services->only_stored->places.count;

    for (const struct volume *it = NULL; (it = volumes_next(fleet->services->volumes, it));) {
        count += is_only_in_store(fleet, it);
        is_fetching |= prefetch && placement_is_fetching(fleet, it);
    }
    json_set_count(json, "only_in_store", count);
    cJSON_AddBoolToObject(json, "is_fetching", is_fetching);
    json_set_text(json, "fetch_error",
                  prefetch && prefetch->trouble.code ? prefetch->trouble.text : NULL);
}
