/* `sandboxd ls` and `sandboxd rm`. */
#include <limits.h>
#include <stdio.h>

#include "cli.h"
#include "client.h"

int command_ls(int argc, char **argv)
{
    static const struct column columns[] = {
        {"ID", "id", CELL_TEXT},
        {"NAME", "name", CELL_TEXT},
        {"STATE", "state", CELL_TEXT},
        {"IMAGE", "image", CELL_TEXT},
        {"POLICY", "policy", CELL_TEXT},
        {"CPU TIME", "cpu_ms", CELL_DURATION},
        {"MEMORY", "memory_bytes", CELL_SIZE},
        {"DISK", "disk_bytes", CELL_SIZE},
        {"CREATED", "created_at", CELL_TEXT},
    };
    bool as_json =
        cli_json_flag(argc, argv, "ls",
                      "Usage: sandboxd ls [--json]\n"
                      "\n"
                      "Lists the daemon's sandboxes. A session's has its id as its name.\n");
    struct err e = {0};
    auto_json cJSON *reply = client_call("GET", "/v1/sandboxes", NULL, &e);

    if (!reply)
        return cli_fail(&e);
    if (as_json)
        cli_print_json(json_get(reply, "sandboxes"));
    else
        cli_print_rows(json_get(reply, "sandboxes"), columns, COUNT(columns));
    return EXIT_SUCCESS;
}

int command_rm(int argc, char **argv)
{
    static const struct usage usage = {
        .command = "rm",
        .help =
            "Usage: sandboxd rm SANDBOX...\n"
            "\n"
            "Ends each sandbox's processes and deletes its files. SANDBOX is an id, a name or a\n"
            "session's id. A session that goes on gets a new, empty sandbox, and is told so.\n",
    };
    int status = EXIT_SUCCESS;

    cli_next_flag(argc, argv, &usage);
    cli_expect_operands(argc, argv, 1, INT_MAX, &usage);
    for (int i = optind; i < argc; i++) {
        struct err e = {0};
        auto_json cJSON *reply = client_call("DELETE", "/v1/sandboxes/*", argv[i], &e);

        if (!reply)
            status = cli_fail(&e);
        if (!reply && !client_was_refused(&e))
            break;
    }
    return status;
}
