/* A policy's shell commands: its two hooks, and its custom tools. */
#include "format.h"

#define DEFAULT_TIMEOUT_MS 120000
#define MAX_HOOK_TIMEOUT_MS (24ULL * 3600 * 1000)
#define MAX_TOOL_TIMEOUT_MS 300000
#define MAX_COMMAND (64 * KiB)
#define MAX_TOOLS 128
#define MAX_TOOL_NAME 128
#define EXAMPLE "{ \"command\": \"make\", \"timeout\": \"2m\" }"

static void command_clear(struct policy_command *run)
{
    free(run->command);
    *run = (struct policy_command){0};
}

static int read_shell_text(struct reader *r, const struct field *field, const cJSON *value,
                           void *slot)
{
    char **text = slot;

    if (cJSON_IsNull(value)) {
        mem_replace(text, NULL);
        return 0;
    }
    if (!cJSON_IsString(value) || !*value->valuestring)
        return reader_expected(r, "shell text in double quotes, or null for none");
    if (strlen(value->valuestring) > MAX_COMMAND)
        return err_set(r->e, E2BIG,
                       "the command is longer than %lluKiB; put it in a script in the image",
                       MAX_COMMAND / KiB);
    return field_text.read(r, field, value, slot);
}

const struct field_type field_shell_text = {read_shell_text, field_write_optional_text};

#define AT(member) .offset = offsetof(struct policy_command, member)

const struct field hook_fields[] = {
    {"command", &field_shell_text, AT(command)},
    {"timeout", &field_time, AT(timeout_ms), 1, MAX_HOOK_TIMEOUT_MS},
    {0},
};

const struct field tool_fields[] = {
    {"command", &field_shell_text, AT(command)},
    {"timeout", &field_time, AT(timeout_ms), 1, MAX_TOOL_TIMEOUT_MS},
    {0},
};

static int read_command(struct reader *r, const struct field *fields, const cJSON *value,
                        struct policy_command *run)
{
    if (cJSON_IsNull(value)) {
        command_clear(run);
        return 0;
    }
    if (!cJSON_IsObject(value))
        return reader_expected(r, "an object like " EXAMPLE ", or null for none");
    if (!run->timeout_ms)
        run->timeout_ms = DEFAULT_TIMEOUT_MS;
    return fields_read(r, fields, value, run);
}

static int read_hook(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    return read_command(r, field->members, value, slot);
}

static cJSON *write_hook(const struct field *field, const void *slot)
{
    const struct policy_command *run = slot;

    return run->command ? fields_write(field->members, run) : cJSON_CreateNull();
}

static struct policy_tool *find_or_add_tool(struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->tool_count; i++)
        if (strcmp(policy->tools[i].name, name) == 0)
            return &policy->tools[i];
    policy->tools = mem_resize(policy->tools, policy->tool_count + 1, sizeof *policy->tools);
    policy->tools[policy->tool_count] = (struct policy_tool){.name = mem_strdup(name)};
    return &policy->tools[policy->tool_count++];
}

static void remove_tool(struct policy *policy, struct policy_tool *tool)
{
    free(tool->name);
    policy->tool_count--;
    memmove(tool, tool + 1, (size_t)(policy->tools + policy->tool_count - tool) * sizeof *tool);
}

static int read_tool(struct reader *r, const cJSON *value, void *state)
{
    struct policy *policy = state;
    const char *name = value->string;

    if (!*name || strlen(name) > MAX_TOOL_NAME || name[strspn(name, WORD "-")])
        return err_set(r->e, EINVAL, "not a tool's name; write 1 to %d letters, digits, '_' or '-'",
                       MAX_TOOL_NAME);

    struct policy_tool *tool = find_or_add_tool(policy, name);
    if (read_command(r, tool_fields, value, &tool->run) < 0)
        return -1;
    if (!tool->run.command && cJSON_IsObject(value) && !json_get(value, "command"))
        return err_set(r->e, EINVAL, "\"command\" is missing; write " EXAMPLE);
    if (!tool->run.command)
        remove_tool(policy, tool);
    if (policy->tool_count > MAX_TOOLS)
        return err_set(r->e, E2BIG, "too many tools; list at most %d", MAX_TOOLS);
    return 0;
}

static int read_tools(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    if (!cJSON_IsObject(value))
        return reader_expected(r, "an object, like { \"build\": " EXAMPLE " }");
    return reader_each(r, value, read_tool, slot);
}

static cJSON *write_tools(const struct field *field, const void *slot)
{
    const struct policy *policy = slot;
    cJSON *object = cJSON_CreateObject();

    for (size_t i = 0; i < policy->tool_count; i++)
        cJSON_AddItemToObject(object, policy->tools[i].name,
                              fields_write(tool_fields, &policy->tools[i].run));
    return object;
}

const struct field_type field_hook = {read_hook, write_hook};
const struct field_type field_tools = {read_tools, write_tools};

void commands_free(struct policy *policy)
{
    free(policy->startup.command);
    free(policy->finish.command);
    free(policy->worker.command);
    for (size_t i = 0; i < policy->tool_count; i++) {
        free(policy->tools[i].name);
        free(policy->tools[i].run.command);
    }
    free(policy->tools);
}
