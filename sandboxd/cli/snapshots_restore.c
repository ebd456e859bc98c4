/* `sandboxd restore` and `sandboxd diff`. */
#include <ctype.h>

#include "client.h"
#include "snapshots.h"

int command_restore(int argc, char **argv)
{
    const struct usage usage = {
        .command = "restore",
        .help =
            "Usage: sandboxd restore SANDBOX SNAPSHOT [--json]\n"
            "       sandboxd restore SANDBOX --before CALL [--json]\n"
            "\n"
            "Puts a snapshot's files in place of a sandbox's. Its processes end, and its entry\n"
            "command starts again. It prints the name of a snapshot with the files that were\n"
            "replaced, which stays for a day: restore that one to undo this.\n"
            "\n"
            "  --before CALL   go back to the checkpoint from before a command or a tool call\n"
            "  --json          print the whole sandbox\n"
            "\n"
            "Example:\n"
            "  sandboxd restore dev prepared\n",
        .options = (const struct option[]){{"before", required_argument, NULL, 'b'},
                                           {"json", no_argument, NULL, 'j'},
                                           {0}},
    };
    auto_json cJSON *request = cJSON_CreateObject();
    struct err e = {0};

    cli_parse(argc, argv, 1, 2, &usage);
    if (!argv[optind + 1] == !cli_flag('b'))
        cli_misuse(&usage, "name either the snapshot to restore, or a call with --before");
    json_set_text(request, cli_flag('b') ? "before_call" : "snapshot",
                  cli_flag('b') ?: argv[optind + 1]);

    auto_json cJSON *sandbox = client_ask(
        &(struct client_request){"POST", "/v1/sandboxes/*/restore", argv[optind], .body = request},
        &e);
    return cli_show(sandbox, "backup_snapshot", &e);
}

static const struct usage diff_usage = {
    .command = "diff",
    .help = "Usage: sandboxd diff SANDBOX [SNAPSHOT] [FLAGS]\n"
            "\n"
            "Lists what has changed in a sandbox since a snapshot, or else since its image: A for\n"
            "a path that was added, C for one that was changed and D for one that was deleted.\n"
            "\n"
            "  --to SNAPSHOT      up to that snapshot, and not up to now\n"
            "  --call CALL        what one command or tool call changed, by its checkpoints\n"
            "  --archive FILE|-   write the changed files as a tar archive, in place of the list\n"
            "  --json             print the list as JSON\n"
            "\n"
            "Examples:\n"
            "  sandboxd diff dev prepared\n"
            "  sandboxd diff dev prepared --archive - | tar -t\n",
    .options = (const struct option[]){{"to", required_argument, NULL, 't'},
                                       {"call", required_argument, NULL, 'c'},
                                       {"archive", required_argument, NULL, 'a'},
                                       {"json", no_argument, NULL, 'j'},
                                       {0}},
};

static void print_changes(const cJSON *changes)
{
    const cJSON *change;

    cJSON_ArrayForEach (change, changes) {
        auto_free char *line =
            mem_printf("%c %s", toupper((unsigned char)*json_text_or(change, "kind", "?")),
                       json_text_or(change, "path", ""));

        cli_print_line(line);
    }
}

int command_diff(int argc, char **argv)
{
    auto_buf struct buf query = {0};
    struct err e = {0};

    cli_parse(argc, argv, 1, 2, &diff_usage);
    client_add_query(&query, "from", argv[optind + 1]);
    client_add_query(&query, "to", cli_flag('t'));
    client_add_query(&query, "call", cli_flag('c'));
    client_add_query(&query, "archive", cli_flag('a') ? "true" : NULL);

    const struct client_request request = {"GET", "/v1/sandboxes/*/diff", argv[optind],
                                           .query = &query};
    if (cli_flag('a'))
        return download_archive(&request, cli_flag('a'), &diff_usage);

    auto_json cJSON *reply = client_ask(&request, &e);
    if (!reply)
        return cli_fail(&e);
    if (cli_flag('j'))
        cli_print_json(json_get(reply, "changes"));
    else
        print_changes(json_get(reply, "changes"));
    return EXIT_SUCCESS;
}
