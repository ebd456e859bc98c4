/* The table of a policy's keys, and the rules for those that are more than an amount. */
#include "format.h"

#include <ctype.h>

#include "base/image_name.h"
#include "base/text.h"
#include "base/units.h"
#include "protocol/launcher.h"
#include "protocol/layer_tool.h"
#include "syscalls.h"

#define MAX_WARM 1000
#define MAX_CHECKPOINTS 1000
#define EVERY_CALL "call"
#define MAX_STOP_GRACE_MS (3600 * 1000ULL)
#define MAX_USER_NAME 32
#define MAX_ID 65535

/* By the time that a document's keys are read, what it extends has been loaded. */
static int read_extends(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    if (cJSON_IsNull(value) || (r->file && cJSON_IsString(value) && *value->valuestring))
        return 0;
    return reader_expected(r, r->file ? "the name or the file of one policy" : "null");
}

static cJSON *write_extends(const struct field *field, const void *slot)
{
    return cJSON_CreateNull();
}

static int read_image(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    struct image_name name;

    if (!cJSON_IsString(value))
        return field_text.read(r, field, value, slot);
    if (image_name_parse(value->valuestring, &name, r->e) < 0)
        return -1;
    mem_replace(slot, name.text);
    return 0;
}

static int read_snapshot(struct reader *r, const struct field *field, const cJSON *value,
                         void *slot)
{
    char **name = slot;

    if (!cJSON_IsNull(value))
        return field_name.read(r, field, value, slot);
    mem_replace(name, NULL);
    return 0;
}

cJSON *field_write_optional_text(const struct field *field, const void *slot)
{
    return *(char *const *)slot ? field_write_text(field, slot) : cJSON_CreateNull();
}

/* Returns what follows the id that `text` starts with, or NULL. */
static const char *skip_id(const char *text)
{
    size_t length = strspn(text, DIGITS);

    return length && length <= 5 && strtoul(text, NULL, 10) <= MAX_ID ? text + length : NULL;
}

static const char *skip_account(const char *text)
{
    size_t length = strspn(text, WORD ".-");

    if (!isalpha((unsigned char)*text) && *text != '_')
        return skip_id(text);
    return length <= MAX_USER_NAME ? text + length : NULL;
}

static bool user_valid(const char *user)
{
    const char *rest = skip_account(user);

    if (rest && *rest == ':')
        rest = skip_account(rest + 1);
    return rest && *rest == '\0';
}

static int read_user(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    auto_free char *id = cJSON_IsNumber(value) ? json_scalar_text(value) : NULL;
    const char *user = id ?: cJSON_GetStringValue(value);

    if (user && !user_valid(user))
        return err_set(
            r->e, EINVAL,
            "\"%.40s\" is not a user; write a name or UID, and any :GROUP, with ids up to %d", user,
            MAX_ID);

    auto_json cJSON *text = id ? cJSON_CreateString(id) : NULL;
    return field_text.read(r, field, text ?: value, slot);
}

static int read_optional_user(struct reader *r, const struct field *field, const cJSON *value,
                              void *slot)
{
    if (!cJSON_IsNull(value))
        return read_user(r, field, value, slot);
    mem_replace(slot, NULL);
    return 0;
}

bool user_is_root(const char *user)
{
    size_t length = strcspn(user, ":");

    return strspn(user, "0") == length || (length == 4 && text_starts_with(user, "root"));
}

const char *policy_choose_user(const struct policy *policy, const char *image_user)
{
    if (policy->user)
        return policy->user;
    return image_user && (policy->sudo || !user_is_root(image_user)) ? image_user : SANDBOX_USER;
}

static int read_shm(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    if (!cJSON_IsNull(value))
        return field_size.read(r, field, value, slot);
    *(uint64_t *)slot = 0;
    return 0;
}

static cJSON *write_shm(const struct field *field, const void *slot)
{
    return *(const uint64_t *)slot ? field_size.write(field, slot) : cJSON_CreateNull();
}

static int check_shm(const struct policy *policy, struct err *e)
{
    if (policy->resources.shm <= policy->resources.memory)
        return 0;
    return err_set(
        e, EINVAL, "\"shm\" is %s, which is more than the memory of %s; lower it, or raise that",
        size_format(policy->resources.shm).text, size_format(policy->resources.memory).text);
}

static int read_resources(struct reader *r, const struct field *field, const cJSON *value,
                          void *slot)
{
    return field_object.read(r, field, value, slot) < 0 ? -1 : check_shm(slot, r->e);
}

/* Whoever writes when to stop or to delete a sandbox does not expect it to happen sooner. */
static int read_idle(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    struct policy *policy = slot;

    if (json_get(value, "stop_after"))
        policy->idle.sleep_after_ms = 0;
    if (json_get(value, "delete_after"))
        policy->idle.delete_unnamed_after_ms = 0;
    return field_object.read(r, field, value, slot);
}

static int read_every(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    struct policy *policy = slot;
    const char *text = cJSON_GetStringValue(value);

    policy->checkpoints.every_ms = 0;
    policy->checkpoints.follow_calls = text && strcmp(text, EVERY_CALL) == 0;
    if (policy->checkpoints.follow_calls)
        return 0;
    if (text && isalpha((unsigned char)*text))
        return reader_expected(r, "\"" EVERY_CALL "\", a duration like \"5m\", or null");
    return field_duration.read(r, field, value, &policy->checkpoints.every_ms);
}

static cJSON *write_every(const struct field *field, const void *slot)
{
    const struct policy *policy = slot;

    return policy->checkpoints.follow_calls
               ? cJSON_CreateString(EVERY_CALL)
               : field_duration.write(field, &policy->checkpoints.every_ms);
}

struct call_list {
    struct strings *names;
    int (*check)(const char *name, struct err *e);
};

static int read_call(struct reader *r, const cJSON *value, void *state)
{
    const struct call_list *list = state;

    if (!cJSON_IsString(value))
        return reader_expected(r, "a system call's name, like \"ptrace\"");
    if (list->names->count == LAUNCHER_MAX_SYSCALLS)
        return err_set(r->e, E2BIG, "too many system calls; list at most %d",
                       LAUNCHER_MAX_SYSCALLS);
    strings_add(list->names, value->valuestring);
    return list->check(value->valuestring, r->e);
}

static int read_calls(struct reader *r, const cJSON *value, struct call_list list)
{
    if (!cJSON_IsArray(value))
        return reader_expected(r, "a list, like [\"ptrace\"]");
    strings_free(list.names);
    return reader_each(r, value, read_call, &list);
}

static int read_allowed(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    return read_calls(r, value, (struct call_list){slot, syscall_check_allow});
}

static int read_denied(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    return read_calls(r, value, (struct call_list){slot, syscall_check_deny});
}

static cJSON *write_calls(const struct field *field, const void *slot)
{
    return json_from_texts(slot);
}

static int read_syscalls(struct reader *r, const struct field *field, const cJSON *value,
                         void *slot)
{
    const struct policy *policy = slot;
    const struct strings *allow = &policy->syscalls.allow, *deny = &policy->syscalls.deny;

    if (field_object.read(r, field, value, slot) < 0)
        return -1;
    for (size_t i = 0; i < allow->count; i++)
        if (strings_contain(deny, allow->items[i]))
            return err_set(r->e, EINVAL,
                           "\"%s\" is in both \"allow\" and \"deny\", counting an inherited "
                           "list; write one of the lists without it",
                           allow->items[i]);
    return 0;
}

static cJSON *write_members(const struct field *field, const void *slot)
{
    return field_object.write(field, slot);
}

static const struct field_type extends = {read_extends, write_extends};
const struct field_type field_image = {read_image, field_write_text};
static const struct field_type snapshot = {read_snapshot, field_write_optional_text};
const struct field_type field_user = {read_user, field_write_text};
const struct field_type field_optional_user = {read_optional_user, field_write_optional_text};
static const struct field_type shm = {read_shm, write_shm};
static const struct field_type resources = {read_resources, write_members};
static const struct field_type idle = {read_idle, write_members};
static const struct field_type every = {read_every, write_every};
static const struct field_type allowed = {read_allowed, write_calls};
static const struct field_type denied = {read_denied, write_calls};
static const struct field_type syscalls = {read_syscalls, write_members};

#define AT(member) .offset = offsetof(struct policy, member)

static const struct field resource_fields[] = {
    {"cpu", &field_cpu, AT(resources.millicores), LIMIT_MIN_MILLICORES, LIMIT_MAX_MILLICORES},
    {"memory", &field_size, AT(resources.memory), LIMIT_MIN_MEMORY, LIMIT_MAX_MEMORY},
    {"pids", &field_count, AT(resources.pids), LIMIT_MIN_PIDS, LIMIT_MAX_PIDS},
    {"disk", &field_size, AT(resources.disk), LIMIT_MIN_DISK, LIMIT_MAX_DISK},
    {"shm", &shm, AT(resources.shm), MiB, LIMIT_MAX_MEMORY},
    {0},
};

static const struct field budget_fields[] = {
    {"cpu_time", &field_duration, AT(budget.cpu_time_ms), 1, MAX_DURATION_MS},
    {"lifetime", &field_duration, AT(budget.lifetime_ms), 1, MAX_DURATION_MS},
    {0},
};

static const struct field idle_fields[] = {
    {"pause_after", &field_duration, AT(idle.pause_after_ms), 1, MAX_DURATION_MS},
    {"sleep_after", &field_duration, AT(idle.sleep_after_ms), 1, MAX_DURATION_MS},
    {"stop_after", &field_duration, AT(idle.stop_after_ms), 1, MAX_DURATION_MS},
    {"delete_unnamed_after", &field_duration, AT(idle.delete_unnamed_after_ms), 1, MAX_DURATION_MS},
    {"delete_after", &field_duration, AT(idle.delete_after_ms), 1, MAX_DURATION_MS},
    {0},
};

static const struct field checkpoint_fields[] = {
    {"every", &every, .least = 1000, MAX_DURATION_MS},
    {"keep", &field_count, AT(checkpoints.keep), 1, MAX_CHECKPOINTS},
    {0},
};

static const struct field syscall_fields[] = {
    {"allow", &allowed, AT(syscalls.allow)},
    {"deny", &denied, AT(syscalls.deny)},
    {0},
};

const struct field policy_fields[] = {
    {"$schema", .type = &field_comment},
    {"extends", .type = &extends},
    {"image", &field_image, AT(image)},
    {"snapshot", &snapshot, AT(snapshot)},
    {"user", &field_optional_user, AT(user)},
    {"sudo", &field_flag, AT(sudo)},
    {"env", .type = &field_policy_env},
    {"resources", &resources, .members = resource_fields},
    {"budget", &field_object, .members = budget_fields},
    {"idle", &idle, .members = idle_fields},
    {"stop_grace", &field_time, AT(stop_grace_ms), 0, MAX_STOP_GRACE_MS},
    {"mounts", .type = &field_mounts},
    {"volumes", .type = &field_volumes},
    {"checkpoints", &field_object, .members = checkpoint_fields},
    {"syscalls", &syscalls, .members = syscall_fields},
    {"network", &field_network, AT(network), .members = network_fields},
    {"startup", &field_hook, AT(startup), .members = hook_fields},
    {"finish", &field_hook, AT(finish), .members = hook_fields},
    {"worker", &field_hook, AT(worker), .members = hook_fields},
    {"tools", .type = &field_tools},
    {"services", .type = &field_services},
    {"warm", &field_count, AT(warm), 0, MAX_WARM},
    {0},
};

int policy_override(struct policy *policy, const char *flag, const char *value, struct err *e)
{
    const struct field *field = field_find(resource_fields, flag);

    if (strcmp(flag, "image") == 0)
        field = field_find(policy_fields, flag);
    if (!field)
        return err_set(e, EINVAL, "--%s is not part of a policy", flag);
    if (field_read_text(field, value, policy, e) < 0 || check_shm(policy, e) < 0)
        return err_wrap(e, "--%s", flag);
    if (strcmp(flag, "image") == 0) {
        mem_replace(&policy->snapshot, NULL);
    }
    return 0;
}

cJSON *policy_to_json(const struct policy *policy)
{
    return fields_write(policy_fields, policy);
}

void policy_list_start_differences(const struct policy *a, const struct policy *b,
                                   struct strings *keys)
{
    static const char *const fixed[] = {"sudo", "mounts", "syscalls"};

    for (size_t i = 0; i < COUNT(fixed); i++) {
        const struct field *field = field_find(policy_fields, fixed[i]);
        auto_json cJSON *first = field->type->write(field, (const char *)a + field->offset);
        auto_json cJSON *second = field->type->write(field, (const char *)b + field->offset);

        if (!cJSON_Compare(first, second, true))
            strings_add(keys, fixed[i]);
    }
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    free(policy->image);
    free(policy->snapshot);
    free(policy->user);
    strings_free(&policy->env);
    strings_free(&policy->requested.env);
    mounts_free(&policy->mounts, &policy->mount_count);
    mounts_free(&policy->volumes, &policy->volume_count);
    commands_free(policy);
    policy_drop_services(policy);
    strings_free(&policy->syscalls.allow);
    strings_free(&policy->syscalls.deny);
    network_free(&policy->network);
    free(policy);
}
