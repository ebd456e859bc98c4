/* `sandboxd snapshot`, but for its archives. */
#include "snapshots.h"

#include <limits.h>

#include "client.h"

const char snapshot_help[] =
    "Usage: sandboxd snapshot create SANDBOX [NAME] [--json]\n"
    "       sandboxd snapshot ls [-q] [-A] [--json]\n"
    "       sandboxd snapshot rm SNAPSHOT...\n"
    "       sandboxd snapshot export SNAPSHOT FILE|-\n"
    "       sandboxd snapshot import NAME FILE|- [--image NAME]\n"
    "\n"
    "A snapshot is a sandbox's files at one moment, to make other sandboxes from. It never\n"
    "changes, and it keeps its image. SNAPSHOT is an id or a name.\n"
    "\n"
    "  create   take one of a running, paused or stopped sandbox, and print its id\n"
    "  ls       list them, the oldest first: -q for ids alone, -A for every tenant's\n"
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
    const struct usage usage = {
        .command = "snapshot create",
        .help = snapshot_help,
        .options = (const struct option[]){{"json", no_argument, NULL, 'j'}, {0}},
    };
    auto_json cJSON *request = cJSON_CreateObject();
    struct err e = {0};
    bool as_json = false;

    while (cli_next_flag(argc, argv, &usage) != -1)
        as_json = true;
    cli_expect_operands(argc, argv, 1, 2, &usage);
    if (optind + 1 < argc)
        json_set_text(request, "name", argv[optind + 1]);

    auto_json cJSON *snapshot =
        client_ask(&(struct client_request){"POST", "/v1/sandboxes/*/snapshots", argv[optind],
                                            .body = request},
                   &e);
    if (!snapshot)
        return cli_fail(&e);
    if (as_json)
        cli_print_json(snapshot);
    else
        cli_print_line(json_get_text(snapshot, "id"));
    return EXIT_SUCCESS;
}

static int add_all_pages(cJSON *all, bool all_tenants, struct err *e)
{
    auto_free char *cursor = NULL;

    do {
        auto_buf struct buf query = {0};

        client_add_query(&query, "all_tenants", all_tenants ? "true" : NULL);
        client_add_query(&query, "limit", "1000");
        client_add_query(&query, "cursor", cursor);

        auto_json cJSON *page =
            client_ask(&(struct client_request){"GET", "/v1/snapshots", .query = &query}, e);
        if (!page)
            return -1;
        for (cJSON *item; (item = cJSON_DetachItemFromArray(json_get(page, "snapshots"), 0));)
            cJSON_AddItemToArray(all, item);
        free(cursor);
        cursor = json_copy_text(page, "next_cursor");
    } while (cursor);
    return 0;
}

static int list_snapshots(int argc, char **argv)
{
    static const struct column columns[] = {
        {"TENANT", "tenant", CELL_TEXT},      {"ID", "id", CELL_TEXT},
        {"NAME", "name", CELL_TEXT},          {"IMAGE", "image", CELL_TEXT},
        {"LAYERS", "layers", CELL_COUNT},     {"DISK", "disk_bytes", CELL_SIZE},
        {"CREATED", "created_at", CELL_TEXT},
    };
    const struct usage usage = {
        .command = "snapshot ls",
        .help = snapshot_help,
        .letters = "qA",
        .options = (const struct option[]){{"json", no_argument, NULL, 'j'},
                                           {"quiet", no_argument, NULL, 'q'},
                                           {"all-tenants", no_argument, NULL, 'A'},
                                           {0}},
    };
    auto_json cJSON *snapshots = cJSON_CreateArray();
    bool as_json = false, quiet = false, all_tenants = false;
    const cJSON *snapshot;
    struct err e = {0};

    for (int flag; (flag = cli_next_flag(argc, argv, &usage)) != -1;) {
        as_json |= flag == 'j';
        quiet |= flag == 'q';
        all_tenants |= flag == 'A';
    }
    cli_expect_operands(argc, argv, 0, 0, &usage);
    if (add_all_pages(snapshots, all_tenants, &e) < 0)
        return cli_fail(&e);
    if (as_json)
        cli_print_json(snapshots);
    else if (!quiet)
        cli_print_rows(snapshots, columns + !all_tenants, COUNT(columns) - !all_tenants);
    else
        cJSON_ArrayForEach (snapshot, snapshots)
            cli_print_line(json_get_text(snapshot, "id"));
    return EXIT_SUCCESS;
}

static int remove_snapshots(int argc, char **argv)
{
    const struct usage usage = {.command = "snapshot rm", .help = snapshot_help};
    int status = EXIT_SUCCESS;

    cli_next_flag(argc, argv, &usage);
    cli_expect_operands(argc, argv, 1, INT_MAX, &usage);
    for (int i = optind; i < argc; i++) {
        struct err e = {0};
        auto_json cJSON *reply = client_call("DELETE", "/v1/snapshots/*", argv[i], &e);

        if (!reply)
            status = cli_fail(&e);
        if (!reply && !client_was_refused(&e))
            break;
    }
    return status;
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
