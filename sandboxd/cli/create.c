/* `sandboxd create` and `sandboxd update`. */
#include "client.h"
#include "flags.h"

enum {
    FLAG_NAME = FLAG_FIRST_OWN,
    FLAG_FROM,
    FLAG_REUSE,
    FLAG_NO_WAIT,
    FLAG_NO_ENTRY,
    FLAG_ON_TIMEOUT,
    FLAG_REMOVE_LABEL,
};

#define DEADLINE_OPTIONS                                       \
    {"timeout", required_argument, NULL, FLAG_TIMEOUT},        \
    {                                                          \
        "on-timeout", required_argument, NULL, FLAG_ON_TIMEOUT \
    }
#define DEADLINE_HELP                                                           \
    "  --timeout DURATION       a deadline, that far from now; none for none\n" \
    "  --on-timeout ACTION      delete (the default), stop or pause\n"

static void replace_text(cJSON *object, const char *key, const char *text)
{
    cJSON_DeleteItemFromObjectCaseSensitive(object, key);
    json_set_text(object, key, text);
}

static void read_deadline_flag(cJSON *request, int flag)
{
    if (flag == FLAG_TIMEOUT)
        replace_text(request, "timeout", strcmp(optarg, "none") == 0 ? NULL : optarg);
    else if (flag == FLAG_ON_TIMEOUT)
        replace_text(request, "on_timeout", optarg);
}

static const struct usage create_usage = {
    .command = "create",
    .help = "Usage: sandboxd create [FLAGS] [-- COMMAND [ARG...]]\n"
            "\n"
            "Makes a sandbox, waits until it is ready, and prints its id. COMMAND is run in the\n"
            "background whenever the sandbox starts. With none, that is the image's own command.\n"
            "\n"
            "  --name NAME              a name to call it by\n"
            "  --reuse                  if one has that name, wake it, unless it differs\n"
            "  --from SNAPSHOT          start with a snapshot's files\n" SANDBOX_HELP
            "  -e, --env NAME[=VALUE]   a variable for all its commands\n"
            "  -u, --user USER          who they run as\n" DEADLINE_HELP
            "  --no-entry               do not run the image's command\n"
            "  --no-wait                return before its startup command and services are ready\n"
            "  --json                   print the whole sandbox\n"
            "\n"
            "Examples:\n"
            "  sandboxd create --name dev --cpu 2 --memory 4GiB\n"
            "  sandboxd create --from prepared --timeout 1h --label run=42\n"
            "  sandboxd create --name web -- python3 -m http.server 8000\n",
    .letters = SANDBOX_LETTERS "e:u:",
    .options = (const struct option[]){{"name", required_argument, NULL, FLAG_NAME},
                                       {"reuse", no_argument, NULL, FLAG_REUSE},
                                       {"from", required_argument, NULL, FLAG_FROM},
                                       {"env", required_argument, NULL, 'e'},
                                       {"user", required_argument, NULL, 'u'},
                                       {"no-wait", no_argument, NULL, FLAG_NO_WAIT},
                                       {"no-entry", no_argument, NULL, FLAG_NO_ENTRY},
                                       {"json", no_argument, NULL, 'j'},
                                       DEADLINE_OPTIONS,
                                       SANDBOX_OPTIONS,
                                       {0}},
    .stop_at_operand = true,
};

static cJSON *read_creation(int argc, char **argv, struct err *e)
{
    auto_json cJSON *own = cJSON_CreateObject();
    auto_strings struct strings env = {0};
    struct sandbox_flags flags = {0};

    for (int flag; (flag = cli_next_flag(argc, argv, &create_usage)) != -1;) {
        sandbox_flags_read(&flags, flag, &create_usage);
        read_deadline_flag(own, flag);
        if (flag == FLAG_NAME || flag == FLAG_FROM || flag == 'u')
            replace_text(own,
                         flag == 'u'         ? "user"
                         : flag == FLAG_NAME ? "name"
                                             : "snapshot",
                         optarg);
        if (flag == 'e')
            flags_add_variable(&env, optarg, &create_usage);
    }
    /* `create dev` is far more often meant as a name than as a program. */
    if (optind < argc && strcmp(argv[optind - 1], "--") != 0)
        cli_misuse(&create_usage,
                   "unexpected argument \"%s\"; a name goes after --name, and a command after --",
                   argv[optind]);

    cJSON *request = sandbox_flags_request(&flags, e);
    strings_free(&flags.labels);
    if (!request)
        return NULL;
    for (cJSON *item; (item = cJSON_DetachItemFromArray(own, 0));)
        cJSON_AddItemToArray(request, item);
    cJSON_AddBoolToObject(request, "reuse", cli_flag(FLAG_REUSE) != NULL);
    cJSON_AddBoolToObject(request, "wait", !cli_flag(FLAG_NO_WAIT));
    if (cli_flag(FLAG_NO_ENTRY))
        cJSON_AddTrueToObject(request, "no_entry");
    if (env.count)
        cJSON_AddItemToObject(request, "env", json_from_variables(&env));
    if (optind < argc)
        cJSON_AddItemToObject(request, "entry",
                              json_from_texts(&(struct strings){.items = argv + optind,
                                                                .count = (size_t)(argc - optind)}));
    return request;
}

int command_create(int argc, char **argv)
{
    struct err e = {0};
    auto_json cJSON *request = read_creation(argc, argv, &e);
    auto_json cJSON *sandbox =
        request ? client_ask(&(struct client_request){"POST", "/v1/sandboxes", .body = request}, &e)
                : NULL;

    return cli_show(sandbox, "id", &e);
}

static int grow_disk(const char *sandbox, const char *size, struct err *e)
{
    auto_json cJSON *request = json_wrap("resources", json_wrap("disk", cJSON_CreateString(size)));
    auto_json cJSON *reply = client_ask(
        &(struct client_request){"PATCH", "/v1/sandboxes/*/policy", sandbox, .body = request}, e);

    return reply ? 0 : -1;
}

int command_update(int argc, char **argv)
{
    const struct usage usage = {
        .command = "update",
        .help = "Usage: sandboxd update SANDBOX [FLAGS]\n"
                "\n"
                "Changes a sandbox's labels, its deadline or its disk, without waking it.\n"
                "\n"
                "  --label KEY=VALUE        set a label; may be repeated\n"
                "  --remove-label KEY       likewise\n" DEADLINE_HELP
                "  --disk SIZE              grow its disk; one that is running is started again\n"
                "\n"
                "Example:\n"
                "  sandboxd update dev --timeout 2h --on-timeout stop\n",
        .options =
            (const struct option[]){{"label", required_argument, NULL, FLAG_LABEL},
                                    {"remove-label", required_argument, NULL, FLAG_REMOVE_LABEL},
                                    {"disk", required_argument, NULL, FLAG_DISK},
                                    DEADLINE_OPTIONS,
                                    {0}},
    };
    auto_json cJSON *request = cJSON_CreateObject();
    auto_strings struct strings removed = {0};
    struct sandbox_flags flags = {0};
    struct err e = {0};
    bool changes = false;

    for (int flag; (flag = cli_next_flag(argc, argv, &usage)) != -1; changes = true) {
        sandbox_flags_read(&flags, flag, &usage);
        read_deadline_flag(request, flag);
        if (flag == FLAG_REMOVE_LABEL)
            strings_add(&removed, optarg);
    }
    cli_expect_operands(argc, argv, 1, 1, &usage);
    if (!changes)
        cli_misuse(&usage, "say what to change");

    cJSON *labels = json_from_variables(&flags.labels);
    strings_free(&flags.labels);
    for (size_t i = 0; i < removed.count; i++)
        replace_text(labels, removed.items[i], NULL);
    cJSON_AddItemToObject(request, "labels", labels);

    if (cli_flag(FLAG_DISK) && grow_disk(argv[optind], cli_flag(FLAG_DISK), &e) < 0)
        return cli_fail(&e);

    auto_json cJSON *reply = client_ask(
        &(struct client_request){"PATCH", "/v1/sandboxes/*", argv[optind], .body = request}, &e);
    return reply ? EXIT_SUCCESS : cli_fail(&e);
}
