/* A build from a script. */
#include <sys/wait.h>

#include "image_build.h"
#include "protocol/exit_status.h"

/* The script is one argument of the shell's, and the kernel takes 128 KiB for that. */
#define MAX_SCRIPT (120 * KiB)

struct scripted_build {
    struct build build;
    const struct build_job *job;
    struct command_spec command;
};

static int make_command(struct span script, struct command_spec *command, struct err *e)
{
    const struct span text = text_without_byte_order_mark(script);
    auto_buf struct buf strict = {0};

    if (script.size > MAX_SCRIPT)
        return err_set(
            e, EFBIG, "the script has more than 120KiB; bring data in through the policy's mounts");
    if (text.size == 0)
        return err_set(e, EINVAL, "the script is empty");
    if (memchr(text.data, '\0', text.size))
        return err_set(e, EINVAL, "the script is UTF-16 or not text; save it as UTF-8");

    /* On the first line, so that the shell's line numbers stay true. */
    buf_add_text(&strict, "set -e; ");
    text_add_with_plain_line_ends(&strict, text);
    command_from_shell_text(&command->argv, "", strict.data);
    command->user = "root";
    return 0;
}

static int run_script(struct build *build, const struct image *base, int launcher, const char *id,
                      struct err *e)
{
    struct scripted_build *script = CONTAINER_OF(build, struct scripted_build, build);
    struct image image = *base;
    pid_t child = fork();
    int status;

    if (child == 0)
        _exit(build_supervise(script->job, &(struct sandbox_host){0}, &image, &script->command,
                              launcher, id));
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return err_sys(e, "run the script");
    if (status == 0)
        return 0;
    return err_set(e, PROGRAM_FAILED, "the script ended with status %d", EXIT_OF_WAIT(status));
}

int build_script(const struct build_job *job, struct err *e)
{
    const struct builder_order *asked = job->asked;
    struct scripted_build script = {{.base = asked->base ?: job->policy->image,
                                     .find_base = job->find_base,
                                     .env = asked->env,
                                     .directory = asked->directory,
                                     .run = run_script},
                                    job,
                                    {.timeout_ms = asked->timeout_ms}};

    if (!asked->base && job->policy->snapshot)
        return err_set(e, EINVAL,
                       "the policy starts from a snapshot; name a base image with --from");
    build_strip_policy(job->policy);

    int result = make_command(buf_span(&asked->script), &script.command, e)
                     ?: image_build(&job->order, &script.build, e);
    command_spec_free(&script.command);
    return result;
}
