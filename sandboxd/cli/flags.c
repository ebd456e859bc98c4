#include "flags.h"

#include "base/units.h"
#include "client.h"
#include "state/state.h"
#include "supervisor/permitting.h"

static const char *const override_names[] = {"image", "cpu", "memory", "pids", "disk"};

static void add_volume(struct sandbox_flags *flags, const struct usage *usage)
{
    const char *target = strchr(optarg, ':');

    if (strchr("/.~", *optarg))
        cli_misuse(usage,
                   "-v takes a volume's name, and \"%s\" starts with none; a directory of the "
                   "host goes in a policy's \"mounts\"",
                   optarg);
    if (!target || target[1] != '/')
        cli_misuse(usage, "-v needs NAME:PATH, with an absolute path, not \"%s\"", optarg);

    const char *mode = strchr(target + 1, ':');
    if (mode && strcmp(mode, ":ro") != 0 && strcmp(mode, ":rw") != 0)
        cli_misuse(usage, "-v: the path may be followed by :ro or :rw, not by \"%s\"", mode);
    if (flags->volume_count == COUNT(flags->volumes))
        cli_misuse(usage, "a sandbox may have %zu volumes at most", COUNT(flags->volumes));
    flags->volumes[flags->volume_count++] = optarg;
}

static cJSON *describe_volumes(const struct sandbox_flags *flags)
{
    cJSON *list = cJSON_CreateArray();

    for (size_t i = 0; i < flags->volume_count; i++) {
        auto_free char *copy = mem_strdup(flags->volumes[i]);
        cJSON *volume = json_add_object(list);
        char *rest = copy;

        json_set_text(volume, "name", strsep(&rest, ":"));
        json_set_text(volume, "target", strsep(&rest, ":"));
        cJSON_AddBoolToObject(volume, "writable", !rest || strcmp(rest, "rw") == 0);
    }
    return list;
}

bool sandbox_flags_read(struct sandbox_flags *flags, int flag, const struct usage *usage)
{
    if (flag == FLAG_LABEL && (*optarg == '=' || !strchr(optarg, '=')))
        cli_misuse(usage, "--label needs KEY=VALUE, not \"%s\"", optarg);
    if (flag == FLAG_LABEL)
        strings_set_variable(&flags->labels, optarg);
    else if (flag == 'v')
        add_volume(flags, usage);
    else if (flag == FLAG_POLICY)
        flags->policy = optarg;
    else if (flag >= FLAG_IMAGE && flag < FLAG_FIRST_OWN)
        flags->overrides[flag - FLAG_IMAGE] = optarg;
    else
        return false;
    return true;
}

void flags_add_variable(struct strings *env, const char *word, const struct usage *usage)
{
    if (*word == '=' || !*word)
        cli_misuse(usage, "-e needs NAME=VALUE, not \"%s\"", word);
    if (strchr(word, '=')) {
        strings_set_variable(env, word);
    } else if (getenv(word)) {
        auto_free char *assignment = mem_printf("%s=%s", word, getenv(word));

        strings_set_variable(env, assignment);
    }
}

bool command_flags_read(struct command_spec *command, int flag, const struct usage *usage)
{
    struct err e = {0};

    if (flag == FLAG_TIMEOUT && duration_parse(optarg, &command->timeout_ms, &e) < 0)
        cli_misuse(usage, "--timeout: %s", e.text);
    if (flag == 'i' || flag == 't')
        command->flags |= flag == 'i' ? EXEC_INPUT : EXEC_TERMINAL;
    else if (flag == 'e')
        flags_add_variable(&command->env, optarg, usage);
    else if (flag == 'u')
        command->user = optarg;
    else if (flag == 'w')
        command->directory = optarg;
    else
        return flag == FLAG_TIMEOUT;
    return true;
}

struct policy *sandbox_flags_policy(const struct sandbox_flags *flags, struct err *e)
{
    struct policy *policy =
        policy_load(config_path(), flags->policy ? flags->policy : "default", e);

    for (size_t i = 0; policy && i < COUNT(override_names); i++) {
        if (flags->overrides[i] &&
            policy_override(policy, override_names[i], flags->overrides[i], e) < 0) {
            policy_free(policy);
            return NULL;
        }
    }
    return policy;
}

/* Root sends what the policy's files say now, so a new file needs no reload. */
int policy_add_to_request(cJSON *request, const char *reference, struct err *e)
{
    if (client_is_guest()) {
        if (policy_is_file(reference))
            return err_set(e, EPERM,
                           "with a key, give the name of one of the tenant's policies; "
                           "only root, on the daemon's host, may give a file");
        json_set_text(request, "policy", reference);
        return 0;
    }

    struct policy *policy = policy_load(config_path(), reference, e);
    if (!policy)
        return -1;
    cJSON_AddItemToObject(request, "policy", policy_to_json(policy));
    json_set_text(request, "policy_name", reference);

    int result = permit_policy(policy, e);
    policy_free(policy);
    return result;
}

cJSON *sandbox_flags_request(const struct sandbox_flags *flags, struct err *e)
{
    cJSON *request = cJSON_CreateObject(),
          *resources = cJSON_AddObjectToObject(request, "resources");

    for (size_t i = 0; i < COUNT(override_names); i++)
        if (flags->overrides[i])
            json_set_text(i == 0 ? request : resources, override_names[i], flags->overrides[i]);
    cJSON_AddItemToObject(request, "labels", json_from_variables(&flags->labels));
    if (flags->volume_count)
        cJSON_AddItemToObject(request, "volumes", describe_volumes(flags));
    if (!flags->policy || policy_add_to_request(request, flags->policy, e) == 0)
        return request;
    cJSON_Delete(request);
    return NULL;
}
