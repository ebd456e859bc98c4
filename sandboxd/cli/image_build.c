/* sandboxd image build, and prune. */
#include "image_build.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/units.h"
#include "foreground.h"
#include "image_commands.h"
#include "protocol/layer_tool.h"
#include "state/cgroup_home.h"
#include "state/state.h"

enum {
    FLAG_BUILD_ARG = FLAG_FIRST_OWN,
    FLAG_TARGET,
    FLAG_NO_CACHE,
    FLAG_SECRET,
};

static const struct usage usage = {
    .command = "image build",
    .help =
        "Usage: sandboxd image build [FLAGS] NAME DIR\n"
        "       sandboxd image build [FLAGS] NAME [SCRIPT]\n"
        "\n"
        "Makes an image from the Dockerfile in DIR. Each step runs in a sandbox, and is cached.\n"
        "\n"
        "  -f, --file FILE          another Dockerfile; - is standard input\n"
        "  --build-arg NAME[=VALUE] a value for an ARG\n"
        "  --target STAGE           stop at that stage\n"
        "  --secret id=ID,src=FILE  for RUN --mount=type=secret; or env=NAME in place of src\n"
        "  --no-cache               run every step again\n"
        "\n"
        "Or runs a shell script as root on another image. SCRIPT is a file; without it, the "
        "script\n"
        "is read from standard input. It stops at the first command that fails.\n"
        "\n"
        "  --from IMAGE             the base (default: the policy's image)\n"
        "  -c, --command TEXT       the script itself\n"
        "  -e, --env NAME[=VALUE]   set a variable, for the script and in the new image\n"
        "  -w, --workdir DIR        where the new image's commands start\n"
        "\n"
        "Both take these:\n"
        "\n"
        "  --timeout DURATION       give up on a step or the script after, say, 90s or 1h30m\n"
        "  --policy NAME|FILE       its limits, mounts and network\n"
        "  --cpu N, --memory SIZE, --pids N, --disk SIZE   these override the policy\n"
        "\n"
        "Examples:\n"
        "  sandboxd image build team/app:1.4 . --build-arg VERSION=1.4\n"
        "  sandboxd image build tools --from debian setup.sh\n",
    .letters = "c:e:w:f:t:",
    .options = (const struct option[]){SANDBOX_OPTIONS,
                                       {"from", required_argument, NULL, FLAG_IMAGE},
                                       {"command", required_argument, NULL, 'c'},
                                       {"env", required_argument, NULL, 'e'},
                                       {"workdir", required_argument, NULL, 'w'},
                                       {"timeout", required_argument, NULL, FLAG_TIMEOUT},
                                       {"file", required_argument, NULL, 'f'},
                                       {"build-arg", required_argument, NULL, FLAG_BUILD_ARG},
                                       {"target", required_argument, NULL, FLAG_TARGET},
                                       {"no-cache", no_argument, NULL, FLAG_NO_CACHE},
                                       {"secret", required_argument, NULL, FLAG_SECRET},
                                       {0}},
};

static void read_flag(struct build_flags *flags, int flag)
{
    if (flag == 'e' || flag == FLAG_BUILD_ARG)
        flags_add_variable(flag == 'e' ? &flags->env : &flags->arguments, optarg, &usage);
    else if (flag == FLAG_SECRET)
        strings_add(&flags->secrets, optarg);
    else if (flag == FLAG_LABEL)
        cli_misuse(&usage, "an image's labels come from LABEL in its Dockerfile");
    else if (flag == 'v')
        cli_misuse(&usage, "a build mounts no volume; use a policy with \"mounts\"");
    else if (flag == 't')
        cli_misuse(&usage, "the name needs no -t: write `sandboxd image build %s DIR`", optarg);
    else if (flag == FLAG_TIMEOUT)
        command_flags_read(&flags->command, flag, &usage);
    else
        sandbox_flags_read(&flags->sandbox, flag, &usage);
}

/* True for a Dockerfile. */
static bool read_flags(int argc, char **argv, struct build_flags *flags)
{
    struct stat status;

    for (int flag; (flag = cli_next_flag(argc, argv, &usage)) != -1;)
        read_flag(flags, flag);
    flags->script = cli_flag('c');
    flags->directory = cli_flag('w');
    flags->dockerfile = cli_flag('f');
    flags->target = cli_flag(FLAG_TARGET);
    flags->skips_cache = cli_flag(FLAG_NO_CACHE);
    cli_expect_operands(argc, argv, 1, flags->script ? 1 : 2, &usage);
    flags->order = image_command_order(argv[optind]);
    if (optind + 1 < argc && strcmp(argv[optind + 1], "-") != 0)
        flags->source = argv[optind + 1];

    bool has_context =
        flags->source && stat(flags->source, &status) == 0 && S_ISDIR(status.st_mode);
    if (has_context && (cli_flag(FLAG_IMAGE) || cli_flag('e') || flags->directory))
        cli_misuse(&usage,
                   "--from, -e and -w are for a script; a Dockerfile has FROM, ENV and WORKDIR");
    if (!has_context &&
        (flags->dockerfile || flags->target || cli_flag(FLAG_BUILD_ARG) || flags->secrets.count ||
         (flags->source &&
          text_is_among(basename(flags->source),
                        (const char *const[]){"Dockerfile", "Containerfile", NULL}))))
        cli_misuse(&usage, "a Dockerfile needs the directory of its files, as in `sandboxd image "
                           "build NAME . -f FILE`");
    if (!flags->script && !flags->source && isatty(STDIN_FILENO))
        cli_misuse(&usage, "image build needs a directory with a Dockerfile, or a script: a file, "
                           "-c TEXT, or standard input");
    if (flags->directory && *flags->directory != '/')
        cli_misuse(&usage, "--workdir needs a path that starts with /");
    return has_context;
}

struct policy *build_policy(const struct build_flags *flags, struct err *e)
{
    struct policy *policy = sandbox_flags_policy(&flags->sandbox, e);

    if (policy) {
        mem_replace(&policy->startup.command, NULL);
        mem_replace(&policy->finish.command, NULL);
        mem_replace(&policy->user, SANDBOX_USER);
        policy_drop_services(policy);
    }
    return policy;
}

int build_supervise(struct sandbox_host *host, struct policy *policy, struct image *image,
                    struct command_spec *command, int launcher, const char *id)
{
    pid_t parent = getppid();
    struct err e = {0};
    struct sandbox *sandbox = foreground_sandbox(host, launcher, policy, image, &e);

    if (!sandbox)
        return cli_fail(&e);
    /* Giving up root has reset this. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return EXIT_OWN_FAILURE;
    memcpy(sandbox->disk_id, id, sizeof sandbox->disk_id);

    int status = foreground_run(sandbox, command);
    /* A server that the command has filled with data has yet to write it out. */
    if (status == 0 && foreground_has_left_processes(sandbox))
        foreground_stop(sandbox);
    private_gateway_finish(&host->gateway);
    return status;
}

int image_command_build(int argc, char **argv)
{
    struct build_flags flags = {0};
    struct err e = {0};
    bool has_context = read_flags(argc, argv, &flags);
    bool built = image_need_local_root(usage.command, &e) == 0 && cgroup_home_claim(&e) == 0 &&
                 (has_context ? build_dockerfile(&flags, &e) : build_script(&flags, &e)) == 0;

    command_spec_free(&flags.command);
    strings_free(&flags.env);
    strings_free(&flags.arguments);
    strings_free(&flags.secrets);
    return built ? EXIT_SUCCESS : cli_fail(&e);
}

int image_command_prune(int argc, char **argv)
{
    static const struct usage prune_usage = {
        .command = "image prune",
        .help =
            "Usage: sandboxd image prune\n"
            "\n"
            "Frees the cache of Dockerfiles' steps and cache mounts, once no build is under way.\n"
            "Images stay as they are. With --tenant, it frees only that tenant's.\n"
            "\n"
            "Example:\n"
            "  sandboxd image prune\n"};
    struct err e = {0};
    uint64_t bytes = 0;

    cli_parse(argc, argv, 0, 0, &prune_usage);

    auto_fd state = image_need_local_root(prune_usage.command, &e) < 0 ? -1 : state_open(false, &e);
    if (state < 0 ? e.code != ENOENT : image_prune(state, cli_tenant(), &bytes, &e) < 0)
        return cli_fail(&e);
    printf("freed %s\n", size_format_roughly(bytes).text);
    return EXIT_SUCCESS;
}
