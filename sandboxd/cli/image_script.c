/* `sandboxd image build` with a script. */
#include <fcntl.h>
#include <sys/wait.h>

#include "image_build.h"
#include "protocol/exit_status.h"
#include "store_images.h"

/* The script is one argument of the shell's, and the kernel takes 128 KiB for that. */
#define MAX_SCRIPT (120 * KiB)

struct scripted_build {
    struct build build;
    struct policy *policy;
    struct command_spec *command;
};

static int read_script(struct build_flags *job, struct err *e)
{
    auto_buf struct buf script = {0};
    auto_buf struct buf strict = {0};

    if (job->script)
        buf_add_text(&script, job->script);
    else if ((job->source ? io_read_file(AT_FDCWD, job->source, MAX_SCRIPT, &script)
                          : io_read_all(STDIN_FILENO, MAX_SCRIPT, &script)) < 0)
        return errno == EFBIG
                   ? err_set(e, EFBIG,
                             "the script has more than 120KiB; bring data in through "
                             "the policy's mounts")
                   : err_sys(e, "cannot read %s", job->source ? job->source : "the script");

    struct span text = text_without_byte_order_mark(buf_span(&script));
    if (text.size == 0)
        return err_set(e, EINVAL, "the script is empty");
    if (memchr(text.data, '\0', text.size))
        return err_set(e, EINVAL, "the script is UTF-16 or not text; save it as UTF-8");

    /* On the first line, so that the shell's line numbers stay true. */
    buf_add_text(&strict, "set -e; ");
    text_add_with_plain_line_ends(&strict, text);
    command_from_shell_text(&job->command.argv, "", strict.data);
    job->command.user = "root";
    return 0;
}

static int run_script(struct build *build, const struct image *base, int launcher, const char *id,
                      struct err *e)
{
    const struct scripted_build *job = CONTAINER_OF(build, struct scripted_build, build);
    struct image image = *base;
    pid_t child = fork();
    int status;

    if (child == 0)
        _exit(build_supervise(&(struct sandbox_host){0}, job->policy, &image, job->command,
                              launcher, id));
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return err_sys(e, "run the script");
    if (status == 0)
        return 0;
    return err_set(e, PROGRAM_FAILED, "the script ended with status %d", EXIT_OF_WAIT(status));
}

int build_script(struct build_flags *flags, struct err *e)
{
    struct scripted_build job = {{.find_base = store_images_find,
                                  .env = flags->env,
                                  .directory = flags->directory,
                                  .run = run_script},
                                 build_policy(flags, e),
                                 &flags->command};

    if (!job.policy)
        return -1;
    job.build.base = job.policy->image;

    int result = job.policy->snapshot ? err_set(e, EINVAL, "the policy starts from a snapshot; name a base image with --from")
                                      : read_script(flags, e) ?: image_build(&flags->order, &job.build, e);
    policy_free(job.policy);
    return result;
}
