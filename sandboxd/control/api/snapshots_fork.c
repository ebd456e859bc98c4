/* Forking: a snapshot, and a number of sandboxes from it, all or none. */
#include <microhttpd.h>
#include <stdio.h>

#include "api/snapshots.h"

#define MAX_FORKS 1000

struct fork {
    struct forking *forking;
    char id[ID_LENGTH + 1];
    struct sandbox_user user;
};

struct forking {
    struct exchange *exchange; /* NULL once the caller has left */
    struct registry *registry;
    char source[ID_LENGTH + 1];
    bool awaits_snapshot;
    struct db_wait saving;
    cJSON *request; /* for each of them, as for POST /v1/sandboxes */
    char *name;
    uint64_t deadline_ms; /* the source's, if the forks get that */
    uint32_t count, ready;
    struct fork forks[];
};

struct fork_fields {
    uint32_t count;
    char *name;
    const cJSON *passed_on;
};

#define PASSED_ON &field_any, .offset = offsetof(struct fork_fields, passed_on)

static const struct field fields[] = {
    {"count", &field_count, .offset = offsetof(struct fork_fields, count), 1, MAX_FORKS},
    {"name", &field_name, .offset = offsetof(struct fork_fields, name)},
    {"volumes", PASSED_ON},
    {"checkpoints", PASSED_ON},
    {"policy", PASSED_ON},
    {"policy_name", PASSED_ON},
    {"resources", PASSED_ON},
    {"budget", PASSED_ON},
    {"idle", PASSED_ON},
    {"env", PASSED_ON},
    {"user", PASSED_ON},
    {"startup", PASSED_ON},
    {"services", PASSED_ON},
    {"network", PASSED_ON},
    {"network_add", PASSED_ON},
    {"labels", PASSED_ON},
    {"entry", PASSED_ON},
    {"timeout", PASSED_ON},
    {"on_timeout", PASSED_ON},
    {0},
};

/* With no failure and no caller, the forks are deleted too: nobody has their ids. */
static void conclude(struct forking *forking, const struct err *failure)
{
    struct exchange *exchange = forking->exchange;
    cJSON *json = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(json, "sandboxes");

    for (struct fork *fork = forking->forks; fork < forking->forks + forking->count; fork++) {
        struct entry *entry = registry_find(forking->registry, NULL, fork->id);

        sandbox_leave(&fork->user);
        if (entry && (failure || !exchange))
            sandbox_delete(entry->sandbox, exchange
                                               ? "because not all of the forks could be started"
                                               : "because its caller left before it was ready");
        else if (entry)
            cJSON_AddItemToArray(list, describe_sandbox(entry));
    }
    if (exchange && !failure)
        exchange_reply(exchange, MHD_HTTP_CREATED, json);
    else
        cJSON_Delete(json);
    if (exchange && failure)
        exchange_fail_with(exchange, failure);
    db_abandon(&forking->saving);
    cJSON_Delete(forking->request);
    free(forking->name);
    free(forking);
}

static void on_caller_gone(void *owner)
{
    struct forking *forking = owner;

    forking->exchange = NULL;
    if (!forking->awaits_snapshot)
        conclude(forking, NULL);
}

static void on_confirmed(struct db_wait *wait, const cJSON *rows, const struct err *failure)
{
    conclude(CONTAINER_OF(wait, struct forking, saving), failure);
}

/* It stays in use until the last is ready, so that none is idle before the caller knows of it. */
static void on_ready(struct sandbox_user *user)
{
    struct forking *forking = CONTAINER_OF(user, struct fork, user)->forking;

    if (++forking->ready < forking->count)
        return;
    if (forking->count == 1) {
        conclude(forking, NULL);
        return;
    }
    forking->saving.done = on_confirmed;
    for (uint32_t i = 0; i < forking->count; i++) {
        struct sandbox *sandbox = forking->forks[i].user.sandbox;

        sandbox->facts.provisional = PROVISIONAL_NOT;
        registry_save(sandbox->owner, i + 1 == forking->count ? &forking->saving : NULL);
    }
}

static void on_lost(struct sandbox_user *user, const struct err *why)
{
    conclude(CONTAINER_OF(user, struct fork, user)->forking, why);
}

/* Several are numbered from 1. The caller frees it. */
static char *name_of(const struct forking *forking, uint32_t index)
{
    if (!forking->name)
        return NULL;
    return forking->count == 1 ? mem_strdup(forking->name)
                               : mem_printf("%s-%u", forking->name, index + 1);
}

static int start_forks(struct forking *forking, const struct snapshot *snapshot, struct err *e)
{
    json_set_text(forking->request, "snapshot", snapshot->id);
    for (struct fork *fork = forking->forks; fork < forking->forks + forking->count; fork++) {
        auto_free char *name = name_of(forking, (uint32_t)(fork - forking->forks));

        json_replace(forking->request, "name", name ? cJSON_CreateString(name) : NULL);

        struct entry *entry =
            creation_make_fork(forking->exchange, forking->request, forking->source, e);
        if (!entry)
            return -1;
        if (forking->deadline_ms)
            sandbox_set_deadline(entry->sandbox, forking->deadline_ms,
                                 entry->sandbox->facts.at_deadline);
        entry->sandbox->facts.provisional =
            forking->count == 1 ? PROVISIONAL_UNTIL_SET_UP : PROVISIONAL_UNTIL_ANSWERED;
        *fork = (struct fork){.forking = forking, .user = {.ready = on_ready, .lost = on_lost}};
        memcpy(fork->id, entry->sandbox->id, sizeof fork->id);
        sandbox_enter(entry->sandbox, &fork->user);
    }
    return 0;
}

static void on_taken(void *owner, const struct snapshot *snapshot, const struct err *failure)
{
    struct forking *forking = owner;
    struct err e = {0};

    forking->awaits_snapshot = false;
    if (failure || !forking->exchange || start_forks(forking, snapshot, &e) < 0)
        conclude(forking, failure ?: &e);
}

static int check_names(const struct forking *forking, const struct entry *source, struct err *e)
{
    for (uint32_t i = 0; forking->name && i < forking->count; i++) {
        auto_free char *name = name_of(forking, i);

        if (!name_valid(name))
            return err_set(e, EINVAL, "the name \"%s\" would be too long; choose a shorter one",
                           name);
        if (registry_find(forking->registry, source->tenant, name))
            return err_set(e, EEXIST, "a sandbox is already named \"%s\"; choose another name",
                           name);
    }
    return 0;
}

/* What the request does not say is as the source has it. */
static void inherit(struct forking *forking, const struct entry *source)
{
    const struct sandbox_facts *facts = &source->sandbox->facts;
    cJSON *request = forking->request, *labels = json_get(request, "labels");
    const cJSON *label;

    if (source->command.count && !json_get(request, "entry"))
        cJSON_AddItemToObject(request, "entry", json_from_texts(&source->command));
    labels = labels ?: cJSON_AddObjectToObject(request, "labels");
    cJSON_ArrayForEach (label, source->labels)
        if (cJSON_IsObject(labels) && !json_get(labels, label->string))
            json_set_text(labels, label->string, label->valuestring);
    if (json_get(request, "timeout") || !facts->deadline_ms)
        return;
    forking->deadline_ms = facts->deadline_ms;
    if (!json_get(request, "on_timeout"))
        json_set_text(request, "on_timeout", deadline_action_name(facts->at_deadline));
}

/* Before any work, so that a request that cannot succeed costs nothing and says why. */
static int check_forks(const struct forking *forking, const struct entry *source, struct err *e)
{
    struct policy *policy = creation_plan_fork(forking->exchange, forking->request, source, e);
    const struct entry_spec spec = {
        .tenant = source->tenant, .policy = policy, .is_unbound = forking->exchange->is_root};
    int result = policy ? check_names(forking, source, e)
                              ?: registry_check_room(forking->registry, &spec, forking->count, e)
                        : -1;

    policy_free(policy);
    return result;
}

void fork_sandbox(struct exchange *exchange)
{
    const struct entry *source = find_sandbox(exchange);
    const cJSON *request = source ? exchange_parse_body(exchange) : NULL;
    struct fork_fields given = {.count = 1};
    struct err e = {0};
    struct reader r = {.e = &e};

    if (!request)
        return;
    if (fields_read(&r, fields, request, &given) < 0) {
        reader_blame(&r);
        free(given.name);
        exchange_fail(exchange, MHD_HTTP_BAD_REQUEST, "bad_request", "%s", e.text);
        return;
    }

    struct forking *forking = mem_zeroed(sizeof *forking + given.count * sizeof(struct fork));
    forking->exchange = exchange;
    forking->registry = source->registry;
    memcpy(forking->source, source->sandbox->id, sizeof forking->source);
    forking->awaits_snapshot = true;
    forking->count = given.count;
    forking->request = cJSON_Duplicate(request, true);
    cJSON_DeleteItemFromObjectCaseSensitive(forking->request, "count");
    forking->name = given.name;
    inherit(forking, source);
    /* Root may have found it by its id alone, and its forks stay with its tenant. */
    snprintf(exchange->tenant, sizeof exchange->tenant, "%s", source->tenant);

    const struct snapshot_order order = {.tenant = source->tenant,
                                         .is_unbound = exchange->is_root,
                                         .kind = SNAPSHOT_FORK,
                                         .done = on_taken,
                                         .owner = forking};
    static const struct exchange_hooks hooks = {.gone = on_caller_gone};

    exchange_bind(exchange, &hooks, forking);
    if (check_forks(forking, source, &e) < 0 ||
        snapshot_take(exchange->services->snapshots, source, &order, &e) < 0)
        conclude(forking, &e);
}
