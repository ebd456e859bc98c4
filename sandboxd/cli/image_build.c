/* sandboxd image build */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/text.h"
#include "flags.h"
#include "foreground.h"
#include "image_commands.h"
#include "protocol/layer_tool.h"
#include "state/cgroup_home.h"
#include "store_images.h"

/* The script is one argument of the shell's, and the kernel takes 128 KiB for that. */
#define MAX_SCRIPT (120 * KiB)

static const struct usage usage = {
    .command = "image build",
    .help =
        "Usage: sandboxd image build [FLAGS] NAME [SCRIPT]\n"
        "\n"
        "Runs a shell script as root in a sandbox on another image, and keeps its files as a new\n"
        "one. SCRIPT is a file; without it, the script is read from standard input. It stops at\n"
        "the first command that fails, and then no image is made.\n"
        "\n"
        "  --from IMAGE             the base (default: the policy's image)\n"
        "  -c, --command TEXT       the script itself\n"
        "  -e, --env NAME[=VALUE]   set a variable, for the script and in the new image\n"
        "  -w, --workdir DIR        where the new image's commands start\n"
        "  --timeout DURATION       give up after, say, 90s or 1h30m\n"
        "  --policy NAME|FILE       the script's limits, mounts and network\n"
        "  --cpu N, --memory SIZE, --pids N, --disk SIZE   these override the policy\n"
        "\n"
        "Examples:\n"
        "  sandboxd image build tools --from debian setup.sh\n"
        "  sandboxd image build app -e MODE=test -w /app -c 'echo hello > /etc/motd'\n",
    .letters = "c:e:w:",
    .options = (const struct option[]){SANDBOX_OPTIONS,
                                       {"from", required_argument, NULL, FLAG_IMAGE},
                                       {"command", required_argument, NULL, 'c'},
                                       {"env", required_argument, NULL, 'e'},
                                       {"workdir", required_argument, NULL, 'w'},
                                       {"timeout", required_argument, NULL, FLAG_TIMEOUT},
                                       {0}},
};

struct scripted_build {
    struct build build;
    struct sandbox_flags flags;
    struct policy *policy;
    struct command_spec command;
    const char *text, *file;
};

static void read_flags(int argc, char **argv, struct scripted_build *job)
{
    for (int flag; (flag = cli_next_flag(argc, argv, &usage)) != -1;) {
        if (flag == 'c')
            job->text = optarg;
        else if (flag == 'e')
            flags_add_variable(&job->build.env, optarg, &usage);
        else if (flag == 'w')
            job->build.directory = optarg;
        else if (flag == FLAG_LABEL)
            cli_misuse(&usage, "an image has no labels");
        else if (flag == 'v')
            cli_misuse(&usage, "a build mounts no volume; use a policy with \"mounts\"");
        else if (!sandbox_flags_read(&job->flags, flag, &usage))
            command_flags_read(&job->command, flag, &usage);
    }
    cli_expect_operands(argc, argv, 1, job->text ? 1 : 2, &usage);
    if (optind + 1 < argc && strcmp(argv[optind + 1], "-") != 0)
        job->file = argv[optind + 1];
    if (!job->text && !job->file && isatty(STDIN_FILENO))
        cli_misuse(&usage, "image build needs a script: a file, -c TEXT, or standard input");
    if (job->build.directory && *job->build.directory != '/')
        cli_misuse(&usage, "--workdir needs a path that starts with /");
}

/* To a shell, a carriage return is a part of a word, even where it was saved as a line end. */
static void add_with_plain_line_ends(struct buf *out, struct span text)
{
    bool has_line_feeds = memchr(text.data, '\n', text.size);

    for (size_t i = 0; i < text.size; i++) {
        bool is_return = text.data[i] == '\r';

        if (is_return && (!has_line_feeds || i + 1 == text.size))
            buf_add_text(out, "\n");
        else if (!is_return || text.data[i + 1] != '\n')
            buf_add(out, text.data + i, 1);
    }
}

static int read_script(struct scripted_build *job, struct err *e)
{
    auto_buf struct buf script = {0};
    auto_buf struct buf strict = {0};

    if (job->text)
        buf_add_text(&script, job->text);
    else if ((job->file ? io_read_file(AT_FDCWD, job->file, MAX_SCRIPT, &script)
                        : io_read_all(STDIN_FILENO, MAX_SCRIPT, &script)) < 0)
        return errno == EFBIG ? err_set(e, EFBIG,
                                        "the script has more than 120KiB; bring data in through "
                                        "the policy's mounts")
                              : err_sys(e, "cannot read %s", job->file ? job->file : "the script");

    struct span text = text_without_byte_order_mark(buf_span(&script));
    if (text.size == 0)
        return err_set(e, EINVAL, "the script is empty");
    if (memchr(text.data, '\0', text.size))
        return err_set(e, EINVAL, "the script is UTF-16 or not text; save it as UTF-8");

    /* On the first line, so that the shell's line numbers stay true. */
    buf_add_text(&strict, "set -e; ");
    add_with_plain_line_ends(&strict, text);
    command_from_shell_text(&job->command.argv, "", strict.data);
    job->command.user = "root";
    return 0;
}

/* What prepares a sandbox for its user must not end up in the image. */
static int read_policy(struct scripted_build *job, struct err *e)
{
    struct policy *policy = job->policy = sandbox_flags_policy(&job->flags, e);

    if (!policy)
        return -1;
    if (policy->snapshot)
        return err_set(e, EINVAL,
                       "the policy starts from a snapshot; name a base image with --from");
    free(policy->startup.command);
    free(policy->finish.command);
    policy->startup.command = policy->finish.command = NULL;
    mem_replace(&policy->user, SANDBOX_USER);
    job->build.base = policy->image;
    return 0;
}

static int supervise(struct scripted_build *job, const struct image *base, int launcher,
                     const char *id, pid_t parent)
{
    struct sandbox_host host = {0};
    struct image image = *base;
    struct err e = {0};
    struct sandbox *sandbox = foreground_sandbox(&host, launcher, job->policy, &image, &e);

    if (!sandbox)
        return cli_fail(&e);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return EXIT_OWN_FAILURE;
    memcpy(sandbox->disk_id, id, sizeof sandbox->disk_id);

    int status = foreground_run(sandbox, &job->command);
    /* A server that the script has filled with data has yet to write it out. */
    if (status == 0 && foreground_has_left_processes(sandbox))
        foreground_stop(sandbox);
    private_gateway_finish(&host.gateway);
    return status;
}

static int run_script(struct build *build, const struct image *base, int launcher, const char *id,
                      struct err *e)
{
    pid_t parent = getpid(), child = fork();
    int status;

    if (child == 0)
        _exit(supervise(CONTAINER_OF(build, struct scripted_build, build), base, launcher, id,
                        parent));
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return err_sys(e, "run the script");
    if (status == 0)
        return 0;
    return err_set(e, PROGRAM_FAILED, "the script ended with status %d", EXIT_OF_WAIT(status));
}

int image_command_build(int argc, char **argv)
{
    struct scripted_build job = {.build = {.find_base = store_images_find, .run = run_script}};
    struct err e = {0};

    read_flags(argc, argv, &job);

    const struct image_order order = {.tenant = cli_tenant(), .name = argv[optind]};
    bool built = image_need_local_root(usage.command, &e) == 0 && cgroup_home_claim(&e) == 0 &&
                 read_policy(&job, &e) == 0 && read_script(&job, &e) == 0 &&
                 image_build(&order, &job.build, &e) == 0;
    if (job.policy)
        policy_free(job.policy);
    command_spec_free(&job.command);
    strings_free(&job.build.env);
    return built ? EXIT_SUCCESS : cli_fail(&e);
}
