/* The sandbox that a build's step or script runs in. */
#include <signal.h>
#include <sys/prctl.h>

#include "cli.h"
#include "foreground.h"
#include "image_build.h"
#include "protocol/layer_tool.h"
#include "protocol/program_names.h"

#define METER_INTERVAL_MS 250

struct meter {
    struct timer timer;
    const struct build_job *job;
    const struct sandbox *sandbox;
    uint64_t cpu_ms, egress_bytes; /* as last told */
};

void build_strip_policy(struct policy *policy)
{
    mem_replace(&policy->startup.command, NULL);
    mem_replace(&policy->finish.command, NULL);
    mem_replace(&policy->user, SANDBOX_USER);
    policy_drop_services(policy);
}

static void read_meter(struct timer *timer)
{
    struct meter *meter = CONTAINER_OF(timer, struct meter, timer);
    uint64_t cpu_ms = sandbox_cpu_ms(meter->sandbox), sent = meter->sandbox->facts.egress_bytes;

    if (!meter->job->order.used)
        return;
    if (cpu_ms >= meter->cpu_ms) {
        meter->job->order.used(cpu_ms - meter->cpu_ms, sent - meter->egress_bytes);
        meter->cpu_ms = cpu_ms;
        meter->egress_bytes = sent;
    }
    timer_start(timer, METER_INTERVAL_MS, read_meter);
}

/* The image must not trust this sandbox's authority. */
static int drop_authority(struct sandbox *sandbox)
{
    struct command_spec command = {
        .user = "0:0", .directory = "/", .flags = EXEC_LAYER_TOOL | EXEC_TRANSIENT};

    strings_add(&command.argv, PROGRAM_LAYER);
    strings_add(&command.argv, "trust");

    int status = foreground_run(sandbox, &command);
    command_spec_free(&command);
    return status;
}

int build_supervise(const struct build_job *job, struct sandbox_host *host, struct image *image,
                    struct command_spec *command, int launcher, const char *id)
{
    pid_t parent = getppid();
    struct err e = {0};
    struct sandbox *sandbox = foreground_sandbox(host, launcher, job->policy, image, &e);
    struct meter meter = {.job = job, .sandbox = sandbox};

    if (!sandbox)
        return cli_fail(&e);
    /* Giving up root has reset this. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return EXIT_OWN_FAILURE;
    memcpy(sandbox->disk_id, id, sizeof sandbox->disk_id);
    timer_start(&meter.timer, METER_INTERVAL_MS, read_meter);

    int status = foreground_run(sandbox, command);
    if (status == 0 && job->policy->network.rule_count)
        status = drop_authority(sandbox);
    /* A server that the command has filled with data has yet to write it out. */
    if (status == 0 && foreground_has_left_processes(sandbox))
        foreground_stop(sandbox);
    read_meter(&meter.timer);
    timer_stop(&meter.timer);
    private_gateway_finish(&host->gateway);
    return status;
}
