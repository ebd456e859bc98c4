/* The copy of the directory. */
#include "backend.h"
#include "log.h"

struct item {
    uint64_t revision;
    cJSON *value;
};

struct walk {
    void (*visit)(const char *name, const cJSON *value, void *context);
    void *context;
};

static const char *const folders[KIND_COUNT] = {
    [KIND_SANDBOX] = "sandboxes/",  [KIND_NAME] = "names/",
    [KIND_EVICTION] = "evictions/", [KIND_WISH] = "wishes/",
    [KIND_NOTICE] = "notices/",     [KIND_HOST] = "hosts/",
    [KIND_MEMBER] = "members/",     [KIND_LAYER] = "layers/",
    [KIND_IMAGE] = "images/",       [KIND_SNAPSHOT] = "snapshots/",
    [KIND_KEY] = "keys/",           [KIND_SECRET] = "secrets/",
    [KIND_REMOVAL] = "removals/",   [KIND_ADMISSION] = "admissions/",
    [KIND_MARK] = "marks/",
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

    while (kind < KIND_COUNT && strncmp(key, folders[kind], strlen(folders[kind])) != 0)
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

uint64_t directory_revision_of(const struct directory *directory, const char *key)
{
    enum kind kind = kind_of(key);
    const struct item *item =
        kind < KIND_COUNT ? map_get(&directory->entries[kind], key + strlen(folders[kind])) : NULL;

    return item ? item->revision : 0;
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
    free(map_remove(&directory->unreadable, key));

    const char *name = key + strlen(folders[kind]);
    const struct item next = {revision,
                              sealed ? unseal(&directory->secret, key, sealed, &e) : NULL};
    if (sealed && !next.value) {
        map_put(&directory->unreadable, key, mem_copy(&e, sizeof e));
        return;
    }

    auto_free struct item *old = map_remove(&directory->entries[kind], name);
    auto_json cJSON *old_value = old ? old->value : NULL;
    if (sealed)
        map_put(&directory->entries[kind], name, mem_copy(&next, sizeof next));
    if (sealed ? !old || old->revision != revision || !cJSON_Compare(old_value, next.value, true)
               : old != NULL)
        directory->changed(directory, kind, name, old_value, next.value);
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
