/* A policy's host mounts and volumes. Only the paths' text is checked: the launcher resolves them.
 */
#include "format.h"
#include "protocol/launcher.h"

/* Drops "." and spare slashes. ".." is refused, since a link before it would change its meaning. */
static int read_path(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    const char *text = cJSON_GetStringValue(value);
    auto_buf struct buf path = {0};

    if (!text)
        return reader_expected(r, "an absolute path, like \"/srv/data\"");
    if (*text != '/')
        return err_set(r->e, EINVAL, "\"%.80s\" is not an absolute path; start it with /", text);

    auto_free char *copy = mem_strdup(text);
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        if (strcmp(part, "..") == 0)
            return err_set(r->e, EINVAL, "the path holds \"..\"; write it without");
        if (*part && strcmp(part, ".") != 0)
            buf_printf(&path, "/%s", part);
        if (path.size >= LAUNCHER_MAX_PATH)
            return err_set(r->e, ENAMETOOLONG, "the path is too long; keep it to %d bytes",
                           LAUNCHER_MAX_PATH - 1);
    }
    *(char **)slot = mem_strdup(path.size ? path.data : "/");
    return 0;
}

static const struct field_type path = {read_path, field_write_text};

const struct field mount_fields[] = {
    {"source", &path, .offset = offsetof(struct policy_mount, source)},
    {"target", &path, .offset = offsetof(struct policy_mount, target)},
    {"writable", &field_flag, .offset = offsetof(struct policy_mount, writable)},
    {0},
};

const struct field volume_fields[] = {
    {"name", &field_name, .offset = offsetof(struct policy_mount, source)},
    {"target", &path, .offset = offsetof(struct policy_mount, target)},
    {"writable", &field_flag, .offset = offsetof(struct policy_mount, writable)},
    {0},
};

/* A policy's mounts, or its volumes. */
struct list {
    const char *key, *example;
    const struct field *fields;
    size_t most;
    struct policy_mount **items;
    size_t *count;
};

static int check_target(const struct list *list, size_t count, const char *target, struct err *e)
{
    static const char *const reserved[] = {"/proc", "/sys", "/dev"};
    const struct policy_mount *earlier = *list->items;

    if (strcmp(target, "/") == 0)
        return err_set(e, EINVAL, "a mount cannot replace /; choose a directory, like /data");
    for (size_t i = 0; i < COUNT(reserved); i++)
        if (path_below(reserved[i], target))
            return err_set(e, EINVAL, "%s is the sandbox's own; choose a place outside it",
                           reserved[i]);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(earlier[i].target, target) == 0)
            return err_set(e, EINVAL, "%s[%zu] has the same target; choose another", list->key, i);
        if (list->fields == mount_fields && path_below(target, earlier[i].target))
            return err_set(e, EINVAL, "this would hide mounts[%zu]; list the outer mount first", i);
    }
    return 0;
}

static int read_item(struct reader *r, const cJSON *value, void *state)
{
    const struct list *list = state;
    size_t index = *list->count;

    if (index == list->most)
        return err_set(r->e, E2BIG, "too many %s; list at most %zu", list->key, list->most);
    *list->items = mem_resize(*list->items, ++*list->count, sizeof **list->items);

    struct policy_mount *mount = &(*list->items)[index];
    *mount = (struct policy_mount){0};
    if (fields_read(r, list->fields, value, mount) < 0)
        return -1;
    if (!mount->source || !mount->target)
        return err_set(r->e, EINVAL,
                       "\"%s\" is missing; write { \"%s\": \"%s\", \"target\": \"/data\" }",
                       list->fields[mount->source != NULL].key, list->fields->key, list->example);
    reader_enter(r, json_get(value, "target"));
    return check_target(list, index, mount->target, r->e);
}

static int read_list(struct reader *r, const cJSON *value, struct list list)
{
    auto_free char *wanted = mem_printf("a list of %s, in [ ]", list.key);

    if (!cJSON_IsArray(value))
        return reader_expected(r, wanted);
    mounts_free(list.items, list.count);
    return reader_each(r, value, read_item, &list);
}

static cJSON *write_list(const struct field *fields, const struct policy_mount *items, size_t count)
{
    cJSON *list = cJSON_CreateArray();

    for (size_t i = 0; i < count; i++)
        cJSON_AddItemToArray(list, fields_write(fields, &items[i]));
    return list;
}

static int read_mounts(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    struct policy *policy = slot;

    return read_list(r, value,
                     (struct list){field->key, "/srv/data", mount_fields, LAUNCHER_MAX_MOUNTS,
                                   &policy->mounts, &policy->mount_count});
}

static cJSON *write_mounts(const struct field *field, const void *slot)
{
    const struct policy *policy = slot;

    return write_list(mount_fields, policy->mounts, policy->mount_count);
}

static int read_volumes(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    struct policy *policy = slot;

    return read_list(r, value,
                     (struct list){field->key, "data", volume_fields, LAUNCHER_MAX_VOLUMES,
                                   &policy->volumes, &policy->volume_count});
}

static cJSON *write_volumes(const struct field *field, const void *slot)
{
    const struct policy *policy = slot;

    return write_list(volume_fields, policy->volumes, policy->volume_count);
}

const struct field_type field_mounts = {read_mounts, write_mounts};
const struct field_type field_volumes = {read_volumes, write_volumes};

bool policy_has_same_volumes(const struct policy *a, const struct policy *b)
{
    auto_json cJSON *first = write_volumes(NULL, a);
    auto_json cJSON *second = write_volumes(NULL, b);
    const cJSON *volume;

    cJSON_ArrayForEach (volume, first)
        if (!json_has_item(second, volume))
            return false;
    return a->volume_count == b->volume_count;
}

void mounts_free(struct policy_mount **mounts, size_t *count)
{
    for (size_t i = 0; i < *count; i++) {
        free((*mounts)[i].source);
        free((*mounts)[i].target);
    }
    free(*mounts);
    *mounts = NULL;
    *count = 0;
}
