/* Docker's protocol for the programs that keep a registry's credentials, or make them. */
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/io.h"
#include "credentials.h"
#include "reference.h"

#define MAX_ANSWER (1 * MiB)
#define HUB_ADDRESS "https://index.docker.io/v1/"
#define NOT_FOUND "credentials not found"
#define USER_OF_TOKENS "<token>"

/* Gives its status. */
static int run(char *program, const char *question, struct buf *answer, struct err *e)
{
    auto_fd input = io_memory_file(span_of(question));
    posix_spawn_file_actions_t streams;
    int ends[2], status = -1;
    pid_t pid;

    if (input < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(e, "make a pipe");
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&streams, ends[1], STDOUT_FILENO);

    int failure =
        posix_spawnp(&pid, program, &streams, NULL, (char *[]){program, "get", NULL}, environ);
    posix_spawn_file_actions_destroy(&streams);
    close(ends[1]);
    io_read_all(ends[0], MAX_ANSWER, answer);
    close(ends[0]);
    if (failure)
        return err_set(e, EINVAL,
                       "cannot run %.100s, which the saved logins name: %s; put it on the PATH, or "
                       "give --username",
                       program, strerror(failure));
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status != 0;
}

int credential_helper_ask(const char *name, const char *host, struct login *login, struct err *e)
{
    auto_free char *program = mem_printf("docker-credential-%s", name);
    bool is_hub = strcmp(host, registry_host("docker.io")) == 0;
    auto_buf struct buf answer = {0};

    if (!name_valid(name))
        return err_set(e, EINVAL, "\"%.100s\" cannot be a credential helper's name", name);

    int status = run(program, is_hub ? HUB_ADDRESS : host, &answer, e);
    if (status < 0 || (status && text_starts_with(buf_text(&answer), NOT_FOUND)))
        return status < 0 ? -1 : 0;

    auto_json cJSON *json = json_parse(buf_span(&answer), JSON_FOREIGN, &(struct err){0});
    const char *user = json_get_text(json, "Username"), *secret = json_get_text(json, "Secret");
    /* Only a failure's answer is sure to hold no secret. */
    if (status || !user || !secret)
        return err_set(e, EINVAL, "%s gave no credentials for %s%s%.*s; log in again", program,
                       host, status ? ": " : "", status ? (int)strcspn(buf_text(&answer), "\n") : 0,
                       buf_text(&answer));
    if (strcmp(user, USER_OF_TOKENS) == 0)
        buf_add_text(&login->identity, secret);
    else if (*secret)
        login_set_password(login, user, span_of(secret));
    return 0;
}
