/* `sandboxd snapshot`, but for its archives. */
#include "snapshots.h"

#include <limits.h>

#include "asking.h"

const char snapshot_help[] =
    "Usage: sandboxd snapshot create SANDBOX [NAME] [--json]\n"
    "       sandboxd snapshot ls [SANDBOX] [--kind KIND] [-q] [-A] [--json]\n"
    "       sandboxd snapshot rm SNAPSHOT...\n"
    "       sandboxd snapshot export SNAPSHOT FILE|-\n"
    "       sandboxd snapshot import NAME FILE|- [--image NAME]\n"
    "\n"
    "A snapshot is a sandbox's files at one moment, to restore or to make other sandboxes from.\n"
    "It never changes, and it keeps its image. SNAPSHOT is an id or a name.\n"
    "\n"
    "  create   take one of a running, paused or stopped sandbox, and print its id\n"
    "  ls       list them, or one sandbox's, the oldest first: -q for ids alone, -A for every\n"
    "           tenant's. KIND is manual, checkpoint, backup or fork.\n"
    "  rm       delete them; sandboxes that were made from them keep their files\n"
    "  export   write its changes to its image as a tar archive\n"
    "  import   make one from such an archive, and print its id. The same image has to be\n"
    "           here; --image gives its name if that is another.\n"
    "\n"
    "Examples:\n"
    "  sandboxd snapshot create dev prepared && sandboxd create --from prepared\n"
    "  sandboxd snapshot export prepared - | ssh other sandboxd snapshot import prepared -\n";

static int create_snapshot(int argc, char **argv)
{
    const struct usage usage = {"snapshot create", snapshot_help, .options = cli_json_option};
    auto_json cJSON *request = cJSON_CreateObject();
    struct err e = {0};

    cli_parse(argc, argv, 1, 2, &usage);
    if (optind + 1 < argc)
        json_set_text(request, "name", argv[optind + 1]);

    auto_json cJSON *snapshot =
        client_ask(&(struct client_request){"POST", "/v1/sandboxes/*/snapshots", argv[optind],
                                            .body = request},
                   &e);
    return cli_show(snapshot, "id", &e);
}

static int list_snapshots(int argc, char **argv)
{
    static const struct column columns[] = {
        {"TENANT", "tenant", CELL_TEXT},      {"ID", "id", CELL_TEXT},
        {"NAME", "name", CELL_TEXT},          {"IMAGE", "image", CELL_TEXT},
        {"LAYERS", "layers", CELL_COUNT},     {"DISK", "disk_bytes", CELL_SIZE},
        {"CREATED", "created_at", CELL_TEXT}, {"ADDED", "added_bytes", CELL_SIZE},
        {"KIND", "kind", CELL_TEXT},          {"CALL", "call", CELL_TEXT},
    };
    const struct usage usage = {
        .command = "snapshot ls",
        .help = snapshot_help,
        .letters = "qA",
        .options = (const struct option[]){{"json", no_argument, NULL, 'j'},
                                           {"quiet", no_argument, NULL, 'q'},
                                           {"kind", required_argument, NULL, 'k'},
                                           {"all-tenants", no_argument, NULL, 'A'},
                                           {0}},
    };
    auto_buf struct buf filter = {0};
    struct err e = {0};

    cli_parse(argc, argv, 0, 1, &usage);
    client_add_query(&filter, "sandbox", argv[optind]);
    client_add_query(&filter, "kind", cli_flag('k'));
    client_add_query(&filter, "all_tenants", cli_flag('A') ? "true" : NULL);
    client_add_query(&filter, "limit", PAGE_LIMIT);

    auto_json cJSON *snapshots = cli_get_pages("/v1/snapshots", &filter, "snapshots", NULL, &e);
    const size_t hidden = !cli_flag('A');
    return snapshots ? cli_show_rows(snapshots, columns + hidden, COUNT(columns) - hidden)
                     : cli_fail(&e);
}

static int remove_snapshots(int argc, char **argv)
{
    cli_parse(argc, argv, 1, INT_MAX,
              &(struct usage){.command = "snapshot rm", .help = snapshot_help});
    return cli_ask_each((struct client_request){"DELETE", .route = "/v1/snapshots/*"},
                        argv + optind);
}

int command_snapshot(int argc, char **argv)
{
    static const struct usage usage = {.command = "snapshot", .help = snapshot_help};
    static const struct command commands[] = {
        {"create", create_snapshot}, {"ls", list_snapshots},      {"rm", remove_snapshots},
        {"export", export_snapshot}, {"import", import_snapshot},
    };

    return cli_dispatch(argc, argv, commands, COUNT(commands), &usage);
}
