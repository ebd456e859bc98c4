/* `sandboxd hosts`. */
#include "cli.h"
#include "client.h"

static const char help[] =
    "Usage: sandboxd hosts [--json]\n"
    "       sandboxd hosts rm HOST\n"
    "\n"
    "Lists the fleet's hosts. UNSAVED counts the stopped sandboxes that the store does not\n"
    "have yet.\n"
    "\n"
    "`rm` forgets a host that is down for good, and the images that only it had. HOST is its\n"
    "id or its URL. Its sandboxes stay, for other hosts to take over.\n"
    "\n"
    "Examples:\n"
    "  sandboxd hosts\n"
    "  sandboxd hosts rm https://host3.example.com:7070\n";

static int forget_host(int argc, char **argv)
{
    static const struct usage usage = {.command = "hosts rm", .help = help};
    struct err e = {0};

    cli_next_flag(argc, argv, &usage);
    cli_expect_operands(argc, argv, 1, 1, &usage);

    auto_json cJSON *reply = client_call("DELETE", "/v1/hosts/*", argv[optind], &e);
    return reply ? EXIT_SUCCESS : cli_fail(&e);
}

int command_hosts(int argc, char **argv)
{
    static const struct column columns[] = {
        {"ID", "id", CELL_TEXT},
        {"URL", "url", CELL_TEXT},
        {"STATE", "state", CELL_TEXT},
        {"SLOTS", "slots", CELL_COUNT},
        {"LIVE", "live_sandboxes", CELL_COUNT},
        {"SANDBOXES", "sandboxes", CELL_COUNT},
        {"UNSAVED", "unsaved_sandboxes", CELL_COUNT},
    };
    struct err e = {0};

    if (argc > 1 && strcmp(argv[1], "rm") == 0)
        return forget_host(argc - 1, argv + 1);

    bool as_json = cli_json_flag(argc, argv, "hosts", help);
    auto_json cJSON *reply = client_call("GET", "/v1/hosts", NULL, &e);
    if (!reply)
        return cli_fail(&e);
    if (as_json)
        cli_print_json(json_get(reply, "hosts"));
    else
        cli_print_rows(json_get(reply, "hosts"), columns, COUNT(columns));
    return EXIT_SUCCESS;
}
