/* `sandboxd services`. */
#include "asking.h"

int command_services(int argc, char **argv)
{
    static const struct column columns[] = {
        {"NAME", "name", CELL_TEXT},          {"STATE", "state", CELL_TEXT},
        {"HEALTH", "health", CELL_TEXT},      {"RESTARTS", "restarts", CELL_COUNT},
        {"COMMAND ID", "command", CELL_TEXT}, {"LAST FAILURE", "message", CELL_TEXT},
    };
    const struct usage usage = {
        .command = "services",
        .help = "Usage: sandboxd services SANDBOX [--json]\n"
                "\n"
                "Lists a sandbox's services and its entry, without waking it. `attach` shows the\n"
                "output of one and `kill` ends it, by its command id.\n"
                "\n"
                "  --json                   an array of objects\n"
                "\n"
                "Examples:\n"
                "  sandboxd services dev\n"
                "  sandboxd attach dev service.db\n",
        .options = cli_json_option,
    };

    cli_parse(argc, argv, 1, 1, &usage);
    return cli_list("/v1/sandboxes/*/services", argv[optind], "services", columns, COUNT(columns));
}
