/* `sandboxd tenant`. */
#include "base/text.h"
#include "base/units.h"
#include "cli.h"
#include "client.h"

static const char help[] =
    "Usage: sandboxd tenant ls [--json]\n"
    "       sandboxd tenant rm NAME\n"
    "\n"
    "Tenants are listed in sandboxd.json. `ls` shows what each holds, against its ceilings;\n"
    "with a key, it shows that key's tenant alone.\n"
    "\n"
    "`rm` deletes a tenant's keys, sandboxes, snapshots and images, for good, and keeps its\n"
    "usage records. It needs root, and is safe to repeat.\n"
    "\n"
    "Examples:\n"
    "  sandboxd tenant ls\n"
    "  sandboxd usage --tenant acme --json > last-bill.json && sandboxd tenant rm acme\n";

static const struct amount {
    const char *heading, *key, *ceiling;
    struct unit_text (*format)(uint64_t amount);
    double scale;
} amounts[] = {
    {"KEYS", "keys", "", count_format, 1},
    {"SNAPSHOTS", "snapshots", "", count_format, 1},
    {"SANDBOXES", "sandboxes", "", count_format, 1},
    {"LIVE", "live_sandboxes", "max_sandboxes", count_format, 1},
    {"CPU", "cpu", "cpu", cpu_format, 1000},
    {"MEMORY", "memory_bytes", "memory_bytes", size_format_roughly, 1},
    {"DISK", "disk_bytes", "disk_bytes", size_format_roughly, 1},
    {"CPU TIME THIS MONTH", "month_cpu_ms", "month_cpu_ms", duration_format_roughly, 1},
};

static void add_number(struct buf *cell, const char *before, const struct amount *amount,
                       const cJSON *number)
{
    if (cJSON_IsNumber(number))
        buf_printf(cell, "%s%s", before,
                   amount->format((uint64_t)(number->valuedouble * amount->scale + 0.5)).text);
}

static void add_row(struct strings *cells, const cJSON *tenant)
{
    const cJSON *limits = json_get(tenant, "limits");
    const char *name = json_get_text(tenant, "name");

    strings_take(cells,
                 mem_printf("%s%s", name ? name : "", cJSON_IsObject(limits) ? "" : " (unlisted)"));
    for (size_t i = 0; i < COUNT(amounts); i++) {
        auto_buf struct buf cell = {0};

        add_number(&cell, "", &amounts[i], json_get(tenant, amounts[i].key));
        add_number(&cell, " / ", &amounts[i], json_get(limits, amounts[i].ceiling));
        strings_add(cells, buf_text(&cell));
    }
}

static int list_tenants(int argc, char **argv)
{
    cli_parse(argc, argv, 0, 0, &(struct usage){"tenant ls", help, .options = cli_json_option});

    struct err e = {0};
    auto_json cJSON *reply = client_call("GET", "/v1/tenants", NULL, &e);
    const cJSON *tenants = json_get(reply, "tenants"), *tenant;
    struct strings cells = {0};

    if (!reply)
        return cli_fail(&e);
    if (cli_flag('j')) {
        cli_print_json(tenants);
        return EXIT_SUCCESS;
    }
    strings_add(&cells, "TENANT");
    for (size_t i = 0; i < COUNT(amounts); i++)
        strings_add(&cells, amounts[i].heading);
    cJSON_ArrayForEach (tenant, tenants)
        add_row(&cells, tenant);
    cli_print_table(&cells, COUNT(amounts) + 1);
    return EXIT_SUCCESS;
}

static int remove_tenant(int argc, char **argv)
{
    static const struct usage usage = {.command = "tenant rm", .help = help};
    struct err e = {0};

    cli_parse(argc, argv, 1, 1, &usage);
    if (!name_valid(argv[optind]))
        cli_misuse(&usage, "\"%.70s\" cannot be a tenant's name", argv[optind]);

    auto_json cJSON *reply = client_call("DELETE", "/v1/tenants/*", argv[optind], &e);
    return reply ? EXIT_SUCCESS : cli_fail(&e);
}

int command_tenant(int argc, char **argv)
{
    static const struct command commands[] = {{"ls", list_tenants}, {"rm", remove_tenant}};

    return cli_dispatch(argc, argv, commands, COUNT(commands),
                        &(struct usage){.command = "tenant", .help = help});
}
