/* What callers' commands and services are called, in the runner and in listings. */
#include <sys/param.h>

#include "base/text.h"
#include "policy/fields.h"
#include "sandbox/job.h"

#define JOB_PREFIX "command/"
#define PLAIN_CHARACTERS WORD "%+,-./:=@"

char *command_job_name(const char *id)
{
    return id ? mem_printf(JOB_PREFIX "%s", id) : mem_strdup("");
}

const char *command_id_of(const char *job)
{
    return text_starts_with(job, JOB_PREFIX) ? job + strlen(JOB_PREFIX) : NULL;
}

static bool runs_shell_text(const struct strings *argv)
{
    auto_strings struct strings pattern = {0};

    command_from_shell_text(&pattern, "", "");
    for (size_t i = 0; i + 1 < pattern.count; i++)
        if (argv->count != pattern.count || strcmp(argv->items[i], pattern.items[i]) != 0)
            return false;
    return true;
}

static void add_quoted(struct buf *out, const char *word)
{
    struct span start = {word, strnlen(word, RUNNER_MAX_LABEL)};

    if (*word && !word[strspn(word, PLAIN_CHARACTERS)])
        buf_add(out, start.data, start.size);
    else
        text_add_quoted(out, start);
}

char *command_label(const struct strings *argv)
{
    struct buf label = {0};

    if (runs_shell_text(argv)) {
        const char *text = argv->items[argv->count - 1];

        return mem_copy(text, strnlen(text, RUNNER_MAX_LABEL));
    }
    for (size_t i = 0; i < argv->count && label.size < RUNNER_MAX_LABEL; i++) {
        buf_add_text(&label, i ? " " : "");
        add_quoted(&label, argv->items[i]);
    }
    buf_resize(&label, MIN(label.size, RUNNER_MAX_LABEL));
    return label.data;
}
