/* `sandboxd hold`: the one process of the unit whose cgroup holds the daemon's sandboxes. */
#include <signal.h>

#include "cgroup_home.h"
#include "cli.h"
#include "io.h"
#include "service_manager.h"

static const struct usage usage = {
    .command = "hold",
    .help =
        "Usage: sandboxd hold\n"
        "\n"
        "Prepares its own cgroup to hold sandboxes, and then sleeps. A daemon in a unit beside\n"
        "it, with " CGROUP_SIBLING " set to this unit's name, puts its sandboxes there, so that\n"
        "it can be restarted without them. The package's sandboxd-sandboxes.service runs this.\n"
        "\n"
        "Example:\n"
        "  systemd-run --unit=sandboxes -p Delegate=yes -p Type=notify sandboxd hold\n",
};

int command_hold(int argc, char **argv)
{
    struct err e = {0};

    cli_next_flag(argc, argv, &usage);
    cli_expect_operands(argc, argv, 0, 0, &usage);
    if (cli_need_root("hold", &e) == 0 && cgroup_home_claim(&e) == 0) {
        /* Its end is that of every sandbox, and `pkill sleep` must not bring that about. */
        signal(SIGTERM, SIG_IGN);
        signal(SIGHUP, SIG_IGN);
        service_manager_tell("READY=1");
        /* So that it keeps none of this release's files open. */
        execlp("sleep", "sleep", "infinity", NULL);
        (void)err_sys(&e, "cannot run sleep");
    }
    return cli_fail(&e);
}
