/* `sandboxd usage`. */
#include <stdio.h>

#include "asking.h"
#include "base/units.h"

#define MIB_MS_IN_GIB_HOUR (1024 * 3600 * 1000.0)

static const struct option options[] = {
    {"since", required_argument, NULL, 's'},
    {"until", required_argument, NULL, 'u'},
    {"json", no_argument, NULL, 'j'},
    {0},
};

static const struct usage usage = {
    .command = "usage",
    .help = "Usage: sandboxd usage [--since TIME] [--until TIME] [--tenant NAME] [--json]\n"
            "\n"
            "Shows what each sandbox, deleted or not, and each tenant has used. Root sees every\n"
            "tenant, and a key its own. Periods that meet add up exactly. The table rounds, so\n"
            "bill from --json.\n"
            "\n"
            "  --since TIME   from then on (default: from the start)\n"
            "  --until TIME   up to then (default: now)\n"
            "\n"
            "TIME is like 2026-01, 2026-01-31 or 2026-01-31T08:00:00+01:00, in UTC unless it\n"
            "says otherwise; or like 24h, for that long ago.\n"
            "\n"
            "Examples:\n"
            "  sandboxd usage --since 7d\n"
            "  sandboxd usage --tenant acme --since 2026-01 --until 2026-02 --json\n",
    .options = options,
};

static struct buf period(const char *since, const char *until)
{
    struct buf query = {0};

    client_add_query(&query, "since", since);
    client_add_query(&query, "until", until);
    return query;
}

/* Later pages are for the very period that the first one covered. */
static int add_later_pages(cJSON *report, struct err *e)
{
    auto_json cJSON *cursor = cJSON_DetachItemFromObjectCaseSensitive(report, "next_cursor");

    if (!cJSON_IsString(cursor))
        return 0;

    auto_buf struct buf filter =
        period(json_get_text(report, "since"), json_get_text(report, "until"));
    auto_json cJSON *later =
        cli_get_pages("/v1/usage", &filter, "sandboxes", cursor->valuestring, e);
    for (cJSON *item; (item = cJSON_DetachItemFromArray(later, 0));)
        cJSON_AddItemToArray(json_get(report, "sandboxes"), item);
    return later ? 0 : -1;
}

static void add_gib_hours(cJSON *row, const char *key, const char *from)
{
    auto_free char *text =
        mem_printf("%.3f", (double)json_get_count(row, from, 0) / MIB_MS_IN_GIB_HOUR);

    json_set_text(row, key, text);
}

static void print_rows(cJSON *rows, const struct column *columns, size_t count)
{
    cJSON *row;

    cJSON_ArrayForEach (row, rows) {
        add_gib_hours(row, "memory", "memory_mib_ms");
        add_gib_hours(row, "disk", "disk_mib_ms");
        add_gib_hours(row, "snapshots", "snapshot_mib_ms");
        add_gib_hours(row, "volumes", "volume_mib_ms");
        add_gib_hours(row, "images", "image_mib_ms");
    }
    cli_print_rows(rows, columns, count);
}

static void print_report(cJSON *report)
{
    static const struct column columns[] = {
        {"SANDBOX", "sandbox", CELL_TEXT},
        {"NAME", "name", CELL_TEXT},
        {"TENANT", "tenant", CELL_TEXT},
        {"CPU TIME", "cpu_ms", CELL_DURATION},
        {"RUNNING", "running_ms", CELL_DURATION},
        {"EGRESS", "egress_bytes", CELL_SIZE},
        {"MEMORY GiB-h", "memory", CELL_TEXT},
        {"DISK GiB-h", "disk", CELL_TEXT},
        {"SNAPSHOTS GiB-h", "snapshots", CELL_TEXT},
        {"VOLUMES GiB-h", "volumes", CELL_TEXT},
        {"IMAGES GiB-h", "images", CELL_TEXT},
    };

    print_rows(json_get(report, "sandboxes"), columns, COUNT(columns) - 3);
    putchar('\n');
    print_rows(json_get(report, "tenants"), columns + 2, COUNT(columns) - 2);
}

int command_usage(int argc, char **argv)
{
    struct err e = {0};
    uint64_t moment;

    for (int flag; (flag = cli_next_flag(argc, argv, &usage)) != -1;)
        if (flag != 'j' && time_parse(optarg, &moment, &e) < 0)
            cli_misuse(&usage, "%s", e.text);
    cli_expect_operands(argc, argv, 0, 0, &usage);

    auto_buf struct buf query = period(cli_flag('s'), cli_flag('u'));
    auto_json cJSON *report =
        client_ask(&(struct client_request){"GET", "/v1/usage", .query = &query}, &e);
    if (!report || add_later_pages(report, &e) < 0)
        return cli_fail(&e);
    if (cli_flag('j'))
        cli_print_json(report);
    else
        print_report(report);
    return EXIT_SUCCESS;
}
