/* The daemon's settings: sandboxd.json, the environment and the flags of `serve`, together. */
#pragma once

#include "policy.h"

#define SETTINGS_DEFAULT_MAX_IDLE_MS 60000

struct environment {
    char *id;
    char *key;
    char *policy; /* the name of one of `settings.policies` */
};

struct named_policy {
    char *name; /* as the operator referred to it: a name or a file */
    struct policy *policy;
};

struct settings {
    uint32_t max_sandboxes;
    uint64_t max_idle_ms; /* 0 keeps an idle session's work item for good */
    char *base_url;       /* with no slash at the end */
    char *worker_id;
    struct environment *environments;
    size_t environment_count;
    struct named_policy *policies; /* every policy that the rest refers to */
    size_t policy_count;
};

struct settings_flags {
    const char *policy; /* for environments that name none; NULL for "default" */
    uint64_t max_idle_ms;
};

/* Reads every file and variable involved, keys included, so it needs root's access. */
struct settings *settings_load(const char *config_dir, const struct settings_flags *flags,
                               struct err *e);
/* How the settings reach the control plane, which cannot read those files. It holds the keys. */
cJSON *settings_to_json(const struct settings *settings);
struct settings *settings_from_json(const cJSON *json, struct err *e);
const struct policy *settings_policy(const struct settings *settings, const char *name);
void settings_free(struct settings *settings);
