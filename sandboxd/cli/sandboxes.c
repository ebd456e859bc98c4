/* `sandboxd ls` and `sandboxd inspect`. */
#include "sandboxes.h"

#include "client.h"

cJSON *cli_list_sandboxes(const struct buf *filter, struct err *e)
{
    cJSON *all = cJSON_CreateArray();
    auto_free char *cursor = NULL;

    do {
        auto_buf struct buf query = {0};

        buf_add(&query, filter->data, filter->size);
        client_add_query(&query, "limit", "1000");
        client_add_query(&query, "cursor", cursor);

        auto_json cJSON *page =
            client_ask(&(struct client_request){"GET", "/v1/sandboxes", .query = &query}, e);
        if (!page) {
            cJSON_Delete(all);
            return NULL;
        }
        for (cJSON *item; (item = cJSON_DetachItemFromArray(json_get(page, "sandboxes"), 0));)
            cJSON_AddItemToArray(all, item);
        free(cursor);
        cursor = json_copy_text(page, "next_cursor");
    } while (cursor);
    return all;
}

int command_ls(int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},
        {"quiet", no_argument, NULL, 'q'},
        {"label", required_argument, NULL, 'l'},
        {"state", required_argument, NULL, 's'},
        {"image", required_argument, NULL, 'm'},
        {"all-tenants", no_argument, NULL, 'A'},
        {0},
    };
    static const struct usage usage = {
        .command = "ls",
        .help = "Usage: sandboxd ls [FLAGS]\n"
                "\n"
                "Lists sandboxes, the oldest first. A session's has the session's id as its name.\n"
                "\n"
                "  --label KEY[=VALUE]   only those with this label; may be repeated\n"
                "  --state STATE,...     only those that are running, paused, stopped, ...\n"
                "  --image NAME          only those on this image\n"
                "  -A, --all-tenants     every tenant's, for root\n"
                "  -q, --quiet           ids alone\n"
                "  --json                an array of objects\n"
                "\n"
                "Examples:\n"
                "  sandboxd ls --state running,paused\n"
                "  sandboxd ls -q --label run=42 | xargs sandboxd rm\n",
        .letters = "qA",
        .options = options,
    };
    static const struct column columns[] = {
        {"TENANT", "tenant", CELL_TEXT},       {"ID", "id", CELL_TEXT},
        {"NAME", "name", CELL_TEXT},           {"STATE", "state", CELL_TEXT},
        {"IMAGE", "image", CELL_TEXT},         {"POLICY", "policy", CELL_TEXT},
        {"CPU TIME", "cpu_ms", CELL_DURATION}, {"MEMORY", "memory_bytes", CELL_SIZE},
        {"DISK", "disk_bytes", CELL_SIZE},     {"CREATED", "created_at", CELL_TEXT},
    };
    auto_buf struct buf filter = {0};
    bool as_json = false, quiet = false, all_tenants = false;
    struct err e = {0};
    const cJSON *sandbox;

    for (int flag; (flag = cli_next_flag(argc, argv, &usage)) != -1;) {
        as_json |= flag == 'j';
        quiet |= flag == 'q';
        all_tenants |= flag == 'A';
        if (flag == 'l' || flag == 's' || flag == 'm')
            client_add_query(&filter,
                             flag == 'l'   ? "label"
                             : flag == 's' ? "state"
                                           : "image",
                             optarg);
    }
    cli_expect_operands(argc, argv, 0, 0, &usage);
    client_add_query(&filter, "all_tenants", all_tenants ? "true" : NULL);

    auto_json cJSON *sandboxes = cli_list_sandboxes(&filter, &e);
    if (!sandboxes)
        return cli_fail(&e);
    if (as_json)
        cli_print_json(sandboxes);
    else if (!quiet)
        cli_print_rows(sandboxes, columns + !all_tenants, COUNT(columns) - !all_tenants);
    else
        cJSON_ArrayForEach (sandbox, sandboxes)
            cli_print_line(json_get_text(sandbox, "id"));
    return EXIT_SUCCESS;
}

int command_inspect(int argc, char **argv)
{
    const struct usage usage = {
        .command = "inspect",
        .help = "Usage: sandboxd inspect SANDBOX\n"
                "\n"
                "Prints all that is known of a sandbox, its resolved policy included, as JSON.\n"
                "It does not wake the sandbox.\n"
                "\n"
                "Example:\n"
                "  sandboxd inspect web | jq .resolved_policy.resources\n",
        .options = (const struct option[]){{"json", no_argument, NULL, 'j'}, {0}},
    };
    struct err e = {0};

    while (cli_next_flag(argc, argv, &usage) != -1)
        continue;
    cli_expect_operands(argc, argv, 1, 1, &usage);

    auto_json cJSON *sandbox = client_call("GET", "/v1/sandboxes/*", argv[optind], &e);
    if (!sandbox)
        return cli_fail(&e);
    cli_print_json(sandbox);
    return EXIT_SUCCESS;
}
