/* `sandboxd ls` and `sandboxd inspect`. */
#include "asking.h"

/* "running" alone would hide that what it was made to run does not. */
static void add_trouble_to_state(cJSON *sandbox)
{
    const cJSON *service;

    cJSON_ArrayForEach (service, json_get(sandbox, "services")) {
        const char *trouble = json_text_is(service, "state", "failed")       ? "failed"
                              : json_text_is(service, "state", "restarting") ? "restarting"
                              : json_text_is(service, "health", "unhealthy") ? "unhealthy"
                                                                             : NULL;
        if (!trouble)
            continue;

        auto_free char *state = mem_printf("%s (%s %s)", json_text_or(sandbox, "state", ""),
                                           json_text_or(service, "name", ""), trouble);
        json_replace(sandbox, "state", cJSON_CreateString(state));
        return;
    }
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
    struct err e = {0};

    for (int flag; (flag = cli_next_flag(argc, argv, &usage)) != -1;)
        if (flag == 'l' || flag == 's' || flag == 'm')
            client_add_query(&filter,
                             flag == 'l'   ? "label"
                             : flag == 's' ? "state"
                                           : "image",
                             optarg);
    cli_expect_operands(argc, argv, 0, 0, &usage);
    client_add_query(&filter, "all_tenants", cli_flag('A') ? "true" : NULL);
    client_add_query(&filter, "limit", PAGE_LIMIT);

    auto_json cJSON *sandboxes = cli_get_pages("/v1/sandboxes", &filter, "sandboxes", NULL, &e);
    const size_t hidden = !cli_flag('A');
    cJSON *sandbox;

    if (!cli_flag('j'))
        cJSON_ArrayForEach (sandbox, sandboxes)
            add_trouble_to_state(sandbox);
    return sandboxes ? cli_show_rows(sandboxes, columns + hidden, COUNT(columns) - hidden)
                     : cli_fail(&e);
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
        .options = cli_json_option,
    };
    struct err e = {0};

    cli_parse(argc, argv, 1, 1, &usage);

    auto_json cJSON *sandbox = client_call("GET", "/v1/sandboxes/*", argv[optind], &e);
    if (!sandbox)
        return cli_fail(&e);
    cli_print_json(sandbox);
    return EXIT_SUCCESS;
}
