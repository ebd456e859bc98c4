/* POST /v1/sandboxes: what a caller may choose for a new sandbox. */
#include <microhttpd.h>

#include "api/sandboxes.h"

#define NO_TIMEOUT_GIVEN UINT64_MAX
#define FINISH_POLL_MS 50

struct creation {
    char *name, *policy_name, *snapshot;
    const cJSON *policy, *image, *choice;
    struct strings entry;
    cJSON *labels;
    uint64_t timeout_ms; /* NO_TIMEOUT_GIVEN if the request is silent on it */
    enum deadline_action on_timeout;
    bool reuse, wait, no_entry;
    /* Of a fork: the source's id, and until its snapshot has been taken, the source. */
    const char *parent;
    const struct entry *source;
};

/* These keys mean what they do in a policy file. The others of a policy are root's to set. */
static const char *const choices[] = {"image",       "resources", "budget",  "idle",
                                      "env",         "user",      "startup", "network",
                                      "checkpoints", "volumes",   "services"};

#define AT(member) .offset = offsetof(struct creation, member)

static const struct field fields[] = {
    {"name", &field_name, AT(name)},
    {"reuse", &field_flag, AT(reuse)},
    {"policy", &field_any, AT(policy)},
    {"policy_name", &field_text, AT(policy_name)},
    {"snapshot", &field_name, AT(snapshot)},
    {"image", &field_any, AT(image)},
    {"resources", &field_any, AT(choice)},
    {"budget", &field_any, AT(choice)},
    {"idle", &field_any, AT(choice)},
    {"env", &field_any, AT(choice)},
    {"user", &field_any, AT(choice)},
    {"startup", &field_any, AT(choice)},
    {"services", &field_any, AT(choice)},
    {"network", &field_any, AT(choice)},
    {"checkpoints", &field_any, AT(choice)},
    {"volumes", &field_any, AT(choice)},
    {"network_add", &field_any, AT(choice)},
    {"network_client", &field_any, AT(choice)},
    {"labels", &field_labels, AT(labels)},
    {"entry", &field_command, AT(entry)},
    {"no_entry", &field_flag, AT(no_entry)},
    {"timeout", &field_duration, AT(timeout_ms), 1, MAX_DURATION_MS},
    {"on_timeout", &field_deadline_action, AT(on_timeout)},
    {"wait", &field_flag, AT(wait)},
    {0},
};

static void creation_free(struct creation *creation)
{
    free(creation->name);
    free(creation->policy_name);
    free(creation->snapshot);
    strings_free(&creation->entry);
    cJSON_Delete(creation->labels);
}

#define auto_creation __attribute__((cleanup(creation_free)))

static int read_creation(const cJSON *request, struct creation *creation, struct err *e)
{
    struct reader r = {.e = e};

    *creation = (struct creation){.timeout_ms = NO_TIMEOUT_GIVEN, .wait = true};
    if (fields_read(&r, fields, request, creation) < 0) {
        err_recode(e, EINVAL);
        return reader_blame(&r);
    }
    if (creation->image && creation->snapshot)
        return err_set(e, EINVAL, "a snapshot keeps its image; give one of the two");
    if (creation->no_entry && creation->entry.count)
        return err_set(e, EINVAL,
                       "\"no_entry\" (--no-entry) rules out a command; give one of the two");
    if (creation->reuse && !creation->name)
        return err_set(e, EINVAL, "\"reuse\" needs a \"name\"");
    if (creation->name && id_valid(creation->name))
        return err_set(e, EINVAL, "the name \"%s\" looks like an id; choose another",
                       creation->name);
    if (creation->policy && !cJSON_IsString(creation->policy) && !cJSON_IsObject(creation->policy))
        return err_set(e, EINVAL, "policy: write the name of one");
    return 0;
}

/* The policy's name is not enough: root may have given the source more, or the file changed. */
static struct policy *with_choices_of(const struct policy *inherited, const struct policy *named,
                                      struct err *e)
{
    auto_json cJSON *chosen = policy_to_json(inherited);
    auto_json cJSON *merged = policy_to_json(named);

    for (size_t i = 0; i < COUNT(choices); i++) {
        json_replace(merged, choices[i],
                     cJSON_DetachItemFromObjectCaseSensitive(chosen, choices[i]));
    }

    struct policy *policy = policy_from_json(merged, e);
    if (policy)
        policy_copy_requested(policy, inherited);
    return policy;
}

static bool has_plain_values(const cJSON *rule)
{
    auto_json cJSON *network = cJSON_CreateObject();
    cJSON *shown = cJSON_Duplicate(rule, true);

    cJSON_AddItemToArray(cJSON_AddArrayToObject(network, "inject"), shown);
    network_json_hide_values(network);
    return !cJSON_Compare(rule, shown, true);
}

/* A header's value that a request gave the source may be a credential, as its variables may. */
static int drop_requested_values(struct policy *policy, const struct policy *named, struct err *e)
{
    auto_json cJSON *network = network_to_json(&policy->network);
    auto_json cJSON *own = network_to_json(&named->network);
    auto_json cJSON *amendment = cJSON_CreateObject();
    cJSON *kept = cJSON_AddArrayToObject(amendment, "inject"), *rule;
    const cJSON *rules = json_get(network, "inject"), *own_rules = json_get(own, "inject");

    cJSON_ArrayForEach (rule, rules)
        if (json_has_item(own_rules, rule) || !has_plain_values(rule))
            cJSON_AddItemReferenceToArray(kept, rule);
    return network_amend(&policy->network, amendment, e);
}

/*
 * A snapshot or a fork's source brings its policy, whose `startup` has done its work. For a key,
 * `bound` is set to the policy that its choices are held to.
 */
static struct policy *base_policy(const struct exchange *exchange, const struct creation *creation,
                                  const char **name, const struct policy **bound, struct err *e)
{
    const struct services *services = exchange->services;
    const struct policy *inherited = NULL;

    if (cJSON_IsObject(creation->policy))
        return choices_own_policy(exchange, creation->policy, creation->policy_name, name, e);
    *name = cJSON_GetStringValue(creation->policy);
    if (!*name && creation->source) {
        inherited = creation->source->sandbox->policy;
        *name = creation->source->policy_name;
    } else if (!*name && creation->snapshot) {
        inherited =
            snapshots_policy(services->snapshots, exchange->tenant, creation->snapshot, name);
    }

    const struct policy *named =
        settings_choose_policy(services->settings, exchange->tenant, exchange->is_root, name, e);
    if (!named && !(inherited && exchange->is_root))
        return NULL;
    *bound = exchange->is_root ? NULL : named;
    if (!inherited)
        return policy_copy(named);

    struct policy *policy =
        exchange->is_root ? policy_copy(inherited) : with_choices_of(inherited, named, e);
    if (!policy)
        return NULL;
    mem_replace(&policy->startup.command, NULL);
    /* A sandbox from database format 2 has its policy's variables among those of its request. */
    if (named && !policy->env.count)
        strings_set_variables(&policy->env, &named->env);
    if (!named || creation->parent || drop_requested_values(policy, named, e) == 0)
        return policy;
    policy_free(policy);
    return NULL;
}

static int apply_choices(const cJSON *request, const struct creation *creation,
                         struct policy *policy, struct err *e)
{
    if (creation->image || creation->snapshot) {
        mem_replace(&policy->snapshot, creation->snapshot);
    }
    return choices_amend(policy, request, choices, COUNT(choices), e);
}

static struct policy *choose_policy(const struct exchange *exchange, const cJSON *request,
                                    const struct creation *creation, const char **name,
                                    struct err *e)
{
    const struct policy *bound = NULL;
    struct policy *policy = base_policy(exchange, creation, name, &bound, e);

    if (policy && apply_choices(request, creation, policy, e) == 0 &&
        (!bound || choices_check(exchange, request, policy, bound, NULL, e) == 0))
        return policy;
    policy_free(policy);
    return NULL;
}

static struct entry *make(const struct exchange *exchange, const cJSON *request,
                          const struct creation *creation, struct err *e)
{
    struct entry_spec spec = {.tenant = exchange->tenant,
                              .name = creation->name,
                              .caller = exchange->caller,
                              .parent = creation->parent,
                              .labels = creation->labels,
                              .command = &creation->entry,
                              .runs_image = !creation->entry.count && !creation->no_entry &&
                                            !creation->parent,
                              .is_unbound = exchange->is_root};
    struct policy *policy = choose_policy(exchange, request, creation, &spec.policy_name, e);
    bool has_timeout = creation->timeout_ms != NO_TIMEOUT_GIVEN;

    spec.policy = policy;

    bool may_make =
        policy && (!creation->image || choices_check_image(exchange, policy->image, e) == 0);
    struct entry *entry = may_make ? registry_create(exchange->services->registry, &spec, e) : NULL;
    policy_free(policy);
    if (!entry)
        return NULL;
    if (has_timeout)
        sandbox_set_kept(entry->sandbox, true);
    sandbox_set_deadline(
        entry->sandbox,
        has_timeout && creation->timeout_ms ? clock_wall_ms() + creation->timeout_ms : 0,
        creation->on_timeout);
    return entry;
}

struct policy *creation_plan_fork(const struct exchange *exchange, const cJSON *request,
                                  const struct entry *source, struct err *e)
{
    auto_creation struct creation creation;
    const char *name;

    if (read_creation(request, &creation, e) < 0)
        return NULL;
    creation.source = source;
    creation.parent = source->sandbox->id;
    return choose_policy(exchange, request, &creation, &name, e);
}

struct entry *creation_make_fork(const struct exchange *exchange, const cJSON *request,
                                 const char *parent, struct err *e)
{
    auto_creation struct creation creation;

    if (read_creation(request, &creation, e) < 0)
        return NULL;
    creation.parent = parent;
    return make(exchange, request, &creation, e);
}

/* Where the request names no policy, its choices are laid over the known sandbox's own. */
static int check_reuse(const struct exchange *exchange, const cJSON *request,
                       const struct creation *creation, const struct entry *known, struct err *e)
{
    const char *name = NULL;
    struct creation as_known = *creation;

    if (!reuse_asks_for_any(request))
        return 0;
    as_known.source = known;
    as_known.parent = known->sandbox->id;

    struct policy *wanted = choose_policy(exchange, request, &as_known, &name, e);
    if (!wanted)
        return -1;

    const char *key = reuse_first_difference(request, known, wanted, name);
    policy_free(wanted);
    if (!key)
        return 0;
    return err_set(e, EEXIST,
                   "the sandbox \"%s\" exists, and its %s is not the one that was asked for; see "
                   "`sandboxd inspect`, and change it, delete it or choose another name",
                   creation->name, key);
}

struct retry {
    struct timer timer;
    struct exchange *exchange;
};

static void try_again(struct timer *timer)
{
    auto_free struct retry *retry = CONTAINER_OF(timer, struct retry, timer);

    create_sandbox(retry->exchange);
}

/* Nothing else runs between the look-up and the creation, so racers all get the same sandbox. */
void create_sandbox(struct exchange *exchange)
{
    auto_creation struct creation creation = {0};
    struct err e = {0};
    const cJSON *request = exchange_parse_body(exchange);

    if (!request)
        return;
    if (read_creation(request, &creation, &e) < 0) {
        exchange_fail_with(exchange, &e);
        return;
    }

    struct entry *known = creation.reuse ? registry_find(exchange->services->registry,
                                                         exchange->tenant, creation.name)
                                         : NULL;
    /* Its `finish` command decides whether it stays to be reused, or the name comes free. */
    if (known && known->sandbox->retirement == RETIRE_DELETE) {
        struct retry *retry = mem_new(struct retry);

        retry->exchange = exchange;
        timer_start(&retry->timer, FINISH_POLL_MS, try_again);
        return;
    }

    struct entry *entry = known ? known : make(exchange, request, &creation, &e);
    if (entry && (!known || check_reuse(exchange, request, &creation, known, &e) == 0))
        reply_when_ready(exchange, entry, !known, creation.wait);
    else
        exchange_fail_with(exchange, &e);
}
