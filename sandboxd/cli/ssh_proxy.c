/* `sandboxd ssh-proxy`: OpenSSH's server in a sandbox, on this process's standard streams. */
#include "exec.h"
#include "follow.h"
#include "protocol/exit_status.h"
#include "ssh.h"

static const struct usage usage = {
    .command = "ssh-proxy",
    .help = "Usage: sandboxd ssh-proxy NAME" SSH_DOMAIN " USER PUBLIC_KEY\n"
            "\n"
            "Starts OpenSSH's server in the sandbox NAME for one connection, on standard input\n"
            "and output. It runs as USER, and lets in that user with that key. It is the\n"
            "ProxyCommand that `sandboxd ssh-config` sets up.\n"
            "\n"
            "  --note-user FOLDER   only write there whom ssh is to log in as by default\n"
            "\n"
            "Example:\n"
            "  sandboxd ssh-proxy dev" SSH_DOMAIN " user \"$(cat ~/.ssh/id_ed25519.pub)\"\n",
    .options = (const struct option[]){{"note-user", required_argument, NULL, 'n'}, {0}},
    .failure = EXIT_OWN_FAILURE,
};

/*
 * Its files are in memory, so a full disk does not stop it and no snapshot gets a host key. Their
 * removal ignores signals, as that is just when the client hangs up. SetEnv keeps the variables of
 * the policy and the image, which the server would clear.
 */
static const char script[] =
    "# An SSH connection\n"
    "[ -x /usr/sbin/sshd ] || {\n"
    "    echo 'sandboxd: the sandbox has no /usr/sbin/sshd; install openssh-server' >&2\n"
    "    exit 127\n"
    "}\n"
    "dir=$(mktemp -d /dev/shm/sshd.XXXXXX) || exit\n"
    "clean() { trap '' HUP TERM; rm -rf \"$dir\"; }\n"
    "trap clean EXIT\n"
    "trap 'clean; exit 129' HUP TERM\n"
    "[ \"$(id -u)\" -ne 0 ] || mkdir -p /run/sshd\n"
    "printf '%s\\n' \"$1\" >\"$dir/allowed\"\n"
    "ssh-keygen -q -t ed25519 -N '' -f \"$dir/key\" </dev/null >&2 || exit\n"
    "variables=$(awk 'BEGIN { for (name in ENVIRON) {\n"
    "    if (name ~ /^(_|AWK(LIB)?PATH|(OLD)?PWD|SHLVL|TERM)$/) continue\n"
    "    word = name \"=\" ENVIRON[name]\n"
    "    gsub(/[\\\\\"]/, \"\\\\\\\\&\", word)\n"
    "    printf \" \\\"%s\\\"\", word\n"
    "} }') || exit\n"
    "/usr/sbin/sshd -i -e -f /dev/null -h \"$dir/key\" -o \"AuthorizedKeysFile $dir/allowed\" \\\n"
    "    -o \"SetEnv$variables\" -o 'AcceptEnv LANG LC_*' -o 'StrictModes no' \\\n"
    "    -o 'AuthenticationMethods publickey' -o 'Subsystem sftp internal-sftp' \\\n"
    "    -o 'ClientAliveInterval 60' -o 'PrintLastLog no' -o 'LogLevel FATAL'\n";

int command_ssh_proxy(int argc, char **argv)
{
    struct command_spec command = {.directory = "/", .flags = EXEC_INPUT};
    struct err e = {0};
    char id[ID_LENGTH + 1];

    cli_parse(argc, argv, 3, 3, &usage);

    char *sandbox = argv[optind], *domain = strrchr(sandbox, '.');
    if (domain && strcasecmp(domain, SSH_DOMAIN) == 0)
        *domain = '\0';
    if (cli_flag('n'))
        return ssh_note_login(cli_flag('n'), sandbox, &e) < 0 ? cli_fail(&e) : EXIT_SUCCESS;
    command.user = argv[optind + 1];

    const char *const words[] = {"/bin/sh", "-c", script, "sshd", argv[optind + 2]};
    strings_add_array(&command.argv, words, COUNT(words));
    id_generate(id);
    follow_run(&(struct follow){.sandbox = sandbox,
                                .id = id,
                                .request = exec_request(id, &command, &usage),
                                .has_input = true,
                                .spares_children = true});
}
