/* This host's copy of the directory. */
#include "backend.h"
#include "base/log.h"
#include "base/text.h"

struct item {
    uint64_t revision;
    cJSON *value;
    char key_id[KEYRING_ID_LENGTH + 1]; /* that it is sealed with */
};

struct unreadable {
    struct err why;
    uint64_t revision;
    char sealed[];
};

struct walk {
    void (*visit)(const char *name, const cJSON *value, void *context);
    void *context;
};

static const char *const folders[KIND_COUNT] = {
    [KIND_SANDBOX] = "sandboxes/",  [KIND_NAME] = "names/",
    [KIND_EVICTION] = "evictions/", [KIND_HANDOVER] = "wishes/",
    [KIND_NOTICE] = "notices/",     [KIND_HOST] = "hosts/",
    [KIND_MEMBER] = "members/",     [KIND_LAYER] = "layers/",
    [KIND_IMAGE] = "images/",       [KIND_SNAPSHOT] = "snapshots/",
    [KIND_KEY] = "keys/",           [KIND_SECRET] = "secrets/",
    [KIND_REMOVAL] = "removals/",   [KIND_ADMISSION] = "admissions/",
    [KIND_MARK] = "marks/",         [KIND_REWRITE] = "rewrites/",
    [KIND_VOLUME] = "volumes/",     [KIND_PLACEMENT] = "placements/",
};

void directory_init(struct directory *directory, const struct backend *backend)
{
    directory->backend = backend;
    TAILQ_INIT(&directory->waiting);
    TAILQ_INIT(&directory->flying);
    err_set(&directory->trouble, STORE_UNAVAILABLE, "it has had no answer yet");
}

char *directory_key(enum kind kind, const char *name)
{
    return mem_printf("%s%s", folders[kind], name);
}

/* KIND_COUNT for one that a later release has added. */
static enum kind kind_of(const char *key)
{
    enum kind kind = 0;

    while (kind < KIND_COUNT && !text_starts_with(key, folders[kind]))
        kind++;
    return kind;
}

const cJSON *directory_get(const struct directory *directory, enum kind kind, const char *name)
{
    const struct item *item = name ? map_get(&directory->entries[kind], name) : NULL;

    return item ? item->value : NULL;
}

bool directory_is_safe(const struct directory *directory, enum kind kind, const char *name)
{
    const struct item *item = map_get(&directory->entries[kind], name);

    return item && item->revision <= directory->safe_revision;
}

static const struct item *item_of(const struct directory *directory, const char *key)
{
    enum kind kind = kind_of(key);

    return kind < KIND_COUNT ? map_get(&directory->entries[kind], key + strlen(folders[kind]))
                             : NULL;
}

uint64_t directory_revision_of(const struct directory *directory, const char *key)
{
    const struct item *item = item_of(directory, key);

    return item ? item->revision : 0;
}

const cJSON *directory_value_of(const struct directory *directory, const char *key)
{
    const struct item *item = item_of(directory, key);

    return item ? item->value : NULL;
}

const struct keyring_key *directory_secret(const struct directory *directory)
{
    const struct item *area = item_of(directory, AREA_KEY);

    return keyring_find(&directory->keys, area ? area->key_id : "") ?: directory->keys.keys;
}

bool directory_is_outdated(const struct directory *directory, enum kind kind, const char *name)
{
    const struct item *item = map_get(&directory->entries[kind], name);

    return item && strcmp(item->key_id, directory_secret(directory)->id) != 0;
}

void directory_list_outdated(const struct directory *directory, bool with_leased,
                             struct strings *keys)
{
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        auto_strings struct strings names = {0};

        if (with_leased || (kind != KIND_HOST && kind != KIND_HANDOVER && kind != KIND_REWRITE))
            directory_list(directory, kind, "", &names);
        for (size_t i = 0; i < names.count; i++)
            if (directory_is_outdated(directory, kind, names.items[i]))
                strings_take(keys, directory_key(kind, names.items[i]));
    }
}

static void visit_item(const char *name, void *item, void *context)
{
    const struct walk *walk = context;

    walk->visit(name, ((struct item *)item)->value, walk->context);
}

void directory_each(const struct directory *directory, enum kind kind,
                    void (*visit)(const char *name, const cJSON *value, void *context),
                    void *context)
{
    map_each(&directory->entries[kind], visit_item, &(struct walk){visit, context});
}

void directory_list(const struct directory *directory, enum kind kind, const char *prefix,
                    struct strings *names)
{
    map_keys(&directory->entries[kind], prefix, names);
}

void directory_apply(struct directory *directory, const char *key, const char *sealed,
                     uint64_t revision)
{
    enum kind kind = kind_of(key);
    struct err e = {0};

    if (kind == KIND_COUNT)
        return;

    auto_free struct unreadable *before = map_remove(&directory->unreadable, key);
    const struct keyring_key *used = NULL;
    const char *name = key + strlen(folders[kind]);
    struct item next = {revision,
                        .value = sealed ? unseal(&directory->keys, key, sealed, &used, &e) : NULL};
    if (sealed && !next.value) {
        struct unreadable *unreadable = mem_zeroed(sizeof *unreadable + strlen(sealed) + 1);

        *unreadable = (struct unreadable){e, revision};
        memcpy(unreadable->sealed, sealed, strlen(sealed) + 1);
        map_put(&directory->unreadable, key, unreadable);
        return;
    }
    if (used)
        memcpy(next.key_id, used->id, sizeof next.key_id);

    auto_free struct item *old = map_remove(&directory->entries[kind], name);
    auto_json cJSON *old_value = old ? old->value : NULL;
    if (sealed)
        map_put(&directory->entries[kind], name, mem_copy(&next, sizeof next));
    if (sealed ? !old || old->revision != revision || !cJSON_Compare(old_value, next.value, true)
               : old != NULL)
        directory->changed(directory, kind, name, old_value, next.value);
}

/* The key in use must be kept, or this host would write what the others cannot read. */
void directory_set_keys(struct directory *directory, const struct keyring *ring)
{
    const struct keyring_key in_use = *directory_secret(directory);
    struct keyring *own = &directory->keys;
    auto_strings struct strings keys = {0};

    *own = *ring;
    if (item_of(directory, AREA_KEY) && !keyring_find(own, in_use.id) &&
        own->count < KEYRING_MAX_KEYS)
        own->keys[own->count++] = in_use;
    map_keys(&directory->unreadable, "", &keys);
    for (size_t i = 0; i < keys.count; i++) {
        const struct unreadable *unreadable = map_get(&directory->unreadable, keys.items[i]);

        directory_apply(directory, keys.items[i], unreadable->sealed, unreadable->revision);
    }
}

void directory_retain(struct directory *directory, const struct map *kept)
{
    auto_strings struct strings keys = {0};

    map_keys(&directory->unreadable, "", &keys);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        auto_strings struct strings names = {0};

        directory_list(directory, kind, "", &names);
        for (size_t i = 0; i < names.count; i++)
            strings_take(&keys, directory_key(kind, names.items[i]));
    }
    for (size_t i = 0; i < keys.count; i++)
        if (!map_get(kept, keys.items[i]))
            directory_apply(directory, keys.items[i], NULL, 0);
}

void directory_note_contact(struct directory *directory, const struct err *failure)
{
    if (failure && (directory->is_reachable || strcmp(failure->text, directory->trouble.text) != 0))
        log_error(NULL, "cannot use the directory", .error = failure->text);
    if (failure)
        directory->trouble = *failure;
    directory->is_reachable = !failure;
}
