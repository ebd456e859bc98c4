/* Walking a document by its table, and saying where it is wrong. */
#include "policy/fields.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

struct object_state {
    const struct field *fields;
    char *base;
};

void reader_enter(struct reader *r, const cJSON *child)
{
    size_t used = strlen(r->path), index = 0;

    if (child->string) {
        snprintf(r->path + used, sizeof r->path - used, "%s%.64s", used ? "." : "",
                 *child->string ? child->string : "\"\"");
    } else {
        for (const cJSON *item = r->at->child; item != child; item = item->next)
            index++;
        snprintf(r->path + used, sizeof r->path - used, "[%zu]", index);
    }
    r->at = child;
}

int reader_each(struct reader *r, const cJSON *parent,
                int (*visit)(struct reader *r, const cJSON *child, void *state), void *state)
{
    size_t used = strlen(r->path);

    for (const cJSON *child = parent->child; child; child = child->next) {
        reader_enter(r, child);
        if (visit(r, child, state) < 0)
            return -1;
        r->at = parent;
        r->path[used] = '\0';
    }
    return 0;
}

static const char *kind_of(const cJSON *value)
{
    if (cJSON_IsString(value))
        return *value->valuestring ? "text" : "empty text";
    if (cJSON_IsNumber(value))
        return "a number";
    if (cJSON_IsBool(value))
        return cJSON_IsTrue(value) ? "true" : "false";
    if (cJSON_IsArray(value))
        return "a list";
    return cJSON_IsObject(value) ? "an object" : "null";
}

int reader_expected(struct reader *r, const char *wanted)
{
    return err_set(r->e, EINVAL, "found %s; write %s", kind_of(r->at), wanted);
}

int reader_blame(struct reader *r)
{
    if (*r->path)
        err_wrap(r->e, "%s", r->path);
    return r->file ? err_wrap(r->e, "%s:%u", r->file, json_line(r->at)) : -1;
}

const struct field *field_find(const struct field *fields, const char *key)
{
    for (; fields && fields->key; fields++)
        if (strcmp(fields->key, key) == 0)
            return fields;
    return NULL;
}

int field_read_text(const struct field *field, const char *text, void *base, struct err *e)
{
    auto_json cJSON *value = cJSON_CreateString(text);
    struct reader r = {.at = value, .e = e};

    return field->type->read(&r, field, value, (char *)base + field->offset);
}

static int unknown_key(const struct field *fields, const char *key, struct err *e)
{
    auto_buf struct buf choices = {0};
    auto_strings struct strings keys = {0};

    for (const struct field *field = fields; field->key; field++)
        if (field_find(field->members, key))
            return err_set(e, EINVAL, "unknown key here; move it inside \"%s\"", field->key);
    for (const struct field *field = fields; field->key; field++) {
        strings_add(&keys, field->key);
        if (field->type && field->type != &field_comment)
            buf_printf(&choices, "%s%s", choices.size ? ", " : "", field->key);
    }

    const char *closest = text_closest(key, (const char *const *)keys.items, keys.count);
    if (closest)
        return err_set(e, EINVAL, "unknown key; did you mean \"%s\"?", closest);
    if (!choices.size)
        return err_set(e, EINVAL, "unknown key; none is taken here");
    return err_set(e, EINVAL, "unknown key; the keys here are %s", buf_text(&choices));
}

static int read_member(struct reader *r, const cJSON *member, void *state)
{
    const struct object_state *object = state;
    const struct field *field = field_find(object->fields, member->string);

    if (!field)
        return unknown_key(object->fields, member->string, r->e);
    if (!field->type)
        return err_set(r->e, ENOTSUP, NOT_SUPPORTED " this key; remove it");
    return field->type->read(r, field, member, object->base + field->offset);
}

int fields_read(struct reader *r, const struct field *fields, const cJSON *object, void *base)
{
    r->at = object;
    if (!cJSON_IsObject(object))
        return reader_expected(r, "an object, in { }");
    return reader_each(r, object, read_member, &(struct object_state){fields, base});
}

cJSON *fields_write(const struct field *fields, const void *base)
{
    cJSON *object = cJSON_CreateObject();

    for (const struct field *field = fields; field->key; field++)
        if (field->type && field->type->write)
            cJSON_AddItemToObject(object, field->key,
                                  field->type->write(field, (const char *)base + field->offset));
    return object;
}

cJSON *config_parse(const char *file, struct span text, struct err *e)
{
    struct err cause = {0};
    cJSON *document = json_parse(text, JSON_FILE, &cause);

    if (!document)
        err_set(e, cause.code, "%s:%s", file, cause.text + strlen("line "));
    return document;
}

cJSON *config_read(const char *file, struct err *e)
{
    auto_buf struct buf text = {0};

    if (io_read_file(AT_FDCWD, file, CONFIG_MAX_FILE, &text) == 0)
        return config_parse(file, buf_span(&text), e);
    if (errno == EFBIG)
        err_set(e, EFBIG, "%s: the file is larger than the limit of %lluMiB", file,
                CONFIG_MAX_FILE / MiB);
    else
        err_sys(e, "cannot read %s", file);
    return NULL;
}

/* False only if it is surely missing: a broken link or a closed directory must be reported. */
static bool config_exists(const char *file)
{
    struct stat status;

    return lstat(file, &status) == 0 || errno != ENOENT;
}

int config_find(const char *dir, const char *name, char **path, struct err *e)
{
    auto_free char *json = mem_printf("%s/%s.json", dir, name);
    auto_free char *jsonc = mem_printf("%sc", json);
    bool has_json = config_exists(json), has_jsonc = config_exists(jsonc);

    *path = NULL;
    /* In a closed directory both seem to exist, and reading the first gives the true reason. */
    if (has_json && has_jsonc && faccessat(AT_FDCWD, jsonc, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return err_set(e, EEXIST, "both %s and %s exist; keep only one", json, jsonc);
    if (has_json || has_jsonc)
        *path = mem_strdup(has_json ? json : jsonc);
    return 0;
}

char *config_beside(const char *file, const char *path)
{
    const char *slash = strrchr(file, '/');

    if (*path == '/' || !slash)
        return mem_strdup(path);
    return mem_printf("%.*s/%s", (int)(slash - file), file, path);
}
