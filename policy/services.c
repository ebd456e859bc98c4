/* A policy's services. */
#include "base/text.h"
#include "format.h"

#define DEFAULT_READY_MS 60000
#define MAX_READY_MS (3600 * 1000ULL)
#define EXAMPLE "{ \"command\": \"redis-server\", \"ready\": \"redis-cli ping\" }"

static const char *const restart_names[] = {
    [RESTART_NO] = "no", [RESTART_ON_FAILURE] = "on-failure", [RESTART_ALWAYS] = "always"};

static int read_restart(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    const char *text = cJSON_GetStringValue(value) ?: "";

    for (enum service_restart i = 0; i < COUNT(restart_names); i++) {
        if (strcmp(strcmp(text, "never") == 0 ? "no" : text, restart_names[i]) == 0) {
            *(enum service_restart *)slot = i;
            return 0;
        }
    }
    return reader_expected(r, "\"on-failure\", \"always\" or \"no\"");
}

static cJSON *write_restart(const struct field *field, const void *slot)
{
    return cJSON_CreateString(restart_names[*(const enum service_restart *)slot]);
}

static const struct field_type restart = {read_restart, write_restart};

#define AT(member) .offset = offsetof(struct policy_service, member)

const struct field service_fields[] = {
    {"command", &field_shell_text, AT(command)},
    {"ready", &field_shell_text, AT(ready)},
    {"ready_timeout", &field_time, AT(ready_timeout_ms), 1, MAX_READY_MS},
    {"restart", &restart, AT(restart)},
    {"user", &field_optional_user, AT(user)},
    {0},
};

static struct policy_service *find(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->service_count; i++)
        if (strcmp(policy->services[i].name, name) == 0)
            return &policy->services[i];
    return NULL;
}

static struct policy_service *add(struct policy *policy, const char *name)
{
    policy->services =
        mem_resize(policy->services, policy->service_count + 1, sizeof *policy->services);
    policy->services[policy->service_count] =
        (struct policy_service){.name = mem_strdup(name),
                                .ready_timeout_ms = DEFAULT_READY_MS,
                                .restart = RESTART_ON_FAILURE};
    return &policy->services[policy->service_count++];
}

static void drop(struct policy *policy, struct policy_service *service)
{
    if (!service)
        return;
    free(service->name);
    free(service->command);
    free(service->ready);
    free(service->user);
    policy->service_count--;
    memmove(service, service + 1,
            (size_t)(policy->services + policy->service_count - service) * sizeof *service);
}

static int read_service(struct reader *r, const cJSON *value, void *state)
{
    struct policy *policy = state;
    const char *name = value->string;
    struct policy_service *service = find(policy, name);

    if (!name_valid(name) || strlen(name) > POLICY_MAX_SERVICE_NAME)
        return err_set(r->e, EINVAL,
                       "not a service's name; write 1 to %d letters, digits, '.', '_' or '-', "
                       "starting with a letter or digit",
                       POLICY_MAX_SERVICE_NAME);
    if (strcmp(name, ENTRY_SERVICE) == 0)
        return err_set(r->e, EINVAL, "that name is kept for the entry command; choose another");
    if (cJSON_IsNull(value)) {
        drop(policy, service);
        return 0;
    }
    if (!cJSON_IsObject(value))
        return reader_expected(r, "an object like " EXAMPLE ", or null for none");
    if (!service && policy->service_count == POLICY_MAX_SERVICES)
        return err_set(r->e, E2BIG, "too many services; list at most %d", POLICY_MAX_SERVICES);
    service = service ?: add(policy, name);
    if (fields_read(r, service_fields, value, service) < 0)
        return -1;
    if (r->context)
        strings_add_once(&policy->requested.services, name);
    return service->command ? 0 : err_set(r->e, EINVAL, "\"command\" is missing; write " EXAMPLE);
}

static int read_services(struct reader *r, const struct field *field, const cJSON *value,
                         void *slot)
{
    if (!cJSON_IsObject(value))
        return reader_expected(r, "an object, like { \"db\": " EXAMPLE " }");
    return reader_each(r, value, read_service, slot);
}

static cJSON *write_services(const struct field *field, const void *slot)
{
    const struct policy *policy = slot;
    cJSON *object = cJSON_CreateObject();

    for (size_t i = 0; i < policy->service_count; i++)
        cJSON_AddItemToObject(object, policy->services[i].name,
                              fields_write(service_fields, &policy->services[i]));
    return object;
}

const struct field_type field_services = {read_services, write_services};

bool policy_has_same_services(const struct policy *a, const struct policy *b)
{
    auto_json cJSON *first = write_services(NULL, a);
    auto_json cJSON *second = write_services(NULL, b);

    return cJSON_Compare(first, second, true);
}

void services_copy_requested(struct policy *to, const struct policy *from)
{
    for (size_t i = 0; i < from->requested.services.count; i++) {
        const char *name = from->requested.services.items[i];
        const struct policy_service *original = find(from, name);
        struct policy_service *copy = find(to, name);

        if (!original || (!copy && to->service_count == POLICY_MAX_SERVICES))
            continue;
        copy = copy ?: add(to, name);
        mem_replace(&copy->command, original->command);
        mem_replace(&copy->ready, original->ready);
        mem_replace(&copy->user, original->user);
        copy->ready_timeout_ms = original->ready_timeout_ms;
        copy->restart = original->restart;
        strings_add_once(&to->requested.services, name);
    }
}

void policy_drop_services(struct policy *policy)
{
    while (policy->service_count)
        drop(policy, &policy->services[policy->service_count - 1]);
    free(policy->services);
    policy->services = NULL;
    strings_free(&policy->requested.services);
}
