/* What the host makes of a runner's frames. Whatever they hold, it writes sound JSON. */
#include "api/commands/commands.h"
#include "fuzz.h"
#include "protocol/files.h"
#include "sandboxd/control/agents/tool_call.h"

static void require_json(const struct buf *text)
{
    auto_json cJSON *json = json_parse(buf_span(text), JSON_FOREIGN, &(struct err){0});

    require(json && utf8_valid(buf_span(text)));
}

static void read_outcome(struct wire_frame frame)
{
    const struct sandbox sandbox = {.policy = &(struct policy){0}};
    struct job_outcome outcome = {0};
    auto_buf struct buf result = {0};
    auto_buf struct buf listing = {0};

    if (!job_read_outcome(&frame, &outcome) || outcome.end != JOB_ANSWERED)
        return;
    tool_result_encode(&result, &(struct tool_answer){"call", false, outcome.is_error,
                                                      outcome.media, outcome.body, NULL});
    require_json(&result);

    auto_json cJSON *commands = commands_describe(&sandbox, outcome.body);
    json_print(&listing, commands, false);
    require_json(&listing);
}

static void read_entry(struct wire_frame frame)
{
    struct files_entry entry;

    files_entry_get(&frame, &entry);
    free(files_last_name(entry.path));
    require(strlen(entry.target) + strlen(entry.owner) + strlen(entry.group) < frame.size);
}

static void read_service(struct span bytes)
{
    struct service_status status;
    auto_buf struct buf output = {0};

    if (!service_status_read(bytes, &status, &output))
        return;
    require(service_state_name(status.state) && utf8_valid(buf_span(&output)));
    free(status.trouble);
}

static void fuzz(struct span input)
{
    for (struct wire_frame frame; wire_next(input, RUNNER_MAX_REPLY, &frame) > 0;) {
        require(frame.size >= WIRE_HEADER_SIZE && frame.size <= input.size);
        read_outcome(frame);
        read_entry(frame);
        read_service(frame.rest);
        take(&input, frame.size);
    }
}
