/* `sandboxd run`: one command in a throwaway sandbox, with a launcher of its own and no daemon. */

#include "cgroup_home.h"
#include "cli.h"
#include "foreground.h"
#include "programs.h"
#include "state.h"
#include "units.h"

enum {
    FLAG_POLICY = 256,
    FLAG_TIMEOUT,
    FLAG_IMAGE, /* from here on, each overrides the policy's key of the same name */
    FLAG_CPU,
    FLAG_MEMORY,
    FLAG_PIDS,
    FLAG_DISK,
    FLAG_END,
};

static const struct option options[] = {
    {"image", required_argument, NULL, FLAG_IMAGE},
    {"cpu", required_argument, NULL, FLAG_CPU},
    {"memory", required_argument, NULL, FLAG_MEMORY},
    {"pids", required_argument, NULL, FLAG_PIDS},
    {"disk", required_argument, NULL, FLAG_DISK},
    {"policy", required_argument, NULL, FLAG_POLICY},
    {"timeout", required_argument, NULL, FLAG_TIMEOUT},
    {"interactive", no_argument, NULL, 'i'},
    {"tty", no_argument, NULL, 't'},
    {"env", required_argument, NULL, 'e'},
    {"user", required_argument, NULL, 'u'},
    {"workdir", required_argument, NULL, 'w'},
    {0},
};

static const struct usage usage = {
    .command = "run",
    .help = "Usage: sandboxd run [FLAGS] -- COMMAND [ARGUMENT...]\n"
            "\n"
            "Runs one command in a new sandbox, and then throws the sandbox away.\n"
            "\n"
            "  --policy NAME|FILE       the policy (default: default)\n"
            "  --image NAME             these five override the policy\n"
            "  --cpu N\n"
            "  --memory SIZE\n"
            "  --pids N\n"
            "  --disk SIZE\n"
            "  -i, --interactive        pass standard input on\n"
            "  -t, --tty                give the command a terminal\n"
            "  -e, --env NAME[=VALUE]   set a variable, or pass one of yours on\n"
            "  -u, --user USER          a name, or UID[:GID] (default: the policy's)\n"
            "  -w, --workdir DIR        where it starts (default: /workspace)\n"
            "  --timeout DURATION       end it after, say, 90s or 1h30m\n"
            "\n"
            "The exit status is the command's, or 128+N after signal N, 124 on a timeout, 125 if\n"
            "sandboxd failed, 126 if the command cannot be run and 127 if it was not found.\n"
            "\n"
            "  sandboxd run -it -- bash\n"
            "  sandboxd run --memory 256M --timeout 30s -i -- python3 < script.py\n",
    .letters = "ite:u:w:",
    .options = options,
    .failure = EXIT_OWN_FAILURE,
    .stop_at_operand = true,
};

struct run {
    const char *policy;
    const char *overrides[FLAG_END - FLAG_IMAGE];
    struct command_spec command;
};

static void add_variable(struct strings *env, const char *word)
{
    if (*word == '=' || !*word)
        cli_misuse(&usage, "-e needs NAME=VALUE, not \"%s\"", word);
    if (strchr(word, '=')) {
        strings_set_variable(env, word);
    } else if (getenv(word)) {
        auto_free char *assignment = mem_printf("%s=%s", word, getenv(word));

        strings_set_variable(env, assignment);
    }
}

static void read_flags(int argc, char **argv, struct run *run)
{
    struct command_spec *command = &run->command;
    struct err e = {0};

    for (int flag; (flag = cli_next_flag(argc, argv, &usage)) != -1;) {
        if (flag >= FLAG_IMAGE)
            run->overrides[flag - FLAG_IMAGE] = optarg;
        else if (flag == FLAG_POLICY)
            run->policy = optarg;
        else if (flag == FLAG_TIMEOUT && duration_parse(optarg, &command->timeout_ms, &e) < 0)
            cli_misuse(&usage, "--timeout: %s", e.text);
        else if (flag == 'i' || flag == 't')
            command->flags |= flag == 'i' ? EXEC_INPUT : EXEC_TERMINAL;
        else if (flag == 'e')
            add_variable(&command->env, optarg);
        else if (flag == 'u')
            command->user = optarg;
        else if (flag == 'w')
            command->directory = optarg;
    }
    if (optind == argc)
        cli_misuse(&usage, "run needs a command, as in `sandboxd run -- ls`");
    for (int i = optind; i < argc; i++)
        strings_add(&command->argv, argv[i]);
}

static struct policy *choose_policy(const struct run *run, struct err *e)
{
    struct policy *policy = policy_load(config_path(), run->policy, e);

    for (size_t i = 0; policy && i < COUNT(run->overrides); i++) {
        if (run->overrides[i] &&
            policy_override(policy, options[i].name, run->overrides[i], e) < 0) {
            policy_free(policy);
            return NULL;
        }
    }
    return policy;
}

/* All that needs root. What follows reads the runner's words, so it runs without. */
static struct sandbox *prepare(const struct run *run, struct sandbox_host *host,
                               struct private_launcher *launcher, struct err *e)
{
    struct image image = {0};

    if (cli_need_root("run", e) < 0 || cgroup_home_claim(e) < 0)
        return NULL;
    struct policy *policy = choose_policy(run, e);
    if (!policy)
        return NULL;

    auto_fd state = state_open(false, e);
    if (state < 0 && e->code == ENOENT)
        image_missing(policy->image, e);
    if (state < 0 || image_find(state, policy->image, &image, e) < 0 ||
        private_launcher_start(state, launcher, e) < 0 ||
        service_user_become(service_user_find(), e) < 0) {
        image_free(&image);
        policy_free(policy);
        return NULL;
    }
    sandbox_host_init(host, launcher->socket);
    return sandbox_new(host, policy, &image);
}

static void on_hook_ended(struct sandbox *sandbox, const struct hook_report *report)
{
    if (report->failure)
        cli_say("the policy's %s command failed: %s", report->name, report->failure);
    uv_stop(uv_default_loop());
}

/* The command's status stands, whatever becomes of this. */
static void run_finish(struct sandbox *sandbox)
{
    if (!sandbox->policy->finish.command || sandbox->state != SANDBOX_RUNNING)
        return;
    sandbox->host->hook_ended = on_hook_ended;
    sandbox_retire(sandbox, RETIRE_STOP, "after its command");
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

int command_run(int argc, char **argv)
{
    struct run run = {.policy = "default"};
    struct private_launcher launcher = {0};
    struct sandbox_host host;
    struct err e = {0};
    int status = EXIT_OWN_FAILURE;

    read_flags(argc, argv, &run);
    struct sandbox *sandbox = prepare(&run, &host, &launcher, &e);
    if (sandbox) {
        status = foreground_run(sandbox, &run.command);
        run_finish(sandbox);
        sandbox_free(sandbox);
    } else {
        cli_fail(&e);
    }
    if (launcher.pid > 0)
        private_launcher_finish(&launcher);
    _exit(status);
}
