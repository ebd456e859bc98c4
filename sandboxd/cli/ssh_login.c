/*
 * Whom ssh logs in as where the image chooses the user. ssh cannot take that from a command, so a
 * `Match exec` line has it written to a file, which the next line includes.
 */
#include <ctype.h>
#include <unistd.h>

#include "base/text.h"
#include "client.h"
#include "policy/fields.h"
#include "protocol/layer_tool.h"
#include "ssh.h"

#define MAX_LOGIN 32

static char *ask_for_name(const char *sandbox)
{
    auto_json cJSON *request = json_wrap("command", cJSON_CreateString("id -un"));
    auto_json cJSON *result = client_ask(
        &(struct client_request){"POST", "/v1/sandboxes/*/commands", sandbox, .body = request},
        &(struct err){0});
    const char *output = json_text_or(result, "stdout", "");

    return mem_copy(output, strcspn(output, "\n"));
}

/* NULL for the usual user. The connection that follows reports any failure better. */
static char *find_login(const char *sandbox)
{
    auto_json cJSON *shown = client_call("GET", "/v1/sandboxes/*", sandbox, &(struct err){0});
    const char *user = json_text_or(shown, "user", SANDBOX_USER);

    if (json_get_text(json_get(shown, "resolved_policy"), "user") ||
        strcmp(user, SANDBOX_USER) == 0)
        return NULL;
    return isdigit((unsigned char)*user) ? ask_for_name(sandbox)
                                         : mem_copy(user, strcspn(user, ":"));
}

/* The sandbox may have chosen it, and it goes into ssh's configuration and on to a shell. */
static bool is_plain(const char *login)
{
    return (isalpha((unsigned char)*login) || *login == '_') && strlen(login) <= MAX_LOGIN &&
           !login[strspn(login, WORD ".-")];
}

int ssh_note_login(const char *folder, const char *sandbox, struct err *e)
{
    if (!name_valid(sandbox))
        return 0;

    auto_free char *path = mem_printf("%s/%s" SSH_DOMAIN, folder, sandbox);
    auto_free char *login = find_login(sandbox);
    if (!login || !is_plain(login))
        return unlink(path) < 0 && errno != ENOENT ? err_sys(e, "cannot remove %s", path) : 0;

    auto_free char *text = mem_printf("Host %s" SSH_DOMAIN "\n    User %s\n", sandbox, login);
    return ssh_replace_file(path, span_of(text), 0600, e);
}
