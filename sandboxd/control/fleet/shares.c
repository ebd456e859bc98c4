/*
 * What every host has a copy of. Each is compared three ways: here, in the directory, and as it was
 * when the two last agreed. Whichever side has changed since then wins.
 */
#include "share.h"

#include "protocol/memory_files.h"

#define RETRY_MS 1000

struct sharing {
    struct reconciler reconciler;
    const struct share *share;
    char *name;
    struct checksum applying;
    bool is_applying;
    bool offers_layers; /* even if another host is named for that, which may not have them */
    uint64_t not_before;
};

static const struct share *const shares[] = {&shared_keys, &shared_secrets, &shared_snapshots,
                                             &shared_volumes, &shared_images};

static struct checksum digest_of(const struct share *share, const cJSON *value)
{
    auto_free char *text = value && !share->never_changes ? json_to_text(value) : NULL;

    return value ? checksum_of(span_of(text ?: "")) : (struct checksum){0};
}

static void agree(struct sharing *sharing, const struct checksum *digest)
{
    known_set(sharing->reconciler.fleet, sharing->share->kind, sharing->name,
              checksum_is_set(digest) ? digest->hex : NULL, NULL);
}

void share_applied(struct sharing *sharing, const struct err *failure)
{
    sharing->is_applying = false;
    if (failure) {
        log_error(NULL, "cannot take over what another host has changed", .reason = sharing->name,
                  .error = failure->text);
        sharing->not_before = loop_now() + RETRY_MS;
    } else {
        agree(sharing, &sharing->applying);
    }
    reconciler_poke(&sharing->reconciler);
}

static void publish(struct sharing *sharing, cJSON *value)
{
    struct change *change = &sharing->reconciler.change;

    change_expect(change, sharing->share->kind, sharing->name);
    if (json_get(value, "layers"))
        layers_anchor(change);
    if (value && sharing->share->publishing)
        sharing->share->publishing(sharing->reconciler.fleet, change, sharing->name);
    if (!value && sharing->share->withdrawing)
        sharing->share->withdrawing(change, sharing->name);
    if (value)
        change_put(change, sharing->share->kind, sharing->name, cJSON_Duplicate(value, true));
    else
        change_delete(change, sharing->share->kind, sharing->name);
}

static bool reconcile(struct reconciler *reconciler)
{
    struct sharing *sharing = CONTAINER_OF(reconciler, struct sharing, reconciler);
    const struct share *share = sharing->share;
    struct fleet *fleet = reconciler->fleet;

    if (sharing->is_applying)
        return true;

    const cJSON *theirs = directory_get(fleet->directory, share->kind, sharing->name);
    auto_json cJSON *ours = NULL;
    if (loop_now() < sharing->not_before || share->read(fleet, sharing->name, &ours) < 0) {
        reconciler_poke_later(reconciler, RETRY_MS);
        return true;
    }

    const struct checksum here = digest_of(share, ours), there = digest_of(share, theirs);
    if (checksum_equal(&here, &there)) {
        auto_free char *key = directory_key(share->kind, sharing->name);

        agree(sharing, &here);
        if (sharing->offers_layers || json_text_is(theirs, "host", fleet->host))
            layers_store(fleet, json_get(theirs, "layers"), false);
        map_remove(&fleet->sharings, key);
        reconciler_close(reconciler);
        free(sharing->name);
        free(sharing);
        return false;
    }
    if (!share->apply ||
        strcmp(here.hex, known_get(fleet, share->kind, sharing->name) ?: "") != 0) {
        publish(sharing, ours);
    } else {
        sharing->is_applying = true;
        sharing->applying = there;
        share->apply(fleet, sharing, sharing->name, theirs);
    }
    return true;
}

static void poke(struct fleet *fleet, const struct share *share, const char *name)
{
    auto_free char *key = directory_key(share->kind, name);
    struct sharing *sharing = map_get(&fleet->sharings, key);

    /* Images have no `apply`: a host only publishes its own. */
    if (!share->apply && strncmp(name, fleet->host, ID_LENGTH) != 0)
        return;
    if (!sharing) {
        sharing = mem_new(struct sharing);
        *sharing = (struct sharing){.share = share, .name = mem_strdup(name)};
        reconciler_init(&sharing->reconciler, fleet, reconcile);
        map_put(&fleet->sharings, key, sharing);
    }
    reconciler_poke(&sharing->reconciler);
}

static void poke_kind(struct fleet *fleet, const struct share *share)
{
    auto_strings struct strings names = {0};

    share->list(fleet, &names);
    known_list(fleet, share->kind, &names);
    directory_list(fleet->directory, share->kind, "", &names);
    for (size_t i = 0; i < names.count; i++)
        poke(fleet, share, names.items[i]);
}

static void offer_layers(const char *key, void *sharing, void *context)
{
    ((struct sharing *)sharing)->offers_layers = true;
}

void shares_poke_all(struct fleet *fleet)
{
    for (size_t i = 0; i < COUNT(shares); i++)
        poke_kind(fleet, shares[i]);
    map_each(&fleet->sharings, offer_layers, NULL);
}

void shares_note_change(struct fleet *fleet, enum kind kind, const char *name)
{
    for (size_t i = 0; i < COUNT(shares); i++)
        if (shares[i]->kind == kind)
            poke(fleet, shares[i], name);
}

void fleet_note_snapshot(struct fleet *fleet, const char *tenant, const char *id)
{
    auto_free char *name = mem_printf("%s/%s", tenant, id);
    const struct snapshot *snapshot =
        snapshots_find(fleet->services->snapshots, tenant, id, &(struct err){0});

    poke(fleet, &shared_snapshots, name);
    if (snapshot && snapshot->kind == SNAPSHOT_CHECKPOINT)
        owned_poke(fleet, snapshot->sandbox);
}

void fleet_note_volume(struct fleet *fleet, const struct volume *volume)
{
    auto_free char *name = mem_printf("%s/%s", volume->tenant, volume->id);

    poke(fleet, &shared_volumes, name);
    placement_poke(fleet, volume->id);
}

void fleet_note_keys(struct fleet *fleet)
{
    poke_kind(fleet, &shared_keys);
}

void fleet_note_secrets(struct fleet *fleet)
{
    poke_kind(fleet, &shared_secrets);
}

void fleet_note_images(struct fleet *fleet)
{
    poke_kind(fleet, &shared_images);
    membership_refresh(fleet);
}

void fleet_publish_images(struct fleet *fleet, fleet_done *done, void *owner)
{
    fleet_note_images(fleet);
    if (!fleet_settle(fleet, done, owner))
        done(owner, NULL);
}

static void on_folder_changed(uv_fs_event_t *watch, const char *name, int events, int status)
{
    struct fleet *fleet = watch->data;

    poke_kind(fleet, watch == &fleet->images_watch ? &shared_images : &shared_secrets);
}

/* Root changes these two without the daemon. */
int shares_open(struct fleet *fleet, struct err *e)
{
    fleet->images_watch.data = fleet->secrets_watch.data = fleet;
    if (loop_watch_folder(&fleet->images_watch, fleet->registry->images, on_folder_changed, e) < 0)
        return -1;
    return loop_watch_folder(&fleet->secrets_watch, fleet->services->secrets, on_folder_changed, e);
}
