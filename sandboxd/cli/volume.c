/* `sandboxd volume`. */
#include <limits.h>

#include "asking.h"

static const char help[] =
    "Usage: sandboxd volume create NAME [--size SIZE] [--json]\n"
    "       sandboxd volume ls [-q] [-A] [--json]\n"
    "       sandboxd volume rm NAME...\n"
    "\n"
    "A volume is a disk that outlasts sandboxes, and that several of them can share. They mount\n"
    "it with -v NAME:PATH, or by their policy's \"volumes\".\n"
    "\n"
    "  create   make an empty one, of 10GiB unless --size says otherwise, and print its name\n"
    "  ls       list them: -q for ids alone, -A for every tenant's\n"
    "  rm       delete them and their files, once no sandbox mounts them\n"
    "\n"
    "Example:\n"
    "  sandboxd volume create cache --size 20GiB && sandboxd create -v cache:/cache\n";

static int create_volume(int argc, char **argv)
{
    const struct usage usage = {
        "volume create", help,
        .options = (const struct option[]){
            {"size", required_argument, NULL, 's'}, {"json", no_argument, NULL, 'j'}, {0}}};
    auto_json cJSON *request = cJSON_CreateObject();
    struct err e = {0};

    cli_parse(argc, argv, 1, 1, &usage);
    json_set_text(request, "name", argv[optind]);
    if (cli_flag('s'))
        json_set_text(request, "size", cli_flag('s'));

    auto_json cJSON *volume =
        client_ask(&(struct client_request){"POST", "/v1/volumes", .body = request}, &e);
    return cli_show(volume, "name", &e);
}

static int list_volumes(int argc, char **argv)
{
    static const struct column columns[] = {
        {"TENANT", "tenant", CELL_TEXT},      {"NAME", "name", CELL_TEXT},
        {"SIZE", "size_bytes", CELL_SIZE},    {"SANDBOXES", "users", CELL_COUNT},
        {"CREATED", "created_at", CELL_TEXT},
    };
    const struct usage usage = {
        .command = "volume ls",
        .help = help,
        .letters = "qA",
        .options = (const struct option[]){{"json", no_argument, NULL, 'j'},
                                           {"quiet", no_argument, NULL, 'q'},
                                           {"all-tenants", no_argument, NULL, 'A'},
                                           {0}},
    };
    auto_buf struct buf filter = {0};
    struct err e = {0};
    cJSON *volume;

    cli_parse(argc, argv, 0, 0, &usage);
    client_add_query(&filter, "all_tenants", cli_flag('A') ? "true" : NULL);

    auto_json cJSON *reply =
        client_ask(&(struct client_request){"GET", "/v1/volumes", .query = &filter}, &e);
    if (!reply)
        return cli_fail(&e);
    cJSON_ArrayForEach (volume, json_get(reply, "volumes"))
        if (!cli_flag('j'))
            json_set_count(volume, "users",
                           (uint64_t)cJSON_GetArraySize(json_get(volume, "sandboxes")));

    const size_t hidden = !cli_flag('A');
    return cli_show_rows(json_get(reply, "volumes"), columns + hidden, COUNT(columns) - hidden);
}

static int remove_volumes(int argc, char **argv)
{
    cli_parse(argc, argv, 1, INT_MAX, &(struct usage){.command = "volume rm", .help = help});
    return cli_ask_each((struct client_request){"DELETE", .route = "/v1/volumes/*"}, argv + optind);
}

int command_volume(int argc, char **argv)
{
    static const struct usage usage = {.command = "volume", .help = help};
    static const struct command commands[] = {
        {"create", create_volume}, {"ls", list_volumes}, {"rm", remove_volumes}};

    return cli_dispatch(argc, argv, commands, COUNT(commands), &usage);
}
