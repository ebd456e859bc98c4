/* The routes about commands, and the requests that lead to a command's output. */
#include "api/commands/command_routes.h"

#include <microhttpd.h>

#define DEFAULT_ROWS 24
#define DEFAULT_COLUMNS 80
#define MAX_OFFSET_DIGITS 16

struct arguments {
    struct command_spec spec;
    char *id, *user, *directory;
    const cJSON *input;
    struct terminal_size terminal; /* 0 by 0 for none */
    bool background, follow, image_command;
};

struct reading {
    uint64_t offsets[2];
    bool follow;
};

const struct field terminal_size_fields[] = {
    {"rows", &field_count, .offset = offsetof(struct terminal_size, rows), 1, UINT16_MAX},
    {"columns", &field_count, .offset = offsetof(struct terminal_size, columns), 1, UINT16_MAX},
    {0},
};

static int read_offset(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    const char *text = cJSON_IsString(value) ? value->valuestring : "";

    if (!*text || text[strspn(text, DIGITS)] || strlen(text) > MAX_OFFSET_DIGITS)
        return reader_expected(r, "a number of bytes");
    *(uint64_t *)slot = strtoull(text, NULL, 10);
    return 0;
}

const struct field_type field_offset = {.read = read_offset};

static int read_terminal(struct reader *r, const struct field *field, const cJSON *value,
                         void *slot)
{
    if (!cJSON_IsBool(value) && !cJSON_IsObject(value))
        return reader_expected(r, "true, or a size like { \"rows\": 24, \"columns\": 80 }");
    if (!cJSON_IsFalse(value))
        *(struct terminal_size *)slot = (struct terminal_size){DEFAULT_ROWS, DEFAULT_COLUMNS};
    return cJSON_IsObject(value) ? fields_read(r, terminal_size_fields, value, slot) : 0;
}

static int read_input(struct reader *r, const struct field *field, const cJSON *value, void *slot)
{
    if (!cJSON_IsBool(value) && !cJSON_IsString(value))
        return reader_expected(r, "all of the input as text, or true to send it later");
    return field_any.read(r, field, value, slot);
}

static int complete_spec(struct arguments *args, const struct image *image, struct err *e)
{
    struct command_spec *spec = &args->spec;
    bool has_terminal = args->terminal.rows;

    spec->directory = args->directory;
    if (args->image_command && spec->argv.count)
        return err_set(e, EINVAL, "give \"command\" or \"image_command\", and not both");
    if (args->image_command && command_spec_from_image(spec, image, e) < 0)
        return -1;
    if (spec->argv.count == 0)
        return err_set(e, EINVAL, "\"command\" is missing; give shell text, or a list of words");
    if (args->id && strcmp(args->id, ENTRY_COMMAND) == 0)
        return err_set(e, EINVAL, "that id is kept for the entry command; choose another");
    if (has_terminal && cJSON_IsString(args->input))
        return err_set(e, EINVAL,
                       "a terminal takes no \"input\" text; send it once it has started");
    spec->user = args->user;
    spec->rows = args->terminal.rows;
    spec->columns = args->terminal.columns;
    spec->input = span_of(cJSON_IsString(args->input) ? args->input->valuestring : "");
    if (args->input ? cJSON_IsTrue(args->input) : has_terminal)
        spec->flags |= EXEC_INPUT;
    if (has_terminal)
        spec->flags |= EXEC_TERMINAL;
    if (args->background)
        spec->flags |= EXEC_BACKGROUND | (args->follow ? EXEC_FOLLOWED : 0);
    return 0;
}

static void run_command(struct exchange *exchange)
{
    static const struct field_type terminal = {.read = read_terminal}, input = {.read = read_input};
    static const struct field fields[] = {
        {"command", &field_command, .offset = offsetof(struct arguments, spec.argv)},
        {"image_command", &field_flag, .offset = offsetof(struct arguments, image_command)},
        {"id", &field_name, .offset = offsetof(struct arguments, id)},
        {"env", &field_env, .offset = offsetof(struct arguments, spec.env)},
        {"user", &field_user, .offset = offsetof(struct arguments, user)},
        {"workdir", &field_text, .offset = offsetof(struct arguments, directory)},
        {"timeout", &field_duration, .offset = offsetof(struct arguments, spec.timeout_ms), 1,
         MAX_DURATION_MS},
        {"input", &input, .offset = offsetof(struct arguments, input)},
        {"terminal", &terminal, .offset = offsetof(struct arguments, terminal)},
        {"background", &field_flag, .offset = offsetof(struct arguments, background)},
        {"follow", &field_flag, .offset = offsetof(struct arguments, follow)},
        {0},
    };
    const struct entry *entry = find_sandbox(exchange);
    struct arguments args = {0};
    struct err e = {0};
    char id[ID_LENGTH + 1];

    id_generate(id);
    if (entry && exchange_read_body(exchange, fields, &args) == 0) {
        if (complete_spec(&args, &entry->sandbox->image, &e) < 0)
            exchange_fail_with(exchange, &e);
        else
            relay_new(exchange, entry->sandbox, args.id ? args.id : id, &args.spec);
    }
    command_spec_free(&args.spec);
    free(args.id);
    free(args.user);
    free(args.directory);
}

struct sandbox *find_command(struct exchange *exchange)
{
    const struct entry *entry = find_sandbox(exchange);
    struct err e = {0};

    if (entry && command_check(entry->sandbox, exchange->detail, &e) == 0)
        return entry->sandbox;
    if (entry)
        exchange_fail_with(exchange, &e);
    return NULL;
}

int command_check_found(const struct exchange *exchange, const char *sandbox, bool is_found,
                        struct err *e)
{
    const struct entry *entry = registry_find(exchange->services->registry, NULL, sandbox);

    if (!entry)
        return err_set(e, ENOENT, "the sandbox was deleted");
    return is_found ? 0 : command_refuse_unknown(entry->sandbox, exchange->detail, e);
}

static void read_output(struct exchange *exchange)
{
    static const struct field fields[] = {
        {"stdout", &field_offset, .offset = offsetof(struct reading, offsets[0])},
        {"stderr", &field_offset, .offset = offsetof(struct reading, offsets[1])},
        {"follow", &field_flag, .offset = offsetof(struct reading, follow)},
        {0},
    };
    const struct entry *entry = find_sandbox(exchange);
    struct reading reading = {.follow = true};

    if (entry && exchange_read_query(exchange, fields, &reading) == 0)
        relay_existing(exchange, entry->sandbox, reading.offsets,
                       reading.follow ? INTEREST_OUTPUT : INTEREST_SO_FAR);
}

const struct route command_routes[] = {
    {"POST", "/v1/sandboxes/*/commands", run_command, FOR_TENANTS, .about = ABOUT_CONTENTS},
    {"GET", "/v1/sandboxes/*/commands", list_commands, FOR_TENANTS, .about = ABOUT_CONTENTS},
    {"GET", "/v1/sandboxes/*/commands/*", show_command, FOR_TENANTS, .about = ABOUT_CONTENTS},
    {"DELETE", "/v1/sandboxes/*/commands/*", delete_command, FOR_TENANTS, .about = ABOUT_CONTENTS},
    {"GET", "/v1/sandboxes/*/commands/*/output", read_output, FOR_TENANTS, .about = ABOUT_CONTENTS},
    {"POST", "/v1/sandboxes/*/commands/*/input", feed_command, FOR_TENANTS, ABOUT_CONTENTS,
     .streams_body = true},
    {"POST", "/v1/sandboxes/*/commands/*/signal", signal_command, FOR_TENANTS,
     .about = ABOUT_CONTENTS},
    {"POST", "/v1/sandboxes/*/commands/*/resize", resize_command, FOR_TENANTS,
     .about = ABOUT_CONTENTS},
    {"POST", "/v1/sandboxes/*/commands/*/kill", kill_command, FOR_TENANTS, .about = ABOUT_CONTENTS},
    {0},
};
