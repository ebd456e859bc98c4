/* What the instructions share: reading their flags and words, and sending a step. */
#include "base/text.h"
#include "plan.h"

void step_begin(const struct step *step, enum build_frame type, struct buf *request)
{
    wire_begin(request, type);
    wire_put_u32(request, step->line);
    wire_put_text(request, step->title);
    wire_put_u32(request, step->stage->tree);
}

int step_send(const struct step *step, struct buf *request)
{
    auto_buf struct buf storage = {0};
    struct wire_frame answer;

    if (request->size > BUILD_MAX_FRAME)
        return err_set(step->e, EFBIG, "the instruction expands to more than 4MiB; shorten it");
    wire_end(request, 0);
    if (step->plan->ask(buf_span(request), &storage, &answer, step->e) < 0)
        return -1;
    step->stage->tree = wire_get_u32(&answer);
    return 0;
}

int step_flags(const struct step *step, const char *name, struct strings *values)
{
    const struct strings *flags = &step->instruction->flags;

    for (size_t i = 0; i < flags->count; i++) {
        const char *rest =
            text_starts_with(flags->items[i], name) ? flags->items[i] + strlen(name) : "?";

        if (*rest && *rest != '=')
            continue;

        char *value = *rest ? word_expand(rest + 1, &step->scope, step->e) : mem_strdup("true");
        if (!value)
            return -1;
        strings_take(values, value);
    }
    return 0;
}

char *step_flag(const struct step *step, const char *name)
{
    auto_strings struct strings values = {0};

    if (step_flags(step, name, &values) < 0)
        return NULL;
    return mem_strdup(values.count ? values.items[values.count - 1] : "");
}

int step_truth(const struct step *step, const char *name, const char *value, bool *truth)
{
    if (!value || !*value)
        return value ? 0 : -1;
    *truth = text_is_among(value, (const char *const[]){"true", "1", NULL});
    if (*truth || text_is_among(value, (const char *const[]){"false", "0", NULL}))
        return 0;
    return err_set(step->e, EINVAL, "%s is true or false, not \"%.40s\"", name, value);
}

int step_words(const struct step *step, struct strings *words)
{
    auto_strings struct strings written = {0};
    const char *rest = step->instruction->rest;
    size_t size = 0;

    if (!parse_array(rest, &written))
        for (char *word; (word = word_next(&rest, step->scope.escape));)
            strings_take(&written, word);
    for (size_t i = 0; i < written.count; i++) {
        char *word = word_expand(written.items[i], &step->scope, step->e);

        if (!word)
            return -1;
        strings_take(words, word);
        if ((size += strlen(word)) > BUILD_MAX_DOCKERFILE)
            return err_set(step->e, EFBIG, "the instruction expands to more than 1MiB; shorten it");
    }
    return 0;
}

void step_add_command(const struct step *step, const char *text, struct strings *argv)
{
    if (step->stage->config.shell.count)
        strings_add_all(argv, &step->stage->config.shell);
    else
        strings_add_array(argv, (const char *const[]){"/bin/sh", "-c"}, 2);
    strings_add(argv, text);
}
