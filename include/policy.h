/* Policies: what a sandbox may use. docs/policy.md describes the file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "json.h"
#include "mem.h"
#include "network.h"

struct policy_mount {
    char *source;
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

/* Fully resolved and checked, within the limits of launcher_protocol.h. */
struct policy {
    char *image;
    char *snapshot; /* to start from, in place of the image; or NULL */
    char *user;
    bool sudo;
    struct strings env; /* "NAME=value" */
    struct {
        uint32_t millicores;
        uint64_t memory;
        uint32_t pids;
        uint64_t disk;
    } resources;
    /* In the next two, 0 stands for no limit. */
    struct {
        uint64_t cpu_time_ms;
        uint64_t lifetime_ms;
    } budget;
    struct {
        uint64_t pause_after_ms;
        uint64_t stop_after_ms;
        uint64_t delete_after_ms;
    } idle;
    struct policy_mount *mounts;
    size_t mount_count;
    struct {
        struct strings allow;
        struct strings deny;
    } syscalls;
    struct network network;
    struct policy_command startup, finish;
    struct policy_command worker; /* serves a session; its timeout is for silence */
    struct policy_tool *tools;
    size_t tool_count;
    uint32_t warm; /* how many unused sandboxes the daemon keeps ready for it */
};

/* `reference` is a file, or the name of a policy in `config_dir`/policies or of a built-in one. */
struct policy *policy_load(const char *config_dir, const char *reference, struct err *e);
/* Applies a command line flag: `flag` is "image", "cpu", "memory", "pids" or "disk". */
int policy_override(struct policy *policy, const char *flag, const char *value, struct err *e);
/* Lays the keys of a document over the policy, as a file that extends it would. */
int policy_amend(struct policy *policy, const cJSON *document, struct err *e);
/* The resolved form: itself a policy file, which needs no other and gives the same policy. */
cJSON *policy_to_json(const struct policy *policy);
/* Reads a resolved form, and touches no file. */
struct policy *policy_from_json(const cJSON *resolved, struct err *e);
static inline struct policy *policy_copy(const struct policy *policy)
{
    auto_json cJSON *resolved = policy_to_json(policy);
    struct policy *copy = policy_from_json(resolved, &(struct err){0});

    if (!copy)
        abort();
    return copy;
}

void policy_free(struct policy *policy);

/* A reference is a file if it ends in .json or .jsonc, or could not be a name. */
bool policy_is_file(const char *reference);
/* Adds the name of every policy, built in or the operator's, once and in order. */
int policy_names(const char *config_dir, struct strings *names, struct err *e);
/* The path of the operator's file for `name`, which the caller frees; NULL if there is none. */
char *policy_file(const char *config_dir, const char *name);
