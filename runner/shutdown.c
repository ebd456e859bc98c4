#include "shutdown.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/io.h"
#include "jobs/command.h"
#include "jobs/ledger.h"
#include "jobs/sweep.h"
#include "run_limits.h"
#include "services.h"

#define LONGEST_PAUSE_MS 20
/* Whoever is left this long after SIGKILL is stuck in the kernel, and is the host's to wait for. */
#define AFTER_KILL_MS 1000
/* Enough to save some work, and too little to be worth ignoring SIGTERM for. */
#define CPU_PAST_BUDGET_MS 500

static bool has_children(void)
{
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static bool has_running_commands(const struct runner *runner)
{
    const struct job *job;

    LIST_FOREACH (job, &runner->jobs, link)
        if (job->record && !job_has_ended(job))
            return true;
    return false;
}

static void conclude(struct runner *runner)
{
    auto_buf struct buf commands = {0};
    struct job *job = runner->shutdown.job;

    runner->shutdown.job = NULL;
    ledger_put_unread(runner, &commands);
    job_end_with_bytes(job, buf_span(&commands));
}

static void look(void *owner)
{
    struct runner *runner = owner;
    struct shutdown *shutdown = &runner->shutdown;
    uint64_t now = clock_monotonic_ms();

    if ((!has_children() && !has_running_commands(runner)) ||
        now >= shutdown->kill_at_ms + AFTER_KILL_MS) {
        conclude(runner);
        return;
    }
    if (shutdown->kill_at_cpu_ms && limits_cpu_used_ms(runner) >= shutdown->kill_at_cpu_ms)
        shutdown->kill_at_ms = MIN(shutdown->kill_at_ms, now);
    if (now >= shutdown->kill_at_ms)
        kill(-1, SIGKILL);
    else if (shutdown->looks > 0)
        sweep_hang_up_prompts();
    shutdown->looks++;
    timer_start(&shutdown->next_look, MIN(shutdown->looks, LONGEST_PAUSE_MS));
}

struct job *shutdown_begin(struct runner *runner, uint64_t grace_ms, enum runner_ending ending)
{
    struct shutdown *shutdown = &runner->shutdown;
    struct job *job;

    if (shutdown->job)
        return shutdown->job;
    *shutdown = (struct shutdown){
        .job = job_new(runner, NULL, NULL),
        .next_look = timer_make(&runner->loop, look, runner),
        .kill_at_ms = clock_monotonic_ms() + MIN(grace_ms, UINT32_MAX),
        .kill_at_cpu_ms =
            ending == ENDED_BUDGET ? limits_cpu_used_ms(runner) + CPU_PAST_BUDGET_MS : 0,
    };
    LIST_FOREACH (job, &runner->jobs, link) {
        job_stop_awaiting_reader(job);
        if (job->command)
            command_note_shutdown(job->command, ending);
    }
    /* Keepers block SIGTERM. A stopped process could not act on it. */
    services_stop_all_processes(runner);
    kill(-1, SIGCONT);
    timer_start(&shutdown->next_look, 0);
    return shutdown->job;
}
