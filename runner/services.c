#include "services.h"

#include <dirent.h>
#include <signal.h>
#include <sys/param.h>

#include "base/backoff.h"
#include "base/io.h"
#include "jobs/ledger.h"
#include "protocol/exit_status.h"
#include "service_check.h"

#define FIRST_PAUSE_MS 100
#define MOST_DOUBLINGS 9
/* After running for this long, it is started again as quickly as the first time. */
#define STABLE_MS 10000
#define REPORTED_OUTPUT KiB

struct service {
    struct runner *runner;
    char *id, *label;
    struct context context;
    struct strings argv;
    uint32_t restart, stop_signal;
    uint64_t ready_within_ms; /* 0 if nobody waits for its check */
    struct service_check check;

    struct reader reader; /* holds the job of its latest start */
    struct timer wake, next_start, deadline;
    enum service_state state;
    enum service_wait wait;
    enum service_health told_health;
    uint32_t restarts, failures, quick_ends;
    uint64_t started_ms;
    struct buf last_end; /* a job's last frame */
};

static void put_state(const struct service *service, struct buf *out)
{
    auto_buf struct buf fields = {0};

    wire_put_text(&fields, service->id);
    wire_put_u32(&fields, service->state);
    wire_put_u32(&fields, service->check.health);
    wire_put_u32(&fields, service->wait);
    wire_put_u32(&fields, service->restarts);
    wire_put_u32(&fields, service->failures);
    wire_put_bytes(&fields, (struct span){buf_text(&service->last_end), service->last_end.size});
    for (size_t stream = 0; stream < JOB_STREAMS; stream++)
        job_put_output(service->reader.job, stream, REPORTED_OUTPUT, &fields);
    wire_put_bytes(out, buf_span(&fields));
}

static void answer(struct services *services)
{
    auto_buf struct buf states = {0};
    struct job *news = services->news;

    if (!news)
        return;
    wire_put_u64(&states, services->number);
    for (size_t i = 0; i < services->count; i++)
        put_state(&services->all[i], &states);
    services->news = NULL;
    job_end_with_bytes(news, buf_span(&states));
}

static void announce(struct service *service)
{
    service->told_health = service->check.health;
    service->runner->services.number++;
    answer(&service->runner->services);
}

static void end_wait(struct service *service, enum service_wait how)
{
    timer_stop(&service->deadline);
    if (service->wait == WAIT_PENDING)
        service->wait = service->ready_within_ms ? how : WAIT_OVER;
}

static void on_deadline(void *owner)
{
    end_wait(owner, WAIT_FAILED);
    announce(owner);
}

/* The new job goes on with the old one's output, so that a crash can be read after the restart. */
static void replace_job(struct service *service)
{
    struct job *old = service->reader.job;

    if (old)
        job_release(old);

    struct job *job = job_new(service->runner, service->id, NULL);
    for (size_t stream = 0; old && stream < JOB_STREAMS; stream++) {
        job->output[stream] = old->output[stream];
        old->output[stream].pages = (struct pages){0};
    }
    reader_detach(&service->reader);
    reader_attach(&service->reader, job);
}

static void start(void *owner)
{
    struct service *service = owner;
    const struct command_request request = {.argv = service->argv,
                                            .flags = EXEC_LISTED | EXEC_BACKGROUND | EXEC_LASTING,
                                            .label = service->label,
                                            .note = ""};

    service->restarts += service->reader.job != NULL;
    service->state = SERVICE_STARTING;
    service->started_ms = clock_monotonic_ms();
    replace_job(service);
    ledger_add(service->reader.job, &request, service->context.user);
    command_start(service->reader.job, &service->context, &request);
    check_begin(&service->check, service->runner, &service->context, &service->wake);
}

static void plan_restart(struct service *service)
{
    const struct job *job = service->reader.job;

    /* What it left behind may hold its port or its lock. */
    if (job->stop)
        job->stop(job->worker);
    if (clock_monotonic_ms() - service->started_ms >= STABLE_MS)
        service->quick_ends = 0;

    uint64_t pause_ms = backoff_ms(FIRST_PAUSE_MS, service->quick_ends++, MOST_DOUBLINGS);
    service->state = SERVICE_RESTARTING;
    timer_start(&service->next_start, MIN(pause_ms, SERVICE_LONGEST_PAUSE_MS));
}

static void note_end(struct service *service)
{
    const struct job *job = service->reader.job;
    struct wire_frame last = {0};

    buf_free(&service->last_end);
    buf_add(&service->last_end, job->outcome.data, job->outcome.size);
    wire_next(buf_span(&service->last_end), RUNNER_MAX_REPLY, &last);

    bool has_run = last.type == RUNNER_ENDED;
    uint32_t ending = wire_get_u32(&last), status = wire_get_u32(&last);
    bool has_exited = has_run && ending == ENDED_EXIT, has_failed = !has_exited || status != 0;

    if (service->runner->services.are_stopping || (has_run && ending == ENDED_KILLED)) {
        service->state = SERVICE_STOPPED;
        /* The rest of its processes were spared SIGTERM while it had its own signal. */
        if (service->stop_signal != SIGTERM && job->pid && ending != ENDED_KILLED)
            kill(-job->pid, SIGTERM);
    } else if (service->restart == RESTART_ALWAYS ||
               (service->restart == RESTART_ON_FAILURE && has_failed)) {
        plan_restart(service);
    } else {
        service->state = has_failed ? SERVICE_FAILED : SERVICE_EXITED;
    }
    service->failures += has_failed && service->state != SERVICE_STOPPED;
    /* One that exits with 0 may have put a server in the background, which has yet to be ready. */
    if (service->state == SERVICE_EXITED && service->ready_within_ms)
        return;
    check_end(&service->check);

    bool cannot_run =
        !has_run || (has_exited && (status == EXIT_NOT_FOUND || status == EXIT_NOT_EXECUTABLE));
    if (service->state != SERVICE_RESTARTING || cannot_run || !service->ready_within_ms)
        end_wait(service, WAIT_FAILED);
}

static void advance(void *owner)
{
    struct service *service = owner;
    const struct job *job = service->reader.job;
    enum service_state before = service->state;
    bool is_ready = service->ready_within_ms ? service->check.health == HEALTH_GOOD : job->pid != 0;

    if (is_ready)
        end_wait(service, WAIT_OVER);
    if (before <= SERVICE_RUNNING && job_has_ended(job))
        note_end(service);
    else if (before == SERVICE_STARTING && is_ready)
        service->state = SERVICE_RUNNING;
    if (service->state != before || service->check.health != service->told_health)
        announce(service);
}

static bool read_service(struct service *service, struct span bytes)
{
    struct wire_frame fields = {.rest = bytes};

    service->id = mem_strdup(wire_get_text(&fields));
    service->label = mem_strdup(wire_get_text(&fields));
    context_get(&fields, &service->context);
    wire_get_strings(&fields, &service->argv);
    service->restart = wire_get_u32(&fields);
    service->stop_signal = wire_get_u32(&fields);
    service->ready_within_ms = wire_get_u64(&fields);
    check_get(&service->check, &fields);
    if (!fields.bad && *service->id && service->argv.count)
        return true;
    free(service->id);
    free(service->label);
    context_free(&service->context);
    strings_free(&service->argv);
    strings_free(&service->check.argv);
    return false;
}

void services_start(struct runner *runner, struct wire_frame *frame)
{
    struct services *services = &runner->services;
    uint32_t count = wire_get_u32(frame);

    frame->bad |= count > RUNNER_MAX_SERVICES;
    if (frame->bad || !count || services->all || services->are_stopping)
        return;
    services->all = mem_resize(NULL, count, sizeof *services->all);
    for (; services->count < count; services->count++) {
        struct service *service = &services->all[services->count];

        *service = (struct service){.runner = runner,
                                    .reader.wake = &service->wake,
                                    .wake = timer_make(&runner->loop, advance, service),
                                    .next_start = timer_make(&runner->loop, start, service),
                                    .deadline = timer_make(&runner->loop, on_deadline, service)};
        if (!read_service(service, wire_get_bytes(frame))) {
            frame->bad = true;
            return;
        }
        if (service->ready_within_ms)
            timer_start(&service->deadline, service->ready_within_ms);
        start(service);
    }
}

void services_await(struct runner *runner, struct reader *reader, uint64_t known)
{
    struct services *services = &runner->services;

    if (!services->news)
        services->news = job_new(runner, NULL, NULL);
    reader_attach(reader, services->news);
    if (known != services->number || (!services->count && !known)) {
        services->number += !services->number;
        answer(services);
    }
}

/* Its main process, if that runs and has a stop signal of its own; or else 0. */
static pid_t find_particular(const struct service *service)
{
    const struct job *job = service->reader.job;

    return service->stop_signal != SIGTERM && !job_has_ended(job) && !job->is_ending ? job->pid : 0;
}

/* A service's main process leads a session, so that tells whose a process is. */
static void terminate_others(const struct services *services, DIR *proc)
{
    for (const struct dirent *item; (item = readdir(proc));) {
        pid_t pid = (pid_t)strtol(item->d_name, NULL, 10), session = pid > 1 ? getsid(pid) : -1;
        bool is_spared = session < 0;

        for (size_t i = 0; session > 0 && i < services->count; i++)
            is_spared |= session == find_particular(&services->all[i]);
        if (!is_spared)
            kill(pid, SIGTERM);
    }
}

void services_stop_all_processes(struct runner *runner)
{
    struct services *services = &runner->services;
    bool has_particular = false;

    services->are_stopping = true;
    for (size_t i = 0; i < services->count; i++) {
        struct service *service = &services->all[i];
        pid_t main = find_particular(service);

        timer_stop(&service->next_start);
        check_end(&service->check);
        end_wait(service, WAIT_OVER);
        if (service->state == SERVICE_RESTARTING)
            service->state = SERVICE_STOPPED;
        if (main)
            kill(main, (int)service->stop_signal);
        has_particular |= main != 0;
    }

    DIR *proc = has_particular ? opendir("/proc") : NULL;
    if (proc) {
        terminate_others(services, proc);
        closedir(proc);
    } else {
        kill(-1, SIGTERM);
    }
}
