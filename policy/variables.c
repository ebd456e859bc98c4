/* Environment variables: those of a request, which are plain text, and a policy's, with $NAME. */
#include <ctype.h>

#include "base/text.h"
#include "format.h"
#include "protocol/runner.h"

#define MAX_VARIABLES 256
#define MAX_ENV_BYTES (64 * KiB)

static char **find_variable(const struct strings *env, struct span name)
{
    for (size_t i = 0; i < env->count; i++)
        if (strncmp(env->items[i], name.data, name.size) == 0 && env->items[i][name.size] == '=')
            return &env->items[i];
    return NULL;
}

static void remove_variable(struct strings *env, const char *name)
{
    char **item = find_variable(env, span_of(name));

    if (!item)
        return;
    free(*item);
    memmove(item, item + 1, (size_t)(env->items + env->count - item) * sizeof *item);
    env->count--;
}

static int read_variable(struct reader *r, const cJSON *value, void *state)
{
    struct strings *env = state;
    const char *name = value->string;
    auto_free char *text = json_scalar_text(value);
    size_t bytes = 0;

    if (!*name || isdigit((unsigned char)*name) || name[strspn(name, WORD ".-")])
        return err_set(r->e, EINVAL,
                       "not a variable's name; write letters, digits, '_', '.' or '-', with no "
                       "digit first");
    if (cJSON_IsNull(value)) {
        remove_variable(env, name);
        return 0;
    }
    if (!text)
        return reader_expected(r, "the value in double quotes, or null to remove the variable");

    auto_free char *assignment = mem_printf("%s=%s", name, text);
    strings_set_variable(env, assignment);
    for (size_t i = 0; i < env->count; i++)
        bytes += strlen(env->items[i]);
    if (env->count > MAX_VARIABLES || bytes > MAX_ENV_BYTES)
        return err_set(r->e, E2BIG,
                       "the environment is too large; keep it to %d variables and %lluKiB in all",
                       MAX_VARIABLES, MAX_ENV_BYTES / KiB);
    return 0;
}

static int read_each(struct reader *r, const cJSON *object,
                     int (*read)(struct reader *r, const cJSON *value, void *state), void *state)
{
    if (!cJSON_IsObject(object))
        return reader_expected(r, "an object, like { \"CI\": \"1\" }");
    return reader_each(r, object, read, state);
}

static int read_env(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    return read_each(r, value, read_variable, slot);
}

static cJSON *write_env(const struct field *field, const void *slot)
{
    return json_from_variables(slot);
}

/*
 * Reads the "$$", "$NAME" or "${NAME}" that `dollar` points at, and returns what follows. The name
 * is empty for a dollar that stands for itself. Returns NULL for a "${" that holds anything else.
 */
static const char *read_reference(const char *dollar, struct span *name)
{
    bool braced = dollar[1] == '{';
    const char *start = dollar + 1 + braced;

    *name = (struct span){start, isdigit((unsigned char)*start) ? 0 : strspn(start, WORD)};
    if (braced)
        return name->size && start[name->size] == '}' ? start + name->size + 1 : NULL;
    return *start == '$' ? start + 1 : start + name->size;
}

static int check_references(const char *text, struct err *e)
{
    struct span name;

    for (const char *dollar; text && (dollar = strchr(text, '$'));) {
        if (text_starts_with(dollar, "${secret:"))
            return err_set(e, EINVAL,
                           "no secret enters a sandbox; have the gateway add it to requests, with "
                           "a rule in network.inject");
        text = read_reference(dollar, &name);
        if (!text)
            return err_set(
                e, EINVAL,
                "\"%.30s\" names no variable; write $NAME or ${NAME}, or $$ for a dollar", dollar);
    }
    return 0;
}

static int read_policy_variable(struct reader *r, const cJSON *value, void *state)
{
    struct policy *policy = state;

    if (r->context && cJSON_IsNull(value))
        remove_variable(&policy->env, value->string);
    if (r->context)
        return read_variable(r, value, &policy->requested.env);
    if (check_references(cJSON_GetStringValue(value), r->e) < 0)
        return -1;
    return read_variable(r, value, &policy->env);
}

static int read_policy_env(struct reader *r, const struct field *field, const cJSON *value,
                           void *slot)
{
    return read_each(r, value, read_policy_variable, slot);
}

static cJSON *write_policy_env(const struct field *field, const void *slot)
{
    return json_from_variables(&((const struct policy *)slot)->env);
}

const struct field_type field_env = {read_env, write_env};
const struct field_type field_policy_env = {read_policy_env, write_policy_env};

/* What the runner gives a command whose image sets none of these. */
static void add_defaults(struct strings *known, const char *user)
{
    strings_add(known, "PATH=" RUNNER_DEFAULT_PATH);
    if (!user) {
        strings_add(known, "USER=" RUNNER_USER_MARK);
        strings_add(known, "HOME=" RUNNER_HOME_MARK);
        return;
    }

    auto_free char *who = mem_copy(user, strcspn(user, ":"));
    const char *name = strcmp(who, "0") == 0 ? "root" : strcmp(who, "1000") == 0 ? "user" : who;
    strings_take(known, mem_printf("USER=%s", name));
    strings_take(known, mem_printf("HOME=%s/%s", strcmp(name, "root") == 0 ? "" : "/home", name));
}

static char *expand(const char *assignment, const struct strings *known)
{
    struct buf out = {0};
    struct span name;

    for (const char *dollar; (dollar = strchr(assignment, '$'));) {
        buf_add(&out, assignment, (size_t)(dollar - assignment));
        assignment = read_reference(dollar, &name);

        char **found = find_variable(known, name);
        buf_add_text(&out, !name.size ? "$" : found ? *found + name.size + 1 : "");
    }
    buf_add_text(&out, assignment);
    return out.data;
}

void policy_add_variables(const struct policy *policy, const char *user, struct strings *env)
{
    auto_strings struct strings known = {0};

    if (policy->env.count) {
        add_defaults(&known, user);
        strings_set_variables(&known, env);
    }
    for (size_t i = 0; i < policy->env.count; i++) {
        auto_free char *assignment = expand(policy->env.items[i], &known);

        strings_set_variable(env, assignment);
    }
    strings_set_variables(env, &policy->requested.env);
}
