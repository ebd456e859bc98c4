/*
 * `sandboxd run` through a daemon. The sandbox has a near deadline, which this process keeps
 * moving, so it goes even if this process is killed or cut off.
 */
#include "exec.h"
#include "follow.h"
#include "protocol/exit_status.h"

#define SANDBOX_ROUTE "/v1/sandboxes/*"
#define LEASE "2m"
#define RENEWAL_SECONDS 15

static void *renew_lease(void *context)
{
    const struct follow *follow = context;
    auto_json cJSON *change = cJSON_CreateObject();
    const struct client_request request = {"PATCH", SANDBOX_ROUTE, follow->sandbox, .body = change};

    json_set_text(change, "timeout", LEASE);
    while (sleep(RENEWAL_SECONDS) == 0)
        cJSON_Delete(client_ask(&request, &(struct err){0}));
    return NULL;
}

static void delete_sandbox(const struct follow *follow)
{
    struct err e = {0};
    auto_buf struct buf query = {0};

    client_add_query(&query, "finish", "true");

    auto_json cJSON *reply = client_ask(
        &(struct client_request){"DELETE", SANDBOX_ROUTE, follow->sandbox, .query = &query}, &e);
    if (!reply && e.code != CLIENT_NOT_FOUND)
        cli_say("the sandbox %s is still there: %s", follow->sandbox, e.text);
}

/* The command waits for the policy's startup, and the lease is renewed meanwhile. */
static char *create_sandbox(const struct sandbox_flags *flags, struct err *e)
{
    auto_json cJSON *request = sandbox_flags_request(flags, e);

    if (!request)
        return NULL;
    json_set_text(request, "timeout", LEASE);
    cJSON_AddFalseToObject(request, "wait");
    cJSON_AddTrueToObject(request, "no_entry");

    auto_json cJSON *sandbox =
        client_ask(&(struct client_request){"POST", "/v1/sandboxes", .body = request}, e);
    char *id = json_copy_text(sandbox, "id");
    if (sandbox && !id)
        err_set(e, EPROTO, "the daemon's answer names no sandbox");
    return id;
}

void run_remotely(const struct sandbox_flags *flags, const struct command_spec *command,
                  const struct usage *usage)
{
    struct err e = {0};
    struct follow follow = {.id = "run",
                            .has_input = command->flags & EXEC_INPUT,
                            .has_terminal = command->flags & EXEC_TERMINAL,
                            .companion = renew_lease,
                            .clean_up = delete_sandbox};

    follow.request = exec_request(follow.id, command, usage);
    follow.sandbox = create_sandbox(flags, &e);
    if (follow.sandbox)
        follow_run(&follow);
    cli_fail(&e);
    _exit(EXIT_OWN_FAILURE);
}
