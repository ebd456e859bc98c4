#include "context.h"

#include "protocol/launcher.h"
#include "protocol/layer_tool.h"
#include "protocol/runner.h"

/* A profile resets PATH. After it, bash reads BASH_ENV, or if it is interactive PROMPT_COMMAND. */
static void keep_path_in_logins(struct context *context, const char *path)
{
    context_default(context, LOGIN_PATH, path);
    context_default(context, "BASH_ENV", LOGIN_SCRIPT);
    context_default(context, "PROMPT_COMMAND", ". " LOGIN_SCRIPT);
}

static void add_defaults(struct context *context)
{
    const char *path = context_variable(context, "PATH");

    context_default(context, "LANG", "C.UTF-8");
    if (path && strcmp(path, RUNNER_DEFAULT_PATH) != 0)
        keep_path_in_logins(context, path);
    /* Where pip and npm put that user's programs. No other user runs what this one can write. */
    if (strcmp(context->user, SANDBOX_USER) == 0)
        context_default(context, "PATH", "/home/" SANDBOX_USER "/.local/bin:" RUNNER_DEFAULT_PATH);
}

void context_get(struct wire_frame *frame, struct context *context)
{
    context->user = mem_strdup(wire_get_text(frame));
    context->directory = mem_strdup(wire_get_text(frame));
    wire_get_strings(frame, &context->environment);
    add_defaults(context);
}

const char *context_variable(const struct context *context, const char *name)
{
    size_t length = strlen(name);

    for (size_t i = 0; i < context->environment.count; i++) {
        const char *item = context->environment.items[i];

        if (strncmp(item, name, length) == 0 && item[length] == '=')
            return item + length + 1;
    }
    return NULL;
}

void context_default(struct context *context, const char *name, const char *value)
{
    if (!context_variable(context, name))
        strings_take(&context->environment, mem_printf("%s=%s", name, value));
}

void context_free(struct context *context)
{
    free(context->user);
    free(context->directory);
    strings_free(&context->environment);
    *context = (struct context){0};
}
