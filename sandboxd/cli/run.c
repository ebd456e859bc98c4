/*
 * `sandboxd run`: one command in a throwaway sandbox, with a launcher of its own or
 * a borrowed one.
 */

#include "client.h"
#include "exec.h"
#include "foreground.h"
#include "sandbox/services.h"
#include "settings/settings.h"
#include "state/cgroup_home.h"
#include "state/programs.h"
#include "state/state.h"
#include "store_images.h"

static const struct usage usage = {
    .command = "run",
    .help = "Usage: sandboxd run [FLAGS] [-- COMMAND [ARGUMENT...]]\n"
            "\n"
            "Runs one command in a new sandbox, and then throws the sandbox away. It needs root\n"
            "and no daemon, but starts sooner with one, whose warm sandboxes it takes. With\n"
            "SANDBOXD_URL or SANDBOXD_KEY, or with a volume, the daemon runs it instead.\n"
            "With no command, it runs the image's Entrypoint and Cmd.\n"
            "\n" SANDBOX_HELP COMMAND_HELP "\n" STATUS_HELP "\n"
            "Examples:\n"
            "  sandboxd run -it -- bash\n"
            "  sandboxd run --memory 256M --timeout 30s -i -- python3 < script.py\n",
    .letters = SANDBOX_LETTERS COMMAND_LETTERS,
    .options = (const struct option[]){SANDBOX_OPTIONS, COMMAND_OPTIONS, {0}},
    .failure = EXIT_OWN_FAILURE,
    .stop_at_operand = true,
};

struct run {
    struct sandbox_flags sandbox;
    struct command_spec command;
};

static void read_flags(int argc, char **argv, struct run *run)
{
    for (int flag; (flag = cli_next_flag(argc, argv, &usage)) != -1;)
        if (!sandbox_flags_read(&run->sandbox, flag, &usage))
            command_flags_read(&run->command, flag, &usage);
    if (optind == argc && !cli_flag(FLAG_IMAGE) && !run->sandbox.policy)
        cli_misuse(&usage, "run needs a command, as in `sandboxd run -- ls`");
    for (int i = optind; i < argc; i++)
        strings_add(&run->command.argv, argv[i]);
}

static struct policy *read_policy(const struct run *run, struct err *e)
{
    /* Getting a cgroup may start this command again, and the file may be a pipe. */
    if (run->sandbox.policy && policy_is_file(run->sandbox.policy) && cgroup_home_claim(e) < 0)
        return NULL;

    struct policy *policy = sandbox_flags_policy(&run->sandbox, e);
    if (policy && policy->volume_count)
        run_remotely(&run->sandbox, &run->command, &usage);
    if (!policy || !policy->snapshot)
        return policy;
    err_set(e, EINVAL,
            "the policy starts from the snapshot \"%s\", which only the daemon can use; "
            "use `sandboxd create` and `sandboxd exec`",
            policy->snapshot);
    policy_free(policy);
    return NULL;
}

/* A key of the tenant "default" must not choose what runs beside root's mounts under root's name.
 */
static int find_image(int state, const char *name, struct image *image, struct err *e)
{
    if (!cli_tenant() && store_images_find(state, NULL, name, image, &(struct err){0}) == 0)
        return 0;
    return store_images_find(state, cli_tenant() ?: DEFAULT_TENANT, name, image, e);
}

/* All that needs root. */
static struct sandbox *prepare(struct run *run, struct sandbox_host *host,
                               struct private_launcher *launcher, struct err *e)
{
    struct launcher_request wanted = {.verb = LAUNCHER_CREATE};
    struct policy *policy = cli_need_root("run", e) < 0 ? NULL : read_policy(run, e);
    struct sandbox *sandbox = NULL;
    struct image image = {0};

    if (!policy)
        return NULL;

    auto_fd state = state_open(false, e);
    if (state < 0 && e->code == ENOENT)
        image_missing(policy->image, e);
    if (state >= 0 && find_image(state, policy->image, &image, e) == 0 &&
        (run->command.argv.count || command_spec_from_image(&run->command, &image, e) == 0)) {
        image_hold(state, &image);
        launch_set_policy(&wanted, policy);
        launch_set_image(&wanted, &image);
        if ((policy->warm && private_launcher_borrow(state, &wanted, launcher)) ||
            private_launcher_start(state, launcher, e) == 0)
            sandbox = foreground_sandbox(host, launcher->socket, policy, &image, e);
    }
    if (!sandbox) {
        image_free(&image);
        policy_free(policy);
    } else if (!launcher->pid) {
        sandbox_recover(sandbox, wanted.id, wanted.id, SANDBOX_STARTING, &sandbox->facts, 0);
    }
    return sandbox;
}

/* If not, nothing of the command's can act any more, so `run` need not wait for the clean-up. */
static bool has_stragglers(const struct sandbox *sandbox)
{
    return sandbox->state != SANDBOX_RUNNING || sandbox->policy->mount_count ||
           foreground_has_left_processes(sandbox);
}

static void on_hook_ended(struct sandbox *sandbox, const struct hook_report *report)
{
    if (report->failure)
        cli_say("the policy's %s command failed: %s", report->name, report->failure);
}

/* The command's status stands, whatever becomes of this. Only a mount outlasts the sandbox. */
static void wind_up(struct sandbox *sandbox)
{
    bool may_save = sandbox_has_writable_mount(sandbox) && foreground_has_left_processes(sandbox);

    if (!sandbox->facts.has_disk || (!sandbox->policy->finish.command && !may_save))
        return;
    sandbox->host->hook_ended = on_hook_ended;
    foreground_stop(sandbox);
}

int command_run(int argc, char **argv)
{
    struct run run = {0};
    struct private_launcher launcher = {.socket = -1};
    struct sandbox_host host = {0};
    struct err e = {0};
    int status = EXIT_OWN_FAILURE;

    read_flags(argc, argv, &run);
    if (client_is_guest() || run.sandbox.volume_count)
        run_remotely(&run.sandbox, &run.command, &usage);

    struct sandbox *sandbox = prepare(&run, &host, &launcher, &e);
    bool waits = true;
    if (sandbox) {
        status = foreground_run(sandbox, &run.command);
        wind_up(sandbox);
        waits = has_stragglers(sandbox);
        sandbox_free(sandbox);
    } else {
        cli_fail(&e);
    }
    private_gateway_finish(&host.gateway);
    if (waits && launcher.socket >= 0)
        private_launcher_finish(&launcher);
    _exit(status);
}
