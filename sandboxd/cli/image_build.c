/* sandboxd image build, and prune. */
#include "image_build.h"

#include <sched.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/units.h"
#include "client.h"
#include "image_commands.h"
#include "protocol/layer_tool.h"
#include "state/state.h"
#include "store_images.h"

#define BUILD_PIDS 16384

struct build_flags {
    struct sandbox_flags sandbox;
    struct command_spec command; /* for its timeout */
    struct strings secrets;
    const char *source; /* a script's file, or a context; may be NULL */
    struct builder_order order;
};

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
        flags_add_variable(flag == 'e' ? &flags->order.env : &flags->order.arguments, optarg,
                           &usage);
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

static void read_flags(int argc, char **argv, struct build_flags *flags)
{
    struct builder_order *order = &flags->order;
    struct stat status;

    for (int flag; (flag = cli_next_flag(argc, argv, &usage)) != -1;)
        read_flag(flags, flag);
    cli_expect_operands(argc, argv, 1, cli_flag('c') ? 1 : 2, &usage);
    mem_replace(&order->name, argv[optind]);
    mem_replace(&order->directory, cli_flag('w'));
    mem_replace(&order->target, cli_flag(FLAG_TARGET));
    mem_replace(&order->base, flags->sandbox.overrides[0]);
    order->skips_cache = cli_flag(FLAG_NO_CACHE);
    order->timeout_ms = flags->command.timeout_ms;
    if (optind + 1 < argc && strcmp(argv[optind + 1], "-") != 0)
        flags->source = argv[optind + 1];

    bool has_context =
        flags->source && stat(flags->source, &status) == 0 && S_ISDIR(status.st_mode);
    if (has_context && (cli_flag(FLAG_IMAGE) || cli_flag('e') || order->directory))
        cli_misuse(&usage,
                   "--from, -e and -w are for a script; a Dockerfile has FROM, ENV and WORKDIR");
    if (!has_context &&
        (cli_flag('f') || order->target || cli_flag(FLAG_BUILD_ARG) || flags->secrets.count ||
         (flags->source &&
          text_is_among(basename(flags->source),
                        (const char *const[]){"Dockerfile", "Containerfile", NULL}))))
        cli_misuse(&usage, "a Dockerfile needs the directory of its files, as in `sandboxd image "
                           "build NAME . -f FILE`");
    if (!cli_flag('c') && !flags->source && isatty(STDIN_FILENO))
        cli_misuse(&usage, "image build needs a directory with a Dockerfile, or a script: a file, "
                           "-c TEXT, or standard input");
    if (order->directory && *order->directory != '/')
        cli_misuse(&usage, "--workdir needs a path that starts with /");
    order->verb = has_context ? BUILDER_DOCKERFILE : BUILDER_SCRIPT;
}

static int read_inputs(struct build_flags *flags, struct err *e)
{
    struct builder_order *order = &flags->order;

    if (cli_flag('c')) {
        buf_add_text(&order->script, cli_flag('c'));
        return 0;
    }
    if (order->verb == BUILDER_SCRIPT)
        return build_read_script(flags->source, order, e);
    for (size_t i = 0; i < flags->secrets.count; i++)
        if (build_read_secret(flags->secrets.items[i], order, e) < 0)
            return -1;
    return build_read_recipe(flags->source, cli_flag('f'), order, e);
}

/* Where no policy has chosen, a step gets about what Docker would give it. */
static void widen(struct policy *policy, const struct sandbox_flags *flags)
{
    const char *const *given = flags->overrides;
    cpu_set_t cores;

    if (!policy->chosen.network)
        policy->network.mode = NETWORK_PUBLIC;
    if (policy->chosen.resources)
        return;
    if (!given[FLAG_CPU - FLAG_IMAGE] && sched_getaffinity(0, sizeof cores, &cores) == 0)
        policy->resources.millicores =
            (uint32_t)MIN(CPU_COUNT(&cores) * 1000, LIMIT_MAX_MILLICORES);
    if (!given[FLAG_MEMORY - FLAG_IMAGE])
        policy->resources.memory =
            MAX(GiB, (uint64_t)(sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE)) / GiB * GiB);
    if (!given[FLAG_PIDS - FLAG_IMAGE])
        policy->resources.pids = BUILD_PIDS;
    if (!given[FLAG_DISK - FLAG_IMAGE])
        policy->resources.disk = LAYER_DISK_SIZE;
}

static int build_here(struct build_flags *flags, struct err *e)
{
    struct build_job job = {&flags->order, image_command_order(flags->order.name),
                            .context = flags->source, .find_base = store_images_find};

    if (image_prepare_here(usage.command, e) < 0 ||
        !(job.policy = sandbox_flags_policy(&flags->sandbox, e)))
        return -1;
    if (flags->order.verb == BUILDER_DOCKERFILE)
        widen(job.policy, &flags->sandbox);

    int result = read_inputs(flags, e)
                     ?: flags->order.verb == BUILDER_DOCKERFILE ? build_dockerfile(&job, e)
                                                                : build_script(&job, e);
    policy_free(job.policy);
    return result;
}

int image_command_build(int argc, char **argv)
{
    struct build_flags flags = {0};
    struct err e = {0};

    read_flags(argc, argv, &flags);

    int result = !client_is_guest() ? build_here(&flags, &e)
                 : read_inputs(&flags, &e)
                     ?: remote_build(&flags.order, &flags.sandbox, flags.source, &e);
    builder_order_free(&flags.order);
    strings_free(&flags.secrets);
    return result < 0 ? cli_fail(&e) : EXIT_SUCCESS;
}

static int prune(uint64_t *bytes, struct err *e)
{
    if (client_is_guest()) {
        auto_json cJSON *reply = client_call("DELETE", "/v1/build-cache", NULL, e);

        *bytes = json_get_count(reply, "freed_bytes", 0);
        return reply ? 0 : -1;
    }

    auto_fd state = cli_need_root("image prune", e) < 0 ? -1 : state_open(false, e);
    return state >= 0 ? image_prune(state, cli_tenant(), bytes, e) : e->code == ENOENT ? 0 : -1;
}

int image_command_prune(int argc, char **argv)
{
    static const struct usage prune_usage = {
        .command = "image prune",
        .help =
            "Usage: sandboxd image prune\n"
            "\n"
            "Frees the cache of Dockerfiles' steps and cache mounts, once no build is under way.\n"
            "Images stay as they are. With a key or --tenant, it frees only that tenant's.\n"
            "\n"
            "Example:\n"
            "  sandboxd image prune\n"};
    struct err e = {0};
    uint64_t bytes = 0;

    cli_parse(argc, argv, 0, 0, &prune_usage);
    if (prune(&bytes, &e) < 0)
        return cli_fail(&e);
    printf("freed %s\n", size_format_roughly(bytes).text);
    return EXIT_SUCCESS;
}
