/* `sandboxd logs`. */
#include <inttypes.h>
#include <stdio.h>

#include "cli.h"
#include "client.h"
#include "text.h"
#include "units.h"

static const struct usage usage = {
    .command = "logs",
    .help = "Usage: sandboxd logs [-f] [--json] SANDBOX\n"
            "\n"
            "Shows a sandbox's latest events: startup and finish output, tool calls, limit kills,\n"
            "and stops with their reasons. SANDBOX is an id, a name or a session's id.\n"
            "\n"
            "  -f, --follow   go on until the sandbox is deleted\n"
            "      --json     one JSON object a line\n",
    .letters = "f",
    .options = (const struct option[]){{"follow", no_argument, NULL, 'f'},
                                       {"json", no_argument, NULL, 'j'},
                                       {0}},
};

static void add_word(struct buf *line, const char *lead, const char *text)
{
    if (text) {
        buf_add_text(line, lead);
        text_add_printable(line, span_of(text));
    }
}

static void add_amount(struct buf *line, const char *lead, uint64_t amount,
                       struct unit_text (*format)(uint64_t))
{
    if (amount)
        add_word(line, lead, format(amount).text);
}

/* Each line is set in, so that none of a tenant's text can pass for an event. */
static void add_block(struct buf *out, const char *text)
{
    while (text && *text) {
        size_t size = strcspn(text, "\n");

        buf_add_text(out, "\n    | ");
        text_add_printable(out, (struct span){text, size});
        text += size + (text[size] == '\n');
    }
}

static void add_for_people(struct buf *out, const cJSON *event)
{
    const char *detail = json_get_text(event, "detail");

    add_word(out, "", json_get_text(event, "time"));
    add_word(out, " ", json_get_text(event, "event"));
    add_word(out, " ", json_get_text(event, "tool"));
    add_word(out, " ", json_get_text(event, "call"));
    add_word(out, " ", json_get_text(event, "outcome"));
    add_amount(out, " after ", json_get_count(event, "duration_ms", 0), duration_format);
    add_amount(out, " cpu=", json_get_count(event, "cpu_ms", 0), duration_format);
    add_amount(out, " memory=", json_get_count(event, "memory_bytes", 0), size_format_roughly);
    add_amount(out, " disk=", json_get_count(event, "disk_bytes", 0), size_format_roughly);
    if (detail && strchr(detail, '\n'))
        add_block(out, detail);
    else
        add_word(out, ": ", detail);
    add_block(out, json_get_text(event, "output"));
}

/* Returns the sequence of the last, or `after` if there is none. */
static uint64_t print_events(const cJSON *reply, bool as_json, uint64_t after)
{
    const cJSON *events = json_get(reply, "events"), *event;

    cJSON_ArrayForEach (event, events) {
        auto_buf struct buf text = {0};

        if (as_json)
            json_print(&text, event, false);
        else
            add_for_people(&text, event);
        puts(buf_text(&text));
        after = json_get_count(event, "sequence", after);
    }
    return after;
}

/* By id, since the name may pass to a new sandbox. */
static int follow(const char *id, bool as_json, uint64_t after)
{
    while (fflush(stdout) == 0) {
        struct err e = {0};
        auto_free char *route = mem_printf("/v1/sandboxes/*/logs?after=%" PRIu64, after);
        auto_json cJSON *reply = client_call_again("GET", route, id, &e);

        if (!reply && e.code != CLIENT_NOT_FOUND)
            return cli_fail(&e);
        if (!reply) {
            cli_say("the sandbox has been deleted");
            return EXIT_SUCCESS;
        }
        after = print_events(reply, as_json, after);
    }
    return EXIT_FAILURE;
}

int command_logs(int argc, char **argv)
{
    bool follows = false, as_json = false;
    struct err e = {0};

    for (int flag; (flag = cli_next_flag(argc, argv, &usage)) != -1;) {
        follows |= flag == 'f';
        as_json |= flag == 'j';
    }
    cli_expect_operands(argc, argv, 1, 1, &usage);

    auto_json cJSON *reply = client_call("GET", "/v1/sandboxes/*/logs", argv[optind], &e);
    if (!reply)
        return cli_fail(&e);

    uint64_t last = print_events(reply, as_json, 0);
    return follows ? follow(json_get_text(reply, "sandbox"), as_json, last) : EXIT_SUCCESS;
}
