/* `sandboxd fork` and `sandboxd migrate`. */
#include "client.h"
#include "flags.h"

static const struct usage fork_usage = {
    .command = "fork",
    .help =
        "Usage: sandboxd fork SANDBOX [FLAGS]\n"
        "\n"
        "Makes sandboxes with the files that this one has now, and with its policy, its labels,\n"
        "its deadline and its entry command, but not its processes. Prints their ids, one a\n"
        "line, once all are ready. If one cannot start, none is kept.\n"
        "\n"
        "  -n, --count N            how many (default: 1)\n"
        "  --name NAME              a name to call it by; several get NAME-1, NAME-2 and so on\n"
        "  --label KEY=VALUE        a label to find them by; may be repeated\n"
        "  --timeout DURATION       delete them after that long; none for never\n"
        "  --policy NAME|FILE       another policy\n"
        "  --cpu N                  these four override the policy\n"
        "  --memory SIZE\n"
        "  --pids N\n"
        "  --disk SIZE\n" VOLUME_HELP "  --json                   print the whole sandboxes\n"
        "\n"
        "Example:\n"
        "  sandboxd fork dev --count 20 --label run=42 --timeout 1h\n",
    .letters = SANDBOX_LETTERS "n:",
    .options = (const struct option[]){{"count", required_argument, NULL, 'n'},
                                       {"name", required_argument, NULL, FLAG_FIRST_OWN},
                                       {"timeout", required_argument, NULL, FLAG_TIMEOUT},
                                       {"json", no_argument, NULL, 'j'},
                                       SANDBOX_OPTIONS,
                                       {0}},
};

static cJSON *read_forking(int argc, char **argv, struct err *e)
{
    struct sandbox_flags flags = {0};

    for (int flag; (flag = cli_next_flag(argc, argv, &fork_usage)) != -1;) {
        if (flag == FLAG_IMAGE)
            cli_misuse(&fork_usage, "a fork keeps its image; `sandboxd migrate` changes one");
        sandbox_flags_read(&flags, flag, &fork_usage);
    }
    cli_expect_operands(argc, argv, 1, 1, &fork_usage);

    cJSON *request = sandbox_flags_request(&flags, e);
    strings_free(&flags.labels);
    if (!request)
        return NULL;

    const char *timeout = cli_flag(FLAG_TIMEOUT);
    json_set_text(request, "count", cli_flag('n') ?: "1");
    if (cli_flag(FLAG_FIRST_OWN))
        json_set_text(request, "name", cli_flag(FLAG_FIRST_OWN));
    if (timeout)
        json_set_text(request, "timeout", strcmp(timeout, "none") == 0 ? NULL : timeout);
    return request;
}

int command_fork(int argc, char **argv)
{
    struct err e = {0};
    auto_json cJSON *request = read_forking(argc, argv, &e);
    const struct client_request call = {"POST", "/v1/sandboxes/*/fork", argv[optind],
                                        .body = request};
    auto_json cJSON *reply = request ? client_ask(&call, &e) : NULL;

    return reply ? cli_show_rows(json_get(reply, "sandboxes"), NULL, 0) : cli_fail(&e);
}

int command_migrate(int argc, char **argv)
{
    const struct usage usage = {
        .command = "migrate",
        .help = "Usage: sandboxd migrate SANDBOX --image NAME\n"
                "\n"
                "Moves a sandbox to another image, with its /workspace, its working directory and\n"
                "its homes, and prints the name of a snapshot that has all its old files. Its\n"
                "processes end, and what it has changed elsewhere, such as installed packages, is\n"
                "only in that snapshot. If this fails, the sandbox keeps its files and its image.\n"
                "\n"
                "Example:\n"
                "  sandboxd migrate dev --image trixie\n",
        .options = (const struct option[]){{"image", required_argument, NULL, FLAG_IMAGE}, {0}},
    };
    struct err e = {0};

    cli_parse(argc, argv, 1, 1, &usage);
    if (!cli_flag(FLAG_IMAGE))
        cli_misuse(&usage, "name the image to move to, with --image");

    auto_json cJSON *request = cJSON_CreateObject();
    json_set_text(request, "image", cli_flag(FLAG_IMAGE));

    auto_json cJSON *reply = client_ask(
        &(struct client_request){"POST", "/v1/sandboxes/*/migrate", argv[optind], .body = request},
        &e);
    if (json_get_text(reply, "backup_snapshot"))
        cli_print_line(json_get_text(reply, "backup_snapshot"));
    return reply ? EXIT_SUCCESS : cli_fail(&e);
}
