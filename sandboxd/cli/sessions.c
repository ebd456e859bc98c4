/* `sandboxd sessions`. */
#include <stdio.h>

#include "cli.h"
#include "client.h"

static const struct column session_columns[] = {
    {"SESSION", "id", CELL_TEXT},
    {"SANDBOX", "sandbox", CELL_TEXT},
    {"STATE", "state", CELL_TEXT},
    {"CALL", "call", CELL_TEXT},
    {"WAITING FOR", "waiting_for", CELL_TEXT},
    {"SINCE", "waiting_ms", CELL_DURATION},
    {"LEASE", "lease_expires_in_ms", CELL_DURATION},
    {"LAST ERROR", "last_error", CELL_TEXT},
};

static const struct column queue_columns[] = {
    {"ENVIRONMENT", "environment", CELL_TEXT},
    {"QUEUED", "depth", CELL_COUNT},
    {"LAST ERROR", "last_error", CELL_TEXT},
};

int command_sessions(int argc, char **argv)
{
    bool as_json = cli_json_flag(
        argc, argv, "sessions",
        "Usage: sandboxd sessions [--json]\n"
        "\n"
        "Shows the sessions that this host is serving, what each is waiting for, and\n"
        "how many more are queued.\n");
    struct err e = {0};
    auto_json cJSON *reply = client_call("GET", "/v1/sessions", NULL, &e);

    if (!reply)
        return cli_fail(&e);
    if (as_json) {
        cli_print_json(reply);
        return EXIT_SUCCESS;
    }
    cli_print_rows(json_get(reply, "sessions"), session_columns, COUNT(session_columns));
    putchar('\n');
    cli_print_rows(json_get(reply, "queues"), queue_columns, COUNT(queue_columns));
    return EXIT_SUCCESS;
}
