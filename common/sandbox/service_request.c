/* What the runner is told of each service, from the policy, the entry and the image. */
#include <signal.h>
#include <sys/param.h>

#include "service_watch.h"

#define READY_TRY_MS 10000
#define READY_PAUSE_MS 100
/* Docker's defaults, but for the last, where Docker waits 5 seconds. */
#define HEALTH_INTERVAL_MS 30000
#define HEALTH_TIMEOUT_MS 30000
#define HEALTH_RETRIES 3
#define HEALTH_START_INTERVAL_MS 1000
/* An image must not keep the runner forking. */
#define HEALTH_LEAST_INTERVAL_MS 50

struct check {
    struct strings argv;
    uint64_t timeout_ms, interval_ms, start_period_ms, start_interval_ms, retries;
};

struct definition {
    const char *name;
    struct command_spec command;
    enum service_restart restart;
    int stop_signal;
    uint64_t ready_within_ms;
    struct check check;
};

char *service_command_id(const char *name)
{
    return mem_printf("%s%s", strcmp(name, ENTRY_SERVICE) == 0 ? "" : SERVICE_ID_PREFIX, name);
}

void image_add_command(const struct image *image, struct strings *argv)
{
    strings_add_all(argv, &image->config.entrypoint);
    strings_add_all(argv, &image->config.command);
}

static const char *directory_of_own_command(const struct image *image)
{
    return image->directory ?: "/";
}

int command_spec_from_image(struct command_spec *spec, const struct image *image, struct err *e)
{
    image_add_command(image, &spec->argv);
    if (spec->argv.count == 0)
        return err_set(e, EINVAL,
                       "the image \"%s\" has no command of its own; give one, as in `sandboxd run "
                       "-- ls`",
                       image->name);
    spec->directory = spec->directory ?: directory_of_own_command(image);
    return 0;
}

static bool has_entry(const struct sandbox *sandbox)
{
    return sandbox->entry && sandbox->entry->count;
}

size_t services_count_wanted(const struct sandbox *sandbox)
{
    return sandbox->host->runs_steps ? 0 : sandbox->policy->service_count + has_entry(sandbox);
}

const char *services_wanted_name(const struct sandbox *sandbox, size_t index)
{
    const struct policy *policy = sandbox->policy;

    return index < policy->service_count ? policy->services[index].name : ENTRY_SERVICE;
}

static void define_from_policy(struct definition *definition, const struct sandbox *sandbox,
                               const struct policy_service *service)
{
    *definition = (struct definition){
        .name = service->name, .restart = service->restart, .stop_signal = SIGTERM};
    command_spec_from_policy(&definition->command, sandbox,
                             &(struct policy_command){.command = service->command});
    definition->command.user = service->user;
    definition->command.directory = NULL;
    if (!service->ready)
        return;
    definition->ready_within_ms = service->ready_timeout_ms;
    definition->check = (struct check){.timeout_ms = MAX(READY_TRY_MS, service->ready_timeout_ms),
                                       .start_period_ms = service->ready_timeout_ms,
                                       .start_interval_ms = READY_PAUSE_MS,
                                       .retries = 1};
    command_from_shell_text(&definition->check.argv, "", service->ready);
}

static struct check health_check_of(const struct image_config *config)
{
    const struct strings *test = &config->health.test;
    uint64_t interval_ms = config->health.interval_ms ?: HEALTH_INTERVAL_MS;
    uint64_t early_ms =
        config->health.start_interval_ms ?: MIN(interval_ms, HEALTH_START_INTERVAL_MS);
    struct check check = {.timeout_ms = config->health.timeout_ms ?: HEALTH_TIMEOUT_MS,
                          .interval_ms = MAX(interval_ms, HEALTH_LEAST_INTERVAL_MS),
                          .start_period_ms = config->health.start_period_ms,
                          .start_interval_ms = MAX(early_ms, HEALTH_LEAST_INTERVAL_MS),
                          .retries = config->health.retries ?: HEALTH_RETRIES};

    if (test->count < 2 || strcmp(test->items[0], "NONE") == 0)
        return check;
    if (strcmp(test->items[0], "CMD-SHELL") == 0 && config->shell.count)
        strings_add_all(&check.argv, &config->shell);
    else if (strcmp(test->items[0], "CMD-SHELL") == 0)
        strings_add_array(&check.argv, (const char *const[]){"/bin/sh", "-c"}, 2);
    for (size_t i = 1; i < test->count; i++)
        strings_add(&check.argv, test->items[i]);
    return check;
}

static bool is_own_command(const struct image *image, const struct strings *argv)
{
    auto_strings struct strings own = {0};

    image_add_command(image, &own);
    for (size_t i = 0; own.count == argv->count && i < own.count; i++)
        if (strcmp(own.items[i], argv->items[i]) != 0)
            return false;
    return own.count == argv->count;
}

static void define_entry(struct definition *definition, const struct sandbox *sandbox)
{
    const struct image *image = &sandbox->image;

    *definition = (struct definition){
        .name = ENTRY_SERVICE,
        .restart = RESTART_NO,
        .stop_signal = image_parse_signal(image->config.stop_signal ?: "TERM") ?: SIGTERM,
        .check = health_check_of(&image->config)};
    strings_add_all(&definition->command.argv, sandbox->entry);
    if (is_own_command(image, sandbox->entry))
        definition->command.directory = directory_of_own_command(image);
}

static void put_definition(struct buf *request, const struct sandbox *sandbox,
                           const struct definition *definition)
{
    const struct check *check = &definition->check;
    auto_free char *id = service_command_id(definition->name);
    auto_free char *job = command_job_name(id);
    auto_free char *label = command_label(&definition->command.argv);
    auto_buf struct buf fields = {0};

    wire_put_text(&fields, job);
    wire_put_text(&fields, label);
    command_put_context(&fields, sandbox, &definition->command);
    wire_put_strings(&fields, &definition->command.argv);
    wire_put_u32(&fields, definition->restart);
    wire_put_u32(&fields, (uint32_t)definition->stop_signal);
    wire_put_u64(&fields, definition->ready_within_ms);
    wire_put_strings(&fields, &check->argv);
    wire_put_u64(&fields, check->timeout_ms);
    wire_put_u64(&fields, check->interval_ms);
    wire_put_u64(&fields, check->start_period_ms);
    wire_put_u64(&fields, check->start_interval_ms);
    wire_put_u32(&fields, (uint32_t)MIN(check->retries, UINT32_MAX));
    wire_put_bytes(request, buf_span(&fields));
}

void services_put(struct buf *request, const struct sandbox *sandbox)
{
    size_t count = services_count_wanted(sandbox);

    wire_put_u32(request, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        struct definition definition;

        if (i < sandbox->policy->service_count)
            define_from_policy(&definition, sandbox, &sandbox->policy->services[i]);
        else
            define_entry(&definition, sandbox);
        put_definition(request, sandbox, &definition);
        command_spec_free(&definition.command);
        strings_free(&definition.check.argv);
    }
}

void services_start_entry_plainly(struct job *job, struct sandbox *sandbox)
{
    if (!has_entry(sandbox))
        return;

    auto_free char *name = command_job_name(ENTRY_SERVICE);
    auto_free char *label = command_label(sandbox->entry);
    job_run_command(job, sandbox, name,
                    &(struct command_spec){.argv = *sandbox->entry,
                                           .flags = EXEC_LISTED | EXEC_BACKGROUND | EXEC_LASTING,
                                           .label = label});
}
