#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cgroup_home.h"
#include "cli.h"

static const struct usage usage = {
    .command = "",
    .help = "Usage: sandboxd COMMAND [FLAGS]\n"
            "\n"
            "Runs AI agents' untrusted work in sandboxes on this host.\n"
            "\n"
            "  run        run one command in a throwaway sandbox\n"
            "  serve      serve Managed Agents sessions and the local API\n"
            "  drain      take no new work, and wait for the sessions to end\n"
            "  ls         list the daemon's sandboxes\n"
            "  logs       show a sandbox's tool calls, hook output and stops\n"
            "  rm         delete sandboxes and their files\n"
            "  sessions   show what each session is waiting for, or stop one\n"
            "  image      import, list and remove images\n"
            "  policy     check, show and list policies\n"
            "  doctor     check that this host is fit, and say how to mend it\n"
            "  version    print the version\n"
            "\n"
            "`sandboxd COMMAND --help` says more. SANDBOXD_CONFIG and SANDBOXD_STATE move the\n"
            "settings from /etc/sandboxd and the state from /var/lib/sandboxd.\n",
};

static int command_version(int argc, char **argv)
{
    cli_expect_operands(argc, argv, 0, 0, &usage);
    puts("sandboxd " SANDBOXD_VERSION);
    return EXIT_SUCCESS;
}

static const struct command commands[] = {
    {"run", command_run},           {"serve", command_serve},
    {"drain", command_drain},       {"ls", command_ls},
    {"logs", command_logs},         {"rm", command_rm},
    {"sessions", command_sessions}, {"image", command_image},
    {"policy", command_policy},     {"doctor", command_doctor},
    {"version", command_version},   {"--version", command_version},
};

int main(int argc, char **argv)
{
    /* Otherwise a file opened later would take the place of a closed standard stream. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return EXIT_FAILURE;
    umask(022);
    cgroup_home_restore_arguments(&argc, &argv);

    int status = cli_dispatch(argc, argv, commands, COUNT(commands), &usage);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        cli_say("cannot write to standard output");
        return EXIT_FAILURE;
    }
    return status;
}
