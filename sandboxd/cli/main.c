#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"
#include "protocol/program_names.h"
#include "state/cgroup_home.h"

static const struct usage usage = {
    .command = "",
    .help =
        "Usage: sandboxd COMMAND [FLAGS]\n"
        "\n"
        "Runs AI agents' untrusted work in sandboxes on this host.\n"
        "\n"
        "Sandboxes:\n"
        "  run        run one command in a throwaway sandbox; needs no daemon\n"
        "  create     make a sandbox that stays\n"
        "  ls         list them\n"
        "  inspect    show all about one\n"
        "  update     change its labels or its deadline, or grow its disk\n"
        "  pause      freeze its processes\n"
        "  stop       end its processes, and keep its files\n"
        "  start      wake it; any other use does that too\n"
        "  rm         delete it and its files\n"
        "\n"
        "Inside one:\n"
        "  exec       run a command\n"
        "  ps         list its commands\n"
        "  services   list its services, and how they are\n"
        "  attach     follow a command that is running\n"
        "  kill       signal or end a command\n"
        "  cp         copy files in or out\n"
        "  forward    reach one of its ports from here\n"
        "  preview    print a URL for one of its ports\n"
        "  ssh-config have ssh, scp and rsync reach NAME.sandboxd\n"
        "  ssh-proxy  carry one such connection; ssh runs this itself\n"
        "\n"
        "Files:\n"
        "  snapshot   take, list, remove, export and import snapshots\n"
        "  restore    put a snapshot's files back in a sandbox\n"
        "  diff       list what has changed in one\n"
        "  volume     make, list and remove disks that sandboxes share\n"
        "  fork       make copies of a sandbox\n"
        "  image      import, pull, build, share, list and remove images\n"
        "  migrate    move a sandbox's workspace to another image\n"
        "\n"
        "Watching:\n"
        "  logs       a sandbox's tool calls, hook output, network refusals and stops\n"
        "  events     what happens to all of them, as it happens\n"
        "  stats      what they use now\n"
        "  sessions   what each Managed Agents session is waiting for\n"
        "  usage      what each has used, to bill from\n"
        "\n"
        "The host:\n"
        "  serve      run the daemon: the API, and Managed Agents sessions\n"
        "  hold       keep a cgroup for the daemon's sandboxes; a systemd unit runs this\n"
        "  drain      take no new work, and wait for the sessions to end\n"
        "  hosts      list the fleet, or forget a host that is gone\n"
        "  store      check the bucket, fetch all from it, or change its key\n"
        "  policy     check, show and list policies, or apply one to a sandbox\n"
        "  secret     store credentials for the gateway to put into requests\n"
        "  key        make, list and remove keys for the API\n"
        "  tenant     list tenants, or remove one\n"
        "  doctor     check that this host is fit, and say how to mend it\n"
        "  version    print the version\n"
        "\n"
        "`sandboxd COMMAND --help` says more. Root may add --tenant NAME to any command.\n"
        "SANDBOXD_URL and SANDBOXD_KEY choose a remote daemon. SANDBOXD_CONFIG and SANDBOXD_STATE\n"
        "move the settings from /etc/sandboxd and the state from /var/lib/sandboxd.\n",
};

static int command_version(int argc, char **argv)
{
    static const struct usage own = {.command = "version",
                                     .help = "Usage: sandboxd version\n"
                                             "\n"
                                             "Prints this command's version.\n"
                                             "\n"
                                             "Example:\n"
                                             "  sandboxd version\n"};

    cli_parse(argc, argv, 0, 0, &own);
    puts("sandboxd " SANDBOXD_VERSION);
    return EXIT_SUCCESS;
}

static const struct command commands[] = {
    {"attach", command_attach},
    {"cp", command_cp},
    {"create", command_create},
    {"diff", command_diff},
    {"doctor", command_doctor},
    {"drain", command_drain},
    {"events", command_events},
    {"exec", command_exec},
    {"fork", command_fork},
    {"forward", command_forward},
    {"hold", command_hold},
    {"hosts", command_hosts},
    {"image", command_image},
    {"inspect", command_inspect},
    {"key", command_key},
    {"kill", command_kill},
    {"logs", command_logs},
    {"ls", command_ls},
    {"migrate", command_migrate},
    {"pause", command_pause},
    {"policy", command_policy},
    {"preview", command_preview},
    {"ps", command_ps},
    {"restore", command_restore},
    {"rm", command_rm},
    {"run", command_run},
    {"secret", command_secret},
    {"serve", command_serve},
    {"services", command_services},
    {"sessions", command_sessions},
    {"snapshot", command_snapshot},
    {"ssh-config", command_ssh_config},
    {"ssh-proxy", command_ssh_proxy},
    {"start", command_start},
    {"stats", command_stats},
    {"stop", command_stop},
    {"store", command_store},
    {"tenant", command_tenant},
    {"update", command_update},
    {"usage", command_usage},
    {"version", command_version},
    {"volume", command_volume},
    {"--version", command_version},
};

int main(int argc, char **argv)
{
    /* Otherwise a file opened later would take the place of a closed standard stream. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return EXIT_FAILURE;
    umask(022);
    if (argc == 1 && strcmp(argv[0], PROGRAM_BUILDER) == 0)
        return builder_main();
    cgroup_home_restore_arguments(&argc, &argv);

    int status = cli_dispatch(argc, argv, commands, COUNT(commands), &usage);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        cli_say("cannot write to standard output");
        return EXIT_FAILURE;
    }
    return status;
}
