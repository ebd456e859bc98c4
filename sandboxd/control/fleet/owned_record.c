/* Keeps a sandbox's record in the directory up to date. */
#include "owned_sandbox.h"

/* Live means that the disk may have changed. A start that has not been cleared is not. */
static bool counts_as_live(const struct owned_sandbox *owned, const cJSON *old)
{
    enum sandbox_state state = owned->entry->sandbox->state;

    return state == SANDBOX_RUNNING || state == SANDBOX_PAUSED || owned->start >= START_ASKING ||
           (state != SANDBOX_STOPPED && record_is_live(old));
}

static void add_next(const struct owned_sandbox *owned, const cJSON *old, cJSON *record)
{
    const char *next = json_get_text(old, "next");
    char fresh[ID_LENGTH + 1];

    id_generate(fresh);
    json_set_text(record, "next", next && strcmp(next, owned->spoiled) != 0 ? next : fresh);
}

/* Whether the journal may know of a call that has run, and that the API still shows as open. */
static bool has_loose_ends(const struct owned_sandbox *owned, const cJSON *old)
{
    if (owned->ends != ENDS_AS_ON_THE_RECORD ||
        claim_is_ready(owned->reconciler.fleet, owned->entry->sandbox->session))
        return owned->ends == ENDS_LOOSE;
    return json_is_true(old, "served") || json_is_true(old, "loose_ends");
}

/* `next` names an upload before it begins, so that the collector leaves it alone. */
static cJSON *describe(const struct owned_sandbox *owned, const cJSON *old, const cJSON *checkpoint)
{
    const struct entry *entry = owned->entry;
    const struct fleet *fleet = owned->reconciler.fleet;
    bool is_live = counts_as_live(owned, old);
    bool is_at_rest = !is_live || sandbox_is_at_rest(entry->sandbox);
    bool has_uploaded = json_get(owned->upload, "packs") &&
                        json_text_is(old, "next", json_get_text(owned->upload, "object")) &&
                        json_text_is(owned->upload, "key", fleet_key_id(fleet));
    const cJSON *save = has_uploaded ? owned->upload : checkpoint ?: json_get(old, "save");
    bool is_current =
        is_at_rest &&
        (!entry->sandbox->facts.has_disk ||
         ((has_uploaded || json_is_true(old, "current")) && record_save_matches(save, entry)));
    cJSON *record = record_describe(fleet, entry, is_live);

    cJSON_AddBoolToObject(record, "current", is_current);
    cJSON_AddBoolToObject(record, "served",
                          !is_current && claim_is_ready(fleet, entry->sandbox->session));
    if (save)
        cJSON_AddItemToObject(record, "save", cJSON_Duplicate(save, true));
    if (owned->checkpoint.save && !checkpoint)
        json_set_text(record, "next_checkpoint", json_get_text(owned->checkpoint.save, "object"));
    if (!is_current && has_loose_ends(owned, old))
        cJSON_AddTrueToObject(record, "loose_ends");
    if (is_at_rest && !is_current) {
        add_next(owned, old, record);
        cJSON_AddBoolToObject(record, "failing",
                              owned->failures ||
                                  layers_are_failing(fleet, json_get(record, "layers")));
    }
    return record;
}

static void refuse(struct owned_sandbox *owned, const struct err *why)
{
    if (owned->start == START_ASKING)
        owned->start = START_NONE;
    sandbox_stop_because(owned->entry->sandbox, why);
}

/* A sandbox that is being deleted no longer has its name. */
static bool is_free(const struct fleet *fleet, const char *named)
{
    const cJSON *record = directory_get(fleet->directory, KIND_SANDBOX, named);
    const struct entry *entry = record ? registry_find(fleet->registry, NULL, named) : NULL;

    if (!record_is_mine(fleet, record))
        return !record;
    return entry ? sandbox_is_deleting(entry->sandbox)
                 : known_get(fleet, KIND_SANDBOX, named) != NULL;
}

static int take_name(struct owned_sandbox *owned, const cJSON *record, struct err *e)
{
    struct change *change = &owned->reconciler.change;
    auto_free char *name = record_name_key(record);
    const char *named = json_get_text(directory_get(change->directory, KIND_NAME, name), "id");

    if (!name)
        return 0;
    if (!is_free(owned->reconciler.fleet, named))
        return err_set(e, EEXIST,
                       "a sandbox is already named \"%s\"; choose another name, or reuse that one",
                       owned->entry->name);

    cJSON *value = cJSON_CreateObject();
    json_set_text(value, "id", owned->id);
    change_expect(change, KIND_NAME, name);
    change_put(change, KIND_NAME, name, value);
    return 0;
}

/* Expecting the image's entry also protects the layers, and saves a write that all hosts see. */
static void anchor(struct owned_sandbox *owned, const cJSON *record)
{
    const struct entry *entry = owned->entry;
    const char *host = owned->reconciler.fleet->host, *image = entry->sandbox->image.name;
    struct change *change = &owned->reconciler.change;
    auto_free char *own = image_entry_name(host, entry->tenant, image);
    auto_free char *shared = image_entry_name(host, NULL, image);
    const char *name = directory_get(change->directory, KIND_IMAGE, own) ? own : shared;

    if (cJSON_Compare(json_get(directory_get(change->directory, KIND_IMAGE, name), "layers"),
                      json_get(record, "layers"), true))
        change_expect(change, KIND_IMAGE, name);
    else
        layers_anchor(change);
}

static bool takes_room(const struct owned_sandbox *owned, const cJSON *old, const cJSON *record)
{
    bool is_served_anew =
        json_is_true(record, "served") && !json_is_true(old, "served") && record_is_live(record);

    return tenants_has_ceilings(owned->reconciler.fleet->services->tenants, owned->entry) &&
           !sandbox_is_ending(owned->entry->sandbox) &&
           (owned->start == START_ASKING || is_served_anew);
}

/* Each start writes the tenant's KIND_ADMISSION entry, so two cannot both take the last room. */
static int admit(struct owned_sandbox *owned)
{
    struct fleet *fleet = owned->reconciler.fleet;
    const char *tenant = owned->entry->tenant;
    struct err e = {0};

    owned->awaits_turn = map_get(&fleet->admissions, tenant) != NULL;
    if (owned->awaits_turn)
        return -1;
    if (tenants_admit(fleet->services->tenants, owned->entry, &e) < 0) {
        refuse(owned, &e);
        return -1;
    }
    owned->admitting = mem_strdup(tenant);
    map_put(&fleet->admissions, tenant, owned);
    change_expect(&owned->reconciler.change, KIND_ADMISSION, tenant);
    change_put(&owned->reconciler.change, KIND_ADMISSION, tenant, NULL);
    return 0;
}

static void poke_if_waiting(const char *id, void *value, void *context)
{
    struct owned_sandbox *owned = value;

    if (owned->awaits_turn)
        reconciler_poke(&owned->reconciler);
}

void owned_end_turn(struct owned_sandbox *owned)
{
    if (!owned->admitting)
        return;
    map_remove(&owned->reconciler.fleet->admissions, owned->admitting);
    free(owned->admitting);
    owned->admitting = NULL;
    map_each(&owned->reconciler.fleet->owned, poke_if_waiting, NULL);
}

bool owned_publish(struct owned_sandbox *owned, const cJSON *old)
{
    struct change *change = &owned->reconciler.change;
    struct err e = {0};

    if (owned->upload && !json_is_true(old, "current") &&
        !upload_base_holds(owned->reconciler.fleet, &owned->base))
        owned_spoil_upload(owned->reconciler.fleet, owned->id);

    const cJSON *checkpoint = owned_checkpoint_tend(owned, old);
    auto_json cJSON *record = describe(owned, old, checkpoint);
    owned->awaits_turn = false;
    owned->may_be_current |= json_is_true(record, "current") || json_is_true(old, "current");
    if (old && records_say_the_same(record, old) && !owned_is_in_doubt(owned))
        return false;
    if (!old && take_name(owned, record, &e) < 0) {
        if (!owned->entry->sandbox->facts.has_disk) {
            refuse(owned, &e);
            return true;
        }
        log_warning(NULL,
                    "another host has a sandbox of the same name; others reach this one by its id",
                    .sandbox = owned->id);
    }
    if (takes_room(owned, old, record) && admit(owned) < 0) {
        change_abandon(change);
        return true;
    }
    if (!cJSON_Compare(json_get(old, "layers"), json_get(record, "layers"), true))
        anchor(owned, record);
    if (checkpoint)
        upload_base_expect(&owned->checkpoint.base, change);
    if (json_get(owned->upload, "packs"))
        upload_base_expect(&owned->base, change);
    change_expect(change, KIND_SANDBOX, owned->id);
    change_put(change, KIND_SANDBOX, owned->id, cJSON_Duplicate(record, true));
    return true;
}
