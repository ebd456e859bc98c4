/* Reading JSON into a struct, and writing it back, by a table of its fields. */
#pragma once

#include "base/json.h"
#include "base/mem.h"

#define CONFIG_MAX_FILE MiB
#define MAX_DURATION_MS (3650 * 24 * 3600 * 1000ULL)
#define DIGITS "0123456789"
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS
#define NOT_SUPPORTED "this version of sandboxd does not support"

/*
 * After a failure, `at` and `path` still point at the culprit, so a type says only
 * what is wrong.
 */
struct reader {
    const char *file; /* NULL for a document that no person wrote */
    const cJSON *at;
    char path[160]; /* "mounts[1].target" */
    void *context;  /* for the types of one document's own */
    struct err *e;
};

struct field;

/* `slot` is the field's place in the struct. Reading replaces or extends what is there. */
struct field_type {
    int (*read)(struct reader *r, const struct field *field, const cJSON *value, void *slot);
    cJSON *(*write)(const struct field *field, const void *slot); /* NULL to leave the key out */
};

/* A table of these ends with a NULL key. */
struct field {
    const char *key;
    const struct field_type *type; /* NULL for a key that this version refuses as not supported */
    size_t offset;
    uint64_t least, most;        /* the bounds of an amount */
    const struct field *members; /* of an object; their offsets add to its own */
};

extern const struct field_type field_object;
extern const struct field_type field_comment; /* text that is kept nowhere */
extern const struct field_type field_flag;    /* bool */
extern const struct field_type field_text;    /* char *, not empty */
extern const struct field_type field_image;   /* char *, as image_name_parse() gives it */
extern const struct field_type field_name;    /* char *, by NAME_RULE */
extern const struct field_type field_user;    /* char *: a name, UID or UID:GID */
extern const struct field_type field_env;     /* struct strings of "NAME=value" */
extern const struct field_type field_any;     /* const cJSON *, borrowed, for the caller to check */
extern const struct field_type field_count;   /* uint32_t */
extern const struct field_type field_cpu;     /* uint32_t millicores */
extern const struct field_type field_size;    /* uint64_t bytes */
extern const struct field_type field_duration; /* uint64_t milliseconds; null is 0 */
extern const struct field_type field_time;     /* likewise, but never null */

/* For a type that writes what field_text does. */
cJSON *field_write_text(const struct field *field, const void *slot);

const struct field *field_find(const struct field *fields, const char *key);
/* Sets one field from the value of a command line flag. */
int field_read_text(const struct field *field, const char *text, void *base, struct err *e);
int fields_read(struct reader *r, const struct field *fields, const cJSON *object, void *base);
cJSON *fields_write(const struct field *fields, const void *base);

/* Calls `visit` on each item of a list or member of an object, keeping track of the place. */
int reader_each(struct reader *r, const cJSON *parent,
                int (*visit)(struct reader *r, const cJSON *child, void *state), void *state);
/* Moves the place to a child of the value that it is at. */
void reader_enter(struct reader *r, const cJSON *child);
/* Fails, saying that the value at the place should have been `wanted`. */
int reader_expected(struct reader *r, const char *wanted);
/* Puts "FILE:LINE: path: " before the error, and returns -1. */
int reader_blame(struct reader *r);

/* Parses a person's file; a failure starts with "FILE:LINE: ". */
cJSON *config_parse(const char *file, struct span text, struct err *e);
cJSON *config_read(const char *file, struct err *e);
/*
 * Sets `*path` to NAME.json or NAME.jsonc in `dir`, for the caller to free, or to NULL if there is
 * neither. It fails if there are both.
 */
int config_find(const char *dir, const char *name, char **path, struct err *e);
/* `path` as seen from the directory that holds `file`. The caller frees it. */
char *config_beside(const char *file, const char *path);
