#include "api/commands/commands.h"

#include "base/text.h"

void command_start(struct job *job, struct sandbox *sandbox, const char *id,
                   const struct command_spec *spec)
{
    auto_free char *name = command_job_name(id);
    auto_free char *label = command_label(&spec->argv);
    struct command_spec listed = *spec;

    listed.label = label;
    listed.flags |= EXEC_LISTED;
    job_run_command(job, sandbox, name, &listed);
}

static int refuse_unknown(const char *id, struct err *e)
{
    return err_set(e, ENOENT,
                   "the sandbox has no command \"%.70s\": it forgets old ones; `sandboxd ps -a` "
                   "lists the rest",
                   id);
}

int command_refuse_unknown(const struct sandbox *sandbox, const char *id, struct err *e)
{
    if (sandbox_is_live(sandbox))
        return refuse_unknown(id, e);
    return err_set(e, ENOENT, "there is no command \"%.70s\": %s", id,
                   sandbox->reason ? sandbox->reason->text : "the sandbox is not running");
}

int command_check(const struct sandbox *sandbox, const char *id, struct err *e)
{
    return sandbox_is_live(sandbox) && name_valid(id) ? 0 : command_refuse_unknown(sandbox, id, e);
}

bool command_is_unknown(const struct job_outcome *outcome)
{
    return outcome->end == JOB_REFUSED && outcome->code == FAILED_UNKNOWN_JOB;
}

void command_attach(struct job *job, struct sandbox *sandbox, const char *id,
                    const uint64_t offsets[2], enum runner_interest interest)
{
    auto_free char *name = command_job_name(id);

    job->for_this_run = true;
    job_attach_at(job, sandbox, name, offsets, interest);
}

void command_ask(struct job *job, struct sandbox *sandbox, enum runner_frame type, const char *id,
                 struct span fields)
{
    auto_free char *name = command_job_name(id);

    job->for_this_run = true;
    job_ask(job, sandbox, type, name, fields);
}

struct err command_failure(const char *id, const struct job_outcome *outcome)
{
    struct err e = outcome->error;

    if (command_is_unknown(outcome))
        refuse_unknown(id, &e);
    else if (outcome->end == JOB_REFUSED && outcome->code == FAILED_CONFLICT)
        err_recode(&e, EBUSY);
    else if (!e.code)
        err_set(&e, EPROTO, "the sandbox's runner gave an answer that makes no sense");
    return e;
}
