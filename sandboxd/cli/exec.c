#include <stdio.h>

#include "client.h"
#include "flags.h"
#include "foreground.h"

int command_exec(int argc, char **argv)
{
    const struct usage usage = {
        .command = "exec",
        .help = "Usage: sandboxd exec SANDBOX [FLAGS] -- COMMAND [ARGUMENT...]\n",
        .letters = "e:u:w:",
        .options = (const struct option[]){COMMAND_OPTIONS, {0}},
        .failure = EXIT_OWN_FAILURE};
    struct command_spec spec = {0};
    struct err e = {0};

    for (int flag; (flag = cli_next_flag(argc, argv, &usage)) != -1;)
        command_flags_read(&spec, flag, &usage);
    cli_expect_operands(argc, argv, 2, argc, &usage);
    for (int i = optind + 1; i < argc; i++)
        strings_add(&spec.argv, argv[i]);

    auto_json cJSON *body = cJSON_CreateObject();
    cJSON_AddItemToObject(body, "command", json_from_texts(&spec.argv));
    cJSON_AddItemToObject(body, "env", assignments_to_json(&spec.env));
    if (spec.user)
        json_set_text(body, "user", spec.user);
    if (spec.directory)
        json_set_text(body, "workdir", spec.directory);
    if (spec.timeout_ms)
        cJSON_AddNumberToObject(body, "timeout", (double)spec.timeout_ms / 1000);
    command_spec_free(&spec);

    auto_json cJSON *result =
        client_ask(&(struct client_request){.method = "POST",
                                            .route = "/v1/sandboxes/*/commands",
                                            .subject = argv[optind],
                                            .body = body},
                   &e);
    if (!result) {
        cli_fail(&e);
        return EXIT_OWN_FAILURE;
    }
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        auto_buf struct buf bytes = {0};

        json_add_bytes_to(&bytes, json_get(result, fd == STDOUT_FILENO ? "stdout" : "stderr"));
        io_write_all(fd, bytes.data, bytes.size);
    }
    if (json_get_text(result, "message"))
        cli_say("%s", json_get_text(result, "message"));
    return (int)json_get_count(result, "exit_code", EXIT_OWN_FAILURE);
}

int command_attach(int argc, char **argv)
{
    return EXIT_USAGE;
}

int command_ps(int argc, char **argv)
{
    return EXIT_USAGE;
}

int command_kill(int argc, char **argv)
{
    return EXIT_USAGE;
}
