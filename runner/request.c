#include "request.h"

#include <limits.h>
#include <sys/param.h>

#include "base/units.h"
#include "jobs/command.h"
#include "jobs/ledger.h"
#include "jobs/oom.h"
#include "jobs/task.h"
#include "port.h"
#include "run_limits.h"
#include "services.h"
#include "shutdown.h"
#include "tools/bash.h"

#define MAX_JOBS 256
#define MAX_THREAD_ID 256
/* Twice what the kernel usually lets a program's arguments and environment be. */
#define MAX_PLAIN_REQUEST (4 * MiB)

/* On failure, the connection gets RUNNER_FAILED. */
typedef int handler(struct request *request, struct failure *failure);

/* If the runner is what fills the memory, the kernel ends the whole sandbox. */
static uint64_t size_limit(uint32_t type)
{
    return type == RUNNER_TOOL ? MAX(MAX_PLAIN_REQUEST, oom_memory_limit() / 4) : MAX_PLAIN_REQUEST;
}

bool request_fits(uint32_t type, size_t size)
{
    return size <= MAX_PLAIN_REQUEST || size <= size_limit(type);
}

static int check_fields(const struct request *request, struct err *e)
{
    if (request->cut)
        return err_set(e, E2BIG, "the request is larger than the %s that this sandbox accepts; %s",
                       size_format_roughly(size_limit(request->frame.type)).text,
                       "send the data in smaller parts");
    if (request->frame.bad)
        return err_set(e, EPROTO, "malformed request of type %u", request->frame.type);
    return 0;
}

static const char *get_id(struct wire_frame *frame)
{
    const char *id = wire_get_text(frame);

    frame->bad |= !*id || strlen(id) > RUNNER_MAX_JOB_ID;
    return id;
}

static const char *get_thread(struct wire_frame *frame)
{
    const char *thread = wire_get_text(frame);

    frame->bad |= strlen(thread) > MAX_THREAD_ID;
    return thread;
}

static struct winsize get_size(struct wire_frame *frame)
{
    uint32_t rows = wire_get_u32(frame);
    uint32_t columns = wire_get_u32(frame);

    return (struct winsize){.ws_row = (unsigned short)MIN(rows, USHRT_MAX),
                            .ws_col = (unsigned short)MIN(columns, USHRT_MAX)};
}

/* To be called after the last field has been read. */
static struct job *known_job(struct request *request, const char *id, struct failure *failure)
{
    if (check_fields(request, &failure->err) < 0)
        return NULL;
    struct job *job = job_find(request->runner, id);
    if (!job) {
        failure->kind = FAILED_UNKNOWN_JOB;
        (void)err_set(&failure->err, ENOENT,
                      "no job '%s': it was released, or the sandbox has restarted since", id);
    }
    return job;
}

static struct command *known_command(struct request *request, const char *id,
                                     struct failure *failure)
{
    const struct job *job = known_job(request, id, failure);

    if (job && !job->command)
        (void)err_set(&failure->err, EINVAL, "job '%s' is not a command that has started", id);
    return job ? job->command : NULL;
}

static struct job *answer_with_job(struct request *request, const char *id, const char *tool)
{
    struct job *job = job_new(request->runner, id, tool);

    reader_attach(request->reader, job);
    return job;
}

static bool attach_if_known(struct request *request, const char *id)
{
    struct job *job = job_find(request->runner, id);

    if (job)
        reader_attach(request->reader, job);
    return job != NULL;
}

static int check_room_for_job(const struct runner *runner, struct err *e)
{
    struct job *job;

    if (runner->job_count - runner->ledger.ended_count < MAX_JOBS)
        return 0;
    /* Those whose callers have left can then end, and make room for the next request. */
    LIST_FOREACH (job, &runner->jobs, link)
        if (TAILQ_EMPTY(&job->readers))
            job_stop_awaiting_reader(job);
    return err_set(
        e, EAGAIN,
        "the sandbox already has %d commands and tool calls; wait for some, or kill them",
        MAX_JOBS);
}

static int serve_prepare(struct request *request, struct failure *failure)
{
    auto_context context = {0};

    context.user = mem_strdup(wire_get_text(&request->frame));
    context.directory = mem_strdup(wire_get_text(&request->frame));
    bool refuses_root = request->frame.rest.size && wire_get_u32(&request->frame);
    if (check_fields(request, &failure->err) < 0)
        return -1;
    task_start_prepare(answer_with_job(request, NULL, NULL), &context, refuses_root);
    return 0;
}

static int serve_signal(struct request *request, struct failure *failure)
{
    const char *id = get_id(&request->frame);
    uint32_t signal = wire_get_u32(&request->frame);
    struct command *command = known_command(request, id, failure);

    return command ? command_signal(command, signal, &failure->err) : -1;
}

static int serve_kill(struct request *request, struct failure *failure)
{
    const struct job *job = known_job(request, get_id(&request->frame), failure);

    if (!job)
        return -1;
    if (job->stop)
        job->stop(job->worker);
    return 0;
}

static int serve_resize(struct request *request, struct failure *failure)
{
    const char *id = get_id(&request->frame);
    struct winsize size = get_size(&request->frame);
    struct command *command = known_command(request, id, failure);

    return command ? command_resize(command, size, &failure->err) : -1;
}

/* An unknown job is no error, so that the host can repeat a request whose answer it missed. */
static int serve_release(struct request *request, struct failure *failure)
{
    struct job *job = job_find(request->runner, get_id(&request->frame));

    if (check_fields(request, &failure->err) < 0)
        return -1;
    if (job)
        job_release(job);
    return 0;
}

static int serve_close_shell(struct request *request, struct failure *failure)
{
    const char *thread = get_thread(&request->frame);

    if (check_fields(request, &failure->err) < 0)
        return -1;
    bash_close(answer_with_job(request, NULL, NULL), thread);
    return 0;
}

static int serve_connect(struct request *request, struct failure *failure)
{
    uint32_t ip_version = wire_get_u32(&request->frame);
    uint32_t port = wire_get_u32(&request->frame);

    request->frame.bad |= port > UINT16_MAX;
    if (check_fields(request, &failure->err) < 0)
        return -1;
    return port_pass_socket(request->socket, ip_version, (uint16_t)port, &failure->err);
}

static void command_request_free(struct command_request *command)
{
    strings_free(&command->argv);
}

static int serve_exec(struct request *request, struct failure *failure)
{
    __attribute__((cleanup(command_request_free))) struct command_request command = {0};
    auto_context context = {0};
    struct wire_frame *frame = &request->frame;
    const char *id = get_id(frame);

    context_get(frame, &context);
    wire_get_strings(frame, &command.argv);
    command.flags = wire_get_u32(frame);
    command.timeout_ms = wire_get_u64(frame);
    command.size = get_size(frame);
    command.input = wire_get_bytes(frame);
    command.label = wire_get_text(frame);
    command.note = wire_get_text(frame);
    if (check_fields(request, &failure->err) < 0)
        return -1;
    if (command.argv.count == 0)
        return err_set(&failure->err, EINVAL, "the command is empty; name a program");
    if (!attach_if_known(request, id)) {
        if (check_room_for_job(request->runner, &failure->err) < 0)
            return -1;

        struct job *job = answer_with_job(request, id, NULL);
        if (command.flags & EXEC_LISTED)
            ledger_add(job, &command, context.user);
        command_start(job, &context, &command);
    }
    if ((command.flags & (EXEC_BACKGROUND | EXEC_FOLLOWED)) == EXEC_BACKGROUND)
        reader_narrow(request->reader, INTEREST_ENDING);
    return 0;
}

static int serve_tool(struct request *request, struct failure *failure)
{
    auto_context context = {0};
    struct wire_frame *frame = &request->frame;
    struct err *e = &failure->err;
    struct tool_input input;
    const char *id = get_id(frame);
    bool has_id = !frame->bad;

    context_get(frame, &context);
    const char *thread = get_thread(frame);
    tool_input_get(frame, &input);
    const char *shell_directory = wire_get_text(frame);
    uint32_t max_processes = wire_get_u32(frame);
    /* A call that is merely too large is the model's mistake, so it gets a result. */
    if (check_fields(request, e) < 0 && !(request->cut && has_id))
        return -1;
    if (attach_if_known(request, id))
        return 0;

    bool has_room = check_room_for_job(request->runner, e) == 0;
    struct job *job = answer_with_job(request, has_room ? id : NULL, tool_kind_name(input.tool));
    if (request->cut || !has_room) {
        job_fail(job, FAILED_OTHER, e);
    } else if (input.tool == TOOL_BASH) {
        bash_call(job, thread, shell_directory, max_processes, &context, &input);
    } else {
        pages_share(request->storage, true);
        task_start_file_tool(job, &context, &input);
    }
    return 0;
}

static int serve_attach(struct request *request, struct failure *failure)
{
    const char *id = get_id(&request->frame);

    for (size_t stream = 0; stream < JOB_STREAMS; stream++)
        request->reader->offsets[stream] = wire_get_u64(&request->frame);
    uint32_t interest = wire_get_u32(&request->frame);
    struct job *job = known_job(request, id, failure);
    if (!job)
        return -1;
    reader_attach(request->reader, job);
    reader_narrow(request->reader, interest);
    return 0;
}

static int serve_feed(struct request *request, struct failure *failure)
{
    const char *id = get_id(&request->frame);
    uint64_t offset = wire_get_u64(&request->frame);
    const struct command *command = known_command(request, id, failure);

    if (!command || command_check_offset(command, offset, &failure->err) < 0)
        return -1;
    reader_attach(request->reader, job_find(request->runner, id));
    reader_narrow(request->reader, INTEREST_ENDING);
    request->reader->feeds = true;
    request->reader->input_offset = offset;
    return 0;
}

static void answer_with_bytes(struct request *request, struct span bytes)
{
    size_t begun = wire_begin(request->reply, RUNNER_DONE);

    wire_put_bytes(request->reply, bytes);
    wire_end(request->reply, begun);
}

static int serve_list(struct request *request, struct failure *failure)
{
    const char *id = wire_get_text(&request->frame);
    const struct job *only = *id ? known_job(request, id, failure) : NULL;
    auto_buf struct buf records = {0};

    if (check_fields(request, &failure->err) < 0 || (*id && !only))
        return -1;
    ledger_put(request->runner, only, &records);
    answer_with_bytes(request, buf_span(&records));
    return 0;
}

static int serve_await_background(struct request *request, struct failure *failure)
{
    wire_get_text(&request->frame);
    if (check_fields(request, &failure->err) < 0)
        return -1;
    if (request->runner->ledger.background)
        reader_attach(request->reader, request->runner->ledger.background);
    return 0;
}

static int serve_await_endings(struct request *request, struct failure *failure)
{
    auto_strings struct strings ids = {0};
    auto_buf struct buf endings = {0};

    wire_get_text(&request->frame);
    wire_get_strings(&request->frame, &ids);
    if (check_fields(request, &failure->err) < 0)
        return -1;
    for (size_t i = 0; i < ids.count; i++) {
        const struct job *job = job_find(request->runner, ids.items[i]);

        if (job && !job_has_ended(job))
            continue;
        wire_put_text(&endings, ids.items[i]);
        wire_put_bytes(&endings, job && job->record ? pages_span(&job->outcome) : span_of(""));
    }
    if (endings.size)
        answer_with_bytes(request, buf_span(&endings));
    else
        reader_attach(request->reader, ledger_next_end(request->runner));
    return 0;
}

static int serve_set_limits(struct request *request, struct failure *failure)
{
    limits_set(request->runner, &request->frame);
    return check_fields(request, &failure->err);
}

static int serve_count_own(struct request *request, struct failure *failure)
{
    auto_buf struct buf count = {0};

    wire_get_text(&request->frame);
    if (check_fields(request, &failure->err) < 0)
        return -1;
    wire_put_u32(&count, 1 + bash_process_count(request->runner));
    answer_with_bytes(request, buf_span(&count));
    return 0;
}

static int serve_shut_down(struct request *request, struct failure *failure)
{
    struct runner *runner = request->runner;
    uint64_t grace_ms = wire_get_u64(&request->frame);
    enum runner_ending ending =
        wire_get_u32(&request->frame) == ENDED_BUDGET ? ENDED_BUDGET : ENDED_STOPPED;

    if (check_fields(request, &failure->err) < 0)
        return -1;
    if (grace_ms == RUNNER_KNOWN_GRACE)
        grace_ms = runner->limits.grace_ms;
    reader_attach(request->reader, shutdown_begin(runner, grace_ms, ending));
    return 0;
}

static int serve_services(struct request *request, struct failure *failure)
{
    uint64_t known = wire_get_u64(&request->frame);

    if (!request->cut)
        services_start(request->runner, &request->frame);
    if (check_fields(request, &failure->err) < 0)
        return -1;
    services_await(request->runner, request->reader, known);
    return 0;
}

static int dispatch(struct request *request, struct failure *failure)
{
    static handler *const handlers[] = {
        [RUNNER_PREPARE] = serve_prepare,
        [RUNNER_SIGNAL] = serve_signal,
        [RUNNER_KILL] = serve_kill,
        [RUNNER_RESIZE] = serve_resize,
        [RUNNER_RELEASE] = serve_release,
        [RUNNER_CLOSE_SHELL] = serve_close_shell,
        [RUNNER_EXEC] = serve_exec,
        [RUNNER_TOOL] = serve_tool,
        [RUNNER_ATTACH] = serve_attach,
        [RUNNER_FEED] = serve_feed,
        [RUNNER_LIST] = serve_list,
        [RUNNER_AWAIT_BACKGROUND] = serve_await_background,
        [RUNNER_CONNECT] = serve_connect,
        [RUNNER_AWAIT_ENDINGS] = serve_await_endings,
        [RUNNER_SET_LIMITS] = serve_set_limits,
        [RUNNER_COUNT_OWN] = serve_count_own,
        [RUNNER_SHUT_DOWN] = serve_shut_down,
        [RUNNER_SERVICES] = serve_services,
    };
    uint32_t type = request->frame.type;

    /* A later version only adds requests and fields, so its number alone refuses nothing. */
    request->frame.bad |= wire_get_u32(&request->frame) == 0;
    if (type >= COUNT(handlers) || !handlers[type])
        return err_set(&failure->err, EPROTO,
                       "the sandbox's runner (version %d) does not know requests of type %u; stop "
                       "the sandbox and start it again",
                       RUNNER_VERSION, type);
    return handlers[type](request, failure);
}

void request_serve(struct request *request)
{
    struct failure failure = {.kind = FAILED_OTHER};

    if (dispatch(request, &failure) < 0)
        put_failure(request->reply, failure_kind(failure.kind, &failure.err), failure.err.text);
    else if (!request->reader->job && request->reply->size == 0)
        wire_end(request->reply, wire_begin(request->reply, RUNNER_DONE));
}
