/* Policies: what a sandbox may use. docs/reference/policy.md describes the file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/mem.h"
#include "policy/network.h"
#include "protocol/runner.h"

#define ENTRY_SERVICE "entry"
#define POLICY_MAX_SERVICES (RUNNER_MAX_SERVICES - 1) /* the entry is one too */
#define POLICY_MAX_SERVICE_NAME 48

struct policy_mount {
    char *source; /* a path of the host's, or a volume's name */
    char *target;
    bool writable;
};

/* Shell text to run in the sandbox. */
struct policy_command {
    char *command; /* NULL if there is none */
    uint64_t timeout_ms;
};

/* A custom tool of the agent's, answered by a command. */
struct policy_tool {
    char *name;
    struct policy_command run;
};

struct policy_service {
    char *name, *command;
    char *ready, *user; /* may be NULL */
    uint64_t ready_timeout_ms;
    enum service_restart restart;
};

/* Fully resolved and checked, within the limits of protocol/launcher.h. */
struct policy {
    char *image;
    char *snapshot; /* to start from, in place of the image; or NULL */
    char *user;     /* NULL for the image's: see policy_choose_user() */
    bool sudo;
    struct strings env; /* "NAME=value", as written: see policy_add_variables() */
    struct {
        uint32_t millicores;
        uint64_t memory;
        uint32_t pids;
        uint64_t disk;
        uint64_t shm; /* 0 for half of the memory */
    } resources;
    /* In the next two, 0 stands for no limit. */
    struct {
        uint64_t cpu_time_ms;
        uint64_t lifetime_ms;
    } budget;
    struct {
        uint64_t pause_after_ms;
        uint64_t sleep_after_ms; /* a stop, or a pause if that would end the user's processes */
        uint64_t stop_after_ms;
        uint64_t delete_unnamed_after_ms; /* for one that nobody has asked to keep */
        uint64_t delete_after_ms;
    } idle;
    uint64_t stop_grace_ms;
    struct policy_mount *mounts;
    size_t mount_count;
    struct policy_mount *volumes;
    size_t volume_count;
    struct {
        bool follow_calls;
        uint64_t every_ms; /* 0 unless they go by time */
        uint32_t keep;
    } checkpoints;
    struct {
        struct strings allow;
        struct strings deny;
    } syscalls;
    struct network network;
    struct policy_command startup, finish;
    struct policy_command worker; /* serves a session; its timeout is for silence */
    struct policy_tool *tools;
    size_t tool_count;
    struct policy_service *services;
    size_t service_count;
    uint32_t warm; /* how many unused sandboxes the daemon keeps ready for it */
    /* After policy_load(): whether a policy other than the built-in default has that key. */
    struct {
        bool network, resources;
    } chosen;
    /* What a request has chosen for one sandbox. It outlasts a change of that one's policy. */
    struct {
        struct strings env;      /* "NAME=value", never expanded */
        struct strings services; /* their names */
        bool user;
    } requested;
};

static inline bool policy_has_checkpoints(const struct policy *policy)
{
    return policy->checkpoints.follow_calls || policy->checkpoints.every_ms;
}

/* `reference` is a file, or the name of a policy in `config_dir`/policies or of a built-in one. */
struct policy *policy_load(const char *config_dir, const char *reference, struct err *e);
/* Applies a command line flag: `flag` is "image", "cpu", "memory", "pids" or "disk". */
int policy_override(struct policy *policy, const char *flag, const char *value, struct err *e);
/* Lays the keys of a request over the policy, as a file that extends it would. */
int policy_amend(struct policy *policy, const cJSON *document, struct err *e);
/* The resolved form: itself a policy file, which needs no other and gives the same policy. */
cJSON *policy_to_json(const struct policy *policy);
/* Reads a resolved form, and touches no file. */
struct policy *policy_from_json(const cJSON *resolved, struct err *e);
/* The same with what was requested, for the database. The second reads every release's. */
cJSON *policy_to_stored(const struct policy *policy);
struct policy *policy_from_stored(const cJSON *stored, struct err *e);
struct policy *policy_copy(const struct policy *policy);
void policy_copy_requested(struct policy *to, const struct policy *from);
void policy_free(struct policy *policy);
bool policy_has_same_volumes(const struct policy *a, const struct policy *b);
void policy_drop_services(struct policy *policy);
bool policy_has_same_services(const struct policy *a, const struct policy *b);
/* Adds the keys that differ and that take effect only at a start. */
void policy_list_start_differences(const struct policy *a, const struct policy *b,
                                   struct strings *keys);

/* Whom commands run as, in an image whose configuration has `image_user`, which may be NULL. */
const char *policy_choose_user(const struct policy *policy, const char *image_user);
/* By its usual name or its number, with any group. */
bool user_is_root(const char *user);

/*
 * Lays its variables over those of the image, which `env` holds, for a command of `user`. In the
 * policy's own, $NAME and ${NAME} stand for the image's. With no `user`, the runner is left to fill
 * in $HOME and $USER.
 */
void policy_add_variables(const struct policy *policy, const char *user, struct strings *env);

/* A reference is a file if it ends in .json or .jsonc, or could not be a name. */
bool policy_is_file(const char *reference);
/* Adds the name of every policy, built in or the operator's, once and in order. */
int policy_names(const char *config_dir, struct strings *names, struct err *e);
/* The operator's file for `name`, as config_find() gives it. */
int policy_find_file(const char *config_dir, const char *name, char **path, struct err *e);
