/* `sandboxd exec`: a command in one of the daemon's sandboxes. */
#include "exec.h"

#include "base/units.h"
#include "follow.h"
#include "protocol/exit_status.h"
#include "terminal.h"

enum {
    FLAG_ID = FLAG_FIRST_OWN
};

static const struct usage usage = {
    .command = "exec",
    .help = "Usage: sandboxd exec SANDBOX [FLAGS] -- COMMAND [ARGUMENT...]\n"
            "\n"
            "Runs a command in a sandbox, waking that if need be. SANDBOX is an id, a name or a\n"
            "session's id.\n"
            "\n" COMMAND_HELP
            "  -d, --detach             print its id, and leave it running in the background\n"
            "  --id ID                  choose that id; if a command has it, nothing new starts\n"
            "\n" STATUS_HELP "\n"
            "Examples:\n"
            "  sandboxd exec web -it -- bash\n"
            "  tar c src | sandboxd exec web -i -- tar x\n"
            "  sandboxd exec web -d --id server -- python3 -m http.server\n",
    .letters = COMMAND_LETTERS "d",
    .options = (const struct option[]){COMMAND_OPTIONS,
                                       {"detach", no_argument, NULL, 'd'},
                                       {"id", required_argument, NULL, FLAG_ID},
                                       {0}},
    .failure = EXIT_OWN_FAILURE,
    .stop_at_operand = true,
};

struct exec {
    const char *sandbox, *id;
    struct command_spec command;
};

static void read_flags(int argc, char **argv, struct exec *exec)
{
    for (int flag; (flag = cli_next_flag(argc, argv, &usage)) != -1;) {
        if (flag == 'd')
            exec->command.flags |= EXEC_BACKGROUND;
        else if (flag == FLAG_ID)
            exec->id = optarg;
        else
            command_flags_read(&exec->command, flag, &usage);
    }
}

/* Flags may stand on either side of the sandbox, but those after the command are the command's. */
static void read_arguments(int argc, char **argv, struct exec *exec)
{
    read_flags(argc, argv, exec);
    if (optind < argc) {
        exec->sandbox = argv[optind];
        argc -= optind, argv += optind, optind = 0;
        read_flags(argc, argv, exec);
    }
    if (optind == argc)
        cli_misuse(&usage, "exec needs a sandbox and a command, as in `sandboxd exec web -- ls`");
    for (int i = optind; i < argc; i++)
        strings_add(&exec->command.argv, argv[i]);
}

/* JSON would carry anything else as U+FFFD, and a different command would run. */
static void need_utf8(const char *word, const struct usage *called)
{
    if (word && !utf8_valid(span_of(word)))
        cli_misuse(called, "\"%.60s\" is not UTF-8; pass such bytes on standard input", word);
}

cJSON *exec_request(const char *id, const struct command_spec *command, const struct usage *called)
{
    for (size_t i = 0; i < command->argv.count; i++)
        need_utf8(command->argv.items[i], called);
    for (size_t i = 0; i < command->env.count; i++)
        need_utf8(command->env.items[i], called);
    need_utf8(command->user, called);
    need_utf8(command->directory, called);

    cJSON *request = cJSON_CreateObject();
    json_set_text(request, "id", id);
    if (command->argv.count)
        cJSON_AddItemToObject(request, "command", json_from_texts(&command->argv));
    else
        cJSON_AddTrueToObject(request, "image_command");
    cJSON_AddItemToObject(request, "env", json_from_variables(&command->env));
    cJSON_AddBoolToObject(request, "input", (command->flags & EXEC_INPUT) != 0);
    cJSON_AddBoolToObject(request, "background", (command->flags & EXEC_BACKGROUND) != 0);
    if (command->user)
        json_set_text(request, "user", command->user);
    if (command->directory)
        json_set_text(request, "workdir", command->directory);
    if (command->timeout_ms)
        json_set_text(request, "timeout", duration_format(command->timeout_ms).text);
    if (command->flags & EXEC_TERMINAL) {
        cJSON *size = cJSON_AddObjectToObject(request, "terminal");
        uint32_t rows, columns;

        terminal_size(&rows, &columns);
        json_set_count(size, "rows", rows);
        json_set_count(size, "columns", columns);
    }
    return request;
}

static int start_detached(const char *sandbox, const cJSON *request)
{
    struct err e = {0};
    auto_json cJSON *result = client_ask(
        &(struct client_request){
            .method = "POST", .route = COMMANDS_ROUTE, .subject = sandbox, .body = request},
        &e);

    if (result && !json_get_text(result, "ended")) {
        cli_print_line(json_get_text(result, "id"));
        return EXIT_SUCCESS;
    }
    const char *message = json_get_text(result, "message");
    cli_say("%s", message ? message : e.text);
    return json_text_is(result, "ended", "exit")
               ? (int)json_get_count(result, "exit_code", EXIT_OWN_FAILURE)
               : EXIT_OWN_FAILURE;
}

int command_exec(int argc, char **argv)
{
    char id[ID_LENGTH + 1];
    struct exec exec = {.id = id};

    id_generate(id);
    read_arguments(argc, argv, &exec);

    auto_json cJSON *request = exec_request(exec.id, &exec.command, &usage);
    command_spec_free(&exec.command);
    if (exec.command.flags & EXEC_BACKGROUND)
        return start_detached(exec.sandbox, request);
    follow_run(&(struct follow){.sandbox = exec.sandbox,
                                .id = exec.id,
                                .request = request,
                                .has_input = exec.command.flags & EXEC_INPUT,
                                .has_terminal = exec.command.flags & EXEC_TERMINAL});
}
