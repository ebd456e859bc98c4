/* The keys of a policy file. */
#pragma once

#include "policy/fields.h"
#include "policy/policy.h"

extern const struct field policy_fields[];

/* The slot of these types is the whole policy. With a reader's `context`, a request is read. */
extern const struct field_type field_policy_env;
extern const struct field_type field_mounts, field_volumes;
extern const struct field mount_fields[], volume_fields[];
void mounts_free(struct policy_mount **mounts, size_t *count);

/* The slot of the first is a struct policy_command, and that of the second is the whole policy. */
extern const struct field_type field_hook, field_tools;
extern const struct field hook_fields[], tool_fields[];
void commands_free(struct policy *policy);

/* Both are a char *, which is NULL for null. */
extern const struct field_type field_shell_text, field_optional_user;
cJSON *field_write_optional_text(const struct field *field, const void *slot);

/* Its slot is the whole policy. */
extern const struct field_type field_services;
extern const struct field service_fields[];
void services_copy_requested(struct policy *to, const struct policy *from);
