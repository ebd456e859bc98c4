/* `sandboxd key`. */
#include "cli.h"
#include "client.h"

static const char help[] =
    "Usage: sandboxd key create TENANT [--json]\n"
    "       sandboxd key ls [--tenant NAME] [--json]\n"
    "       sandboxd key rm ID...\n"
    "\n"
    "A key lets a program use the API as one tenant: \"default\", or one that sandboxd.json\n"
    "lists. `create` prints the key, once; only its hash is kept. These need root.\n"
    "\n"
    "Examples:\n"
    "  sandboxd key create acme > acme.key\n"
    "  SANDBOXD_URL=https://host:7070 SANDBOXD_KEY=$(cat acme.key) sandboxd ls\n";

static int create_key(int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, {0}};
    static const struct usage usage = {.command = "key create", .help = help, .options = options};
    auto_json cJSON *body = cJSON_CreateObject();
    struct err e = {0};
    bool as_json = false;

    while (cli_next_flag(argc, argv, &usage) != -1)
        as_json = true;
    cli_expect_operands(argc, argv, cli_tenant() ? 0 : 1, 1, &usage);
    json_set_text(body, "tenant", optind < argc ? argv[optind] : cli_tenant());

    auto_json cJSON *reply = client_ask(
        &(struct client_request){.method = "POST", .route = "/v1/keys", .body = body}, &e);
    if (!reply)
        return cli_fail(&e);
    if (as_json)
        cli_print_json(reply);
    else
        cli_print_line(json_get_text(reply, "key"));
    return EXIT_SUCCESS;
}

static int list_keys(int argc, char **argv)
{
    static const struct column columns[] = {
        {"ID", "id", CELL_TEXT},
        {"TENANT", "tenant", CELL_TEXT},
        {"CREATED", "created_at", CELL_TEXT},
    };
    bool as_json = cli_json_flag(argc, argv, "key ls", help);
    struct err e = {0};
    auto_json cJSON *reply = client_call("GET", "/v1/keys", NULL, &e);

    if (!reply)
        return cli_fail(&e);
    if (as_json)
        cli_print_json(json_get(reply, "keys"));
    else
        cli_print_rows(json_get(reply, "keys"), columns, COUNT(columns));
    return EXIT_SUCCESS;
}

static int remove_keys(int argc, char **argv)
{
    static const struct usage usage = {.command = "key rm", .help = help};
    int status = EXIT_SUCCESS;

    cli_next_flag(argc, argv, &usage);
    cli_expect_operands(argc, argv, 1, argc, &usage);
    for (int i = optind; i < argc; i++) {
        struct err e = {0};
        auto_json cJSON *reply = client_call("DELETE", "/v1/keys/*", argv[i], &e);

        if (!reply)
            status = cli_fail(&e);
    }
    return status;
}

int command_key(int argc, char **argv)
{
    static const struct command commands[] = {
        {"create", create_key}, {"ls", list_keys}, {"rm", remove_keys}};

    return cli_dispatch(argc, argv, commands, COUNT(commands),
                        &(struct usage){.command = "key", .help = help});
}
