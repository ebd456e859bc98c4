/* What the routes about one sandbox share. */
#pragma once

#include "api/routes.h"

#define MAX_LABELS 32

/* sandboxes.c */
cJSON *describe_sandbox(const struct entry *entry);
/* The caller's sandbox that the path names. Otherwise it fails the exchange and returns NULL. */
struct entry *find_sandbox(struct exchange *exchange);
/* Whether a listing is to show what belongs to `tenant`. Root sees all if it asks for `all`. */
bool is_visible(const struct exchange *exchange, const char *tenant, bool all);
void change_sandbox(struct exchange *exchange);

/* sandbox_fields.c */
/* cJSON *: an object of texts, which the caller frees. Reading merges, and null removes a label. */
extern const struct field_type field_labels;
/* struct strings, from "KEY=VALUE" or "KEY", as often as it is given. */
extern const struct field_type field_label_filter;
extern const struct field_type field_page_cursor; /* uint64_t */
extern const struct field_type field_moment;      /* uint64_t: as time_parse() reads it */
bool labels_match(const cJSON *labels, const struct strings *filter);
/* struct strings: a program and its arguments, from a list of them or from shell text. */
extern const struct field_type field_command;
extern const struct field_type field_deadline_action; /* enum deadline_action */
const char *deadline_action_name(enum deadline_action action);

/* choices.c */
/* Reads a whole policy from a request of root's. `*name` is set to `label`, or to "custom". */
struct policy *choices_own_policy(const struct exchange *exchange, const cJSON *resolved,
                                  const char *label, const char **name, struct err *e);
/* Lays those keys of the request over it, then its "network_add", then its "network_client". */
int choices_amend(struct policy *policy, const cJSON *request, const char *const *keys,
                  size_t count, struct err *e);
/*
 * Checks what a key has chosen against its tenant's limits and the policy `bound`. For a new
 * sandbox, `current` is NULL and all is checked. Otherwise only what `request` changes is.
 */
int choices_check(const struct exchange *exchange, const cJSON *request, struct policy *chosen,
                  const struct policy *bound, const struct policy *current, struct err *e);
/* For a key, fails as if there were no such image unless its tenant may use it. */
int choices_check_image(const struct exchange *exchange, const char *name, struct err *e);

/* choices_limits.c. The first is a part of choices_check(). */
int choices_check_limits(const struct exchange *exchange, const cJSON *request,
                         struct policy *chosen, const struct policy *bound,
                         const struct policy *current, struct err *e);
/*
 * For a sandbox with that policy, or with NULL for one that has no idle times. `timeout_ms` is 0
 * for none.
 */
int choices_check_timeout(const struct exchange *exchange, const struct policy *policy,
                          uint64_t timeout_ms, struct err *e);

/* Checks the size of a new volume, or chooses one in place of 0. */
int choices_fit_volume(const struct exchange *exchange, uint64_t *size, struct err *e);

/* choices_secrets.c. The rules that `current` has, which may be NULL, pass. */
int choices_check_secrets(const struct settings *settings, const struct tenant_settings *tenant,
                          const struct network *chosen, const struct network *current,
                          struct err *e);

/* policy_change.c */
void change_policy(struct exchange *exchange);

/* creation.c */
void create_sandbox(struct exchange *exchange);
/*
 * For a fork, `request` is as the body of POST /v1/sandboxes. The first gives the policy that each
 * would have, if the caller may have it. The second makes a stopped one from the request's
 * snapshot, which is saved and started by its first user; delete it if that fails.
 */
struct policy *creation_plan_fork(const struct exchange *exchange, const cJSON *request,
                                  const struct entry *source, struct err *e);
struct entry *creation_make_fork(const struct exchange *exchange, const cJSON *request,
                                 const char *parent, struct err *e);

/* reuse.c. The second names the first thing in the request that the sandbox lacks, or is NULL. */
bool reuse_asks_for_any(const cJSON *request);
const char *reuse_first_difference(const cJSON *request, const struct entry *known,
                                   const struct policy *wanted, const char *policy_name);

/* transitions.c. Each replies once the sandbox has got there. */
void start_sandbox(struct exchange *exchange);
void pause_sandbox(struct exchange *exchange);
void stop_sandbox(struct exchange *exchange);
void delete_sandbox(struct exchange *exchange);
/* A new sandbox that fails to start is deleted, unless the caller did not wait for that. */
void reply_when_ready(struct exchange *exchange, struct entry *entry, bool is_new, bool waits);
void reply_when_saved(struct exchange *exchange, struct entry *entry);

/* subjects.c: the native routes' `identify` and `find_needs`, and helpers for other front ends. */
void identify_deleted(const struct exchange *exchange, struct subject *subject);
void identify_started(const struct exchange *exchange, struct subject *subject);
void identify_new(const struct exchange *exchange, struct subject *subject);
bool find_new_needs(const struct exchange *exchange, struct sandbox_needs *needs);
/* `name` may be NULL. */
void subject_set_name(struct subject *subject, const char *name);
/* The body, or NULL. It never fails the exchange. */
cJSON *subject_peek_body(const struct exchange *exchange);
/* As find_new_needs(), for a native request that is not the exchange's body. */
bool subject_find_needs(const struct exchange *exchange, const cJSON *request,
                        struct sandbox_needs *needs);
