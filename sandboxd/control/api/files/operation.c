#include "api/files/operation.h"

#include <sys/param.h>

#include "sandbox/capture.h"

#define INPUT_WINDOW (256 * KiB)
#define MAX_COMPLAINT 640
#define TIME_LIMIT_MS (10 * 60 * 1000) /* for those that do not wait for the caller */

/* What a caller is told for the tool's errno values, which are all that the sandbox controls. */
static const struct cause {
    int reported, code;
    const char *remedy;
} causes[] = {
    {.reported = ENOENT, FILE_NOT_FOUND},
    {.reported = EISDIR, FILE_WRONG_TYPE},
    {.reported = ENOTDIR, FILE_WRONG_TYPE},
    {.reported = EINVAL, EINVAL},
    {.reported = EBADMSG, EINVAL},
    {.reported = ENAMETOOLONG, EINVAL},
    {.reported = ELOOP, EINVAL},
    {.reported = EACCES, EACCES, "name a user who may, such as root"},
    {.reported = EPERM, EACCES, "name a user who may, such as root"},
    {.reported = EROFS, EACCES},
    {.reported = EEXIST, EEXIST},
    {.reported = E2BIG, E2BIG},
    {.reported = EFBIG, E2BIG},
    {.reported = ENOSPC,
     ENOSPC,
     "remove some of the sandbox's files, or make one with a larger disk"},
    {.reported = EDQUOT, ENOSPC},
    {.reported = EAGAIN, EBUSY, "end some of the sandbox's processes"},
    {.reported = 0, EBUSY},
};

/* Those that take files out or change them. */
static const char *const events[FILES_VERBS] = {
    [FILES_READ] = "file.downloaded", [FILES_PACK] = "file.downloaded",
    [FILES_WRITE] = "file.uploaded",  [FILES_EXTRACT] = "file.uploaded",
    [FILES_MOVE] = "file.moved",      [FILES_REMOVE] = "file.removed",
};

static bool is_complete(const struct file_operation *operation)
{
    if (operation->verb == FILES_READ)
        return operation->is_bare && operation->bytes_left == 0;
    return operation->verb == FILES_LIST || operation->entries_left == 0;
}

/* It comes before any handler, while the sandbox is sure to exist. */
static void record(struct file_operation *operation, bool has_succeeded)
{
    if (operation->entry && operation->job.sent)
        registry_record(operation->entry,
                        (struct activity_event){.kind = events[operation->verb],
                                                .caller = operation->caller,
                                                .user = operation->user,
                                                .outcome = has_succeeded ? "ok" : "error",
                                                .detail = operation->paths,
                                                .bytes = operation->moved});
    free(operation->caller);
    free(operation->user);
    free(operation->paths);
    operation->caller = operation->user = operation->paths = NULL;
    operation->entry = NULL;
}

void file_operation_close(struct file_operation *operation)
{
    /* A caller who has the last byte of a file need not wait for the tool to exit. */
    record(operation, operation->verb == FILES_READ && is_complete(operation));
    job_close(&operation->job);
    buf_free(&operation->frames);
    buf_free(&operation->complaint);
}

static int senseless(struct err *e)
{
    return err_set(e, EBUSY,
                   "the answer makes no sense; something in the sandbox has tampered with it");
}

static bool take_content(struct file_operation *operation, struct wire_frame *frame)
{
    uint64_t size = wire_get_u64(frame), offset = wire_get_u64(frame), length = wire_get_u64(frame);

    if (frame->bad || size > INT64_MAX || offset > size || length > size - offset)
        return false;
    operation->is_bare = true;
    operation->bytes_left = length;
    operation->handlers->content(operation, size, offset, length);
    return true;
}

static bool take_frame(struct file_operation *operation, struct wire_frame *frame)
{
    const struct file_handlers *handlers = operation->handlers;

    if (frame->type == FILES_CONTENT && operation->verb == FILES_READ)
        return take_content(operation, frame);
    if (frame->type == FILES_ENTRY && operation->entries_left) {
        struct files_entry entry;

        files_entry_get(frame, &entry);
        operation->entries_left--;
        if (!frame->bad)
            handlers->entry(operation, &entry);
    } else if (frame->type == FILES_MORE && operation->verb == FILES_LIST) {
        handlers->more(operation, wire_get_text(frame));
    } else if (frame->type == FILES_EVENT && operation->verb == FILES_WATCH) {
        uint32_t event = wire_get_u32(frame);
        const char *path = wire_get_text(frame);
        bool is_directory = wire_get_u32(frame);

        frame->bad |= event >= FILES_EVENTS;
        if (!frame->bad)
            handlers->event(operation, (enum files_event)event, path, is_directory);
    } else {
        return false;
    }
    return !frame->bad;
}

static bool take_output(struct file_operation *operation, struct span bytes)
{
    struct buf *frames = &operation->frames;
    struct wire_frame frame;

    if (bytes.size > operation->bytes_left)
        return false;
    operation->bytes_left -= bytes.size;
    if (operation->is_bare) {
        operation->moved += bytes.size;
        if (bytes.size)
            operation->handlers->bytes(operation, bytes);
        return true;
    }

    buf_add(frames, bytes.data, bytes.size);
    struct span rest = buf_span(frames);
    for (int found; (found = wire_next(rest, FILES_MAX_FRAME, &frame));) {
        if (found < 0 || !take_frame(operation, &frame))
            return false;
        rest = span_after(rest, frame.size);
        if (operation->is_bare)
            return take_output(operation, rest);
    }
    buf_consume(frames, frames->size - rest.size);
    return true;
}

static void on_output(struct job *job, int stream, struct span bytes)
{
    struct file_operation *operation = CONTAINER_OF(job, struct file_operation, job);
    struct err e = {0};

    if (stream == STDERR_FILENO) {
        buf_add(&operation->complaint, bytes.data,
                MIN(bytes.size, MAX_COMPLAINT - operation->complaint.size));
    } else if (!take_output(operation, bytes)) {
        senseless(&e);
        record(operation, false);
        job_close(job);
        operation->handlers->done(operation, &e);
    }
}

static void on_input_taken(struct job *job)
{
    struct file_operation *operation = CONTAINER_OF(job, struct file_operation, job);

    operation->input_on_way = 0;
    if (operation->handlers->wants_input)
        operation->handlers->wants_input(operation);
}

static int judge(const struct file_operation *operation, const struct job_outcome *outcome,
                 struct err *e)
{
    const struct cause *cause = causes;

    if (job_outcome_check(outcome, e) == 0)
        return is_complete(operation) ? 0 : senseless(e);
    if (outcome->end == JOB_REFUSED && outcome->code == FAILED_CONFLICT)
        err_recode(e, EBUSY);
    if (outcome->end == JOB_REFUSED || outcome->end == JOB_LOST)
        return -1;
    if (outcome->end != JOB_EXITED) {
        err_recode(e, outcome->end == JOB_TIMED_OUT ? ETIME : EBUSY);
        return err_wrap(e, "the file operation did not finish");
    }
    while (cause->reported && cause->reported != (int)outcome->code)
        cause++;
    err_set(e, cause->code, "%s", buf_text(&operation->complaint));
    return cause->remedy ? err_remedy(e, "%s", cause->remedy) : -1;
}

static void on_finished(struct job *job, const struct job_outcome *outcome)
{
    struct file_operation *operation = CONTAINER_OF(job, struct file_operation, job);
    struct err e = {0};
    bool has_succeeded = judge(operation, outcome, &e) == 0;

    record(operation, has_succeeded);
    operation->handlers->done(operation, has_succeeded ? NULL : &e);
}

void file_operation_start(struct file_operation *operation, const struct file_handlers *handlers,
                          struct sandbox *sandbox, const char *caller, const char *user,
                          const struct files_request *request)
{
    enum files_verb verb = request->verb;
    bool takes_input = verb == FILES_WRITE || verb == FILES_EXTRACT;
    bool streams = verb == FILES_READ || verb == FILES_PACK || verb == FILES_WATCH;
    bool has_entry =
        verb == FILES_STAT || verb == FILES_WRITE || verb == FILES_MKDIR || verb == FILES_MOVE;
    bool is_absolute = *request->path == '/' && (verb != FILES_MOVE || *request->other == '/');
    struct command_spec command = {
        .user = user,
        /* The working directory may have gone, or be closed to this user. */
        .directory = is_absolute ? "/" : NULL,
        .from_home = request->flags & FILES_FROM_HOME,
        .flags = EXEC_LAYER_TOOL | EXEC_TRANSIENT | (takes_input ? EXEC_INPUT : 0),
        .timeout_ms = takes_input || streams ? 0 : TIME_LIMIT_MS,
    };
    char id[ID_LENGTH + 1];

    *operation = (struct file_operation){
        .handlers = handlers,
        .verb = verb,
        /* A watch moves no files, and would keep a spent sandbox running. */
        .job = {.output = on_output,
                .input_taken = on_input_taken,
                .finished = on_finished,
                .despite_budget = verb != FILES_WATCH},
        .is_bare = verb == FILES_PACK,
        .bytes_left = streams ? UINT64_MAX : FILES_MAX_LISTING + 2 * FILES_MAX_FRAME,
        .entries_left = verb == FILES_LIST ? request->limit : has_entry,
    };
    if (events[verb]) {
        operation->entry = sandbox->owner;
        operation->caller = mem_strdup(caller);
        operation->user = mem_strdup(user ?: sandbox_default_user(sandbox));
        operation->paths = verb == FILES_MOVE
                               ? mem_printf("%s to %s", request->path, request->other)
                               : mem_strdup(request->path);
    }
    id_generate(id);
    files_request_put(&command.argv, request);
    job_run_command(&operation->job, sandbox, id, &command);
    strings_free(&command.argv);
}

bool file_operation_send(struct file_operation *operation, struct span bytes)
{
    job_send_input(&operation->job, bytes);
    operation->moved += bytes.size;
    operation->input_on_way += bytes.size;
    return operation->input_on_way < INPUT_WINDOW;
}

void file_operation_end_input(struct file_operation *operation)
{
    job_end_input(&operation->job);
}

void file_operation_pause(struct file_operation *operation, bool paused)
{
    job_pause_output(&operation->job, paused);
}
