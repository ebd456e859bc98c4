#include "parser.h"

#include <ctype.h>

#include "base/json.h"
#include "base/text.h"
#include "protocol/build.h"
#include "words.h"

#define MAX_DOCUMENTS 256
#define MAX_FLAGS 256

static const char *const keywords[KEYWORD_COUNT] = {
    "ADD",    "ARG",   "CMD",         "COPY",  "ENTRYPOINT", "ENV",
    "EXPOSE", "FROM",  "HEALTHCHECK", "LABEL", "MAINTAINER", "ONBUILD",
    "RUN",    "SHELL", "STOPSIGNAL",  "USER",  "VOLUME",     "WORKDIR",
};

static const char *const *const known_flags[KEYWORD_COUNT] = {
    [KEYWORD_ADD] =
        (const char *const[]){"checksum", "chmod", "chown", "exclude", "link", "unpack", NULL},
    [KEYWORD_COPY] =
        (const char *const[]){"chmod", "chown", "exclude", "from", "link", "parents", NULL},
    [KEYWORD_FROM] = (const char *const[]){"platform", NULL},
    [KEYWORD_HEALTHCHECK] = (const char *const[]){"interval", "retries", "start-interval",
                                                  "start-period", "timeout", NULL},
    [KEYWORD_RUN] = (const char *const[]){"mount", "network", "security", NULL},
};

struct lines {
    char *rest; /* NULL at the end */
    unsigned number;
};

static char *next_line(struct lines *lines)
{
    lines->number += lines->rest != NULL;
    return strsep(&lines->rest, "\n");
}

static char *trimmed(const char *text, size_t size)
{
    while (size && strchr(BLANKS, *text))
        text++, size--;
    while (size && strchr(BLANKS, text[size - 1]))
        size--;
    return mem_copy(text, size);
}

static bool is_usual_syntax(const char *value)
{
    const char *name = value + (text_starts_with(value, "docker.io/") ? strlen("docker.io/") : 0);
    auto_free char *repository = mem_copy(name, strcspn(name, ":@"));

    return text_is_among(
        repository, (const char *const[]){"docker/dockerfile", "docker/dockerfile-upstream", NULL});
}

/* They are the comments of the form "# name=value" that come before all else. */
static int read_directives(const char *text, struct dockerfile *file, struct err *e)
{
    for (file->line = 1; *(text += strspn(text, BLANKS)) == '#'; file->line++) {
        const char *equals = text + strcspn(text, "=\n"), *end = strchrnul(text, '\n');

        if (*equals != '=')
            break;

        auto_free char *name = trimmed(text + 1, (size_t)(equals - text - 1));
        auto_free char *value = trimmed(equals + 1, (size_t)(end - equals - 1));
        if (strcasecmp(name, "escape") == 0 && strcmp(value, "\\") != 0 && strcmp(value, "`") != 0)
            return err_set(e, EINVAL, "the escape character can only be \\ or `");
        if (strcasecmp(name, "syntax") == 0 && !is_usual_syntax(value))
            return err_set(e, ENOTSUP,
                           "the syntax \"%.100s\" is not supported; only docker/dockerfile is",
                           value);
        if (!text_is_among(name, (const char *const[]){"escape", "syntax", "check", NULL}))
            break;
        if (strcasecmp(name, "escape") == 0)
            file->escape = *value;
        text = end + (*end != '\0');
    }
    return 0;
}

/* Comments and empty lines are passed over, also between continued ones. False at the end. */
static bool join_lines(struct lines *lines, struct dockerfile *file, struct buf *joined)
{
    bool has_begun = false;

    for (const char *line; (line = next_line(lines));) {
        const char *start = line + strspn(line, BLANKS), *end = line + strlen(line);

        if (!*start || *start == '#')
            continue;
        if (!has_begun)
            file->line = lines->number;
        while (strchr(BLANKS, end[-1]))
            end--;

        bool goes_on = end[-1] == file->escape && (end - start < 2 || end[-2] != file->escape);
        line = has_begun ? line : start;
        buf_add(joined, line, (size_t)(end - goes_on - line));
        has_begun = true;
        if (!goes_on)
            break;
    }
    return has_begun;
}

static int read_keyword(const char **text, enum keyword *keyword, struct err *e)
{
    auto_free char *word = mem_copy(*text, strcspn(*text, BLANKS));

    *text += strlen(word);
    for (char *at = word; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    for (*keyword = 0; *keyword < KEYWORD_COUNT; (*keyword)++)
        if (strcmp(word, keywords[*keyword]) == 0)
            return 0;
    if (strstr(word, "\xc2\xa0"))
        return err_set(e, EINVAL, "there is a no-break space here; type a plain one");

    const char *closest = strlen(word) < 20 ? text_closest(word, keywords, KEYWORD_COUNT) : NULL;
    err_set(e, EINVAL, "\"%.40s\" is no instruction", word);
    return closest ? err_remedy(e, "did you mean %s?", closest)
                   : err_remedy(
                         e, "a line that goes on from the last needs a \\ at the end of that one");
}

static int check_flag(enum keyword keyword, const char *flag, struct err *e)
{
    auto_free char *name = mem_copy(flag, strcspn(flag, "="));
    auto_buf struct buf known = {0};

    for (const char *const *it = known_flags[keyword]; it && *it; it++) {
        if (strcmp(*it, name) == 0)
            return 0;
        buf_printf(&known, " --%s", *it);
    }
    return err_set(e, ENOTSUP, "%s --%.40s is not supported; %s%s", keywords[keyword], name,
                   known.size ? "it takes" : "it takes no flags", buf_text(&known));
}

static int read_flags(const char *text, char escape, struct instruction *instruction, struct err *e)
{
    while (text_starts_with(text += strspn(text, BLANKS), "--")) {
        auto_free char *flag = word_next(&text, escape);

        if (strcmp(flag, "--") == 0)
            break;
        if (instruction->flags.count == MAX_FLAGS)
            return err_set(e, EFBIG, "an instruction may have %d flags at most", MAX_FLAGS);
        if (check_flag(instruction->keyword, flag + 2, e) < 0)
            return -1;
        strings_add(&instruction->flags, flag + 2);
    }
    instruction->rest = trimmed(text, strlen(text));
    if (!*instruction->rest)
        return err_set(e, EINVAL, "%s needs arguments", keywords[instruction->keyword]);
    return 0;
}

bool parse_array(const char *text, struct strings *items)
{
    auto_json cJSON *array =
        *text == '[' ? json_parse(span_of(text), JSON_STRICT, &(struct err){0}) : NULL;
    const cJSON *item;

    cJSON_ArrayForEach (item, array)
        if (!cJSON_IsString(item))
            return false;
    json_add_texts_to(items, array);
    return array;
}

static int read_document(struct lines *lines, struct here_document *document, struct buf *whole,
                         struct err *e)
{
    auto_buf struct buf text = {0};

    for (const char *line; (line = next_line(lines));) {
        buf_printf(whole, "\n%s", line);
        if (strcmp(line + (document->strips_tabs ? strspn(line, "\t") : 0), document->name) == 0) {
            document->text = mem_strdup(buf_text(&text));
            return 0;
        }
        buf_printf(&text, "%s\n", line);
    }
    return err_set(e, EINVAL, "a here-document has no end; add a line with only %.40s on it",
                   document->name);
}

/* What follows "<<" or "<<-" in a word that opens a here-document; otherwise NULL. */
static char *opened_name(const char *word, const char **rest, bool *strips_tabs)
{
    const char *at = word + strspn(word, "0123456789");

    if (!text_starts_with(at, "<<") || strchr(at + 2, '<'))
        return NULL;
    *strips_tabs = at[2] == '-';
    at += 2 + *strips_tabs;
    if (*at)
        return mem_strdup(at);

    const char *after = *rest;
    char *name = word_next(&after, '\\');
    if (name && !isdigit((unsigned char)*name) && !strpbrk(name, "()$"))
        return *rest = after, name;
    free(name);
    return NULL;
}

static int read_documents(struct lines *lines, struct instruction *instruction, struct buf *whole,
                          struct err *e)
{
    const char *rest = instruction->rest;
    enum keyword keyword = instruction->keyword;

    if (keyword == KEYWORD_ONBUILD && read_keyword(&rest, &keyword, e) < 0)
        return -1;
    if (instruction->keyword == KEYWORD_ONBUILD &&
        (keyword == KEYWORD_ONBUILD || keyword == KEYWORD_FROM || keyword == KEYWORD_MAINTAINER))
        return err_set(e, EINVAL, "ONBUILD cannot be followed by %s", keywords[keyword]);
    if (keyword != KEYWORD_RUN && keyword != KEYWORD_COPY && keyword != KEYWORD_ADD)
        return 0;

    bool is_in_sum = false; /* where "<<" is a shift */
    for (char *next; (next = word_next(&rest, '\\'));) {
        auto_free char *word = next;
        bool strips_tabs;
        auto_free char *quoted = is_in_sum ? NULL : opened_name(word, &rest, &strips_tabs);

        is_in_sum = (is_in_sum || strstr(word, "((")) && !strstr(word, "))");
        if (!quoted)
            continue;
        if (instruction->document_count == MAX_DOCUMENTS)
            return err_set(e, EFBIG, "an instruction may have %d here-documents at most",
                           MAX_DOCUMENTS);
        instruction->documents = mem_resize(instruction->documents, instruction->document_count + 1,
                                            sizeof *instruction->documents);

        struct here_document *document = &instruction->documents[instruction->document_count++];
        *document =
            (struct here_document){word_expand(quoted, &(struct scope){.escape = '\\'}, e),
                                   .expands = !strpbrk(quoted, "\"'"), .strips_tabs = strips_tabs};
        if (!document->name || read_document(lines, document, whole, e) < 0)
            return -1;
    }
    return 0;
}

char *here_document_text(const struct here_document *document)
{
    auto_buf struct buf text = {0};

    for (const char *line = document->text; *line; line = strchr(line, '\n') + 1) {
        line += document->strips_tabs ? strspn(line, "\t") : 0;
        buf_add(&text, line, strcspn(line, "\n") + 1);
    }
    return mem_strdup(buf_text(&text));
}

static int read_instruction(struct lines *lines, struct buf *joined, struct dockerfile *file,
                            struct err *e)
{
    const char *text = buf_text(joined);

    if (file->count == BUILD_MAX_STEPS)
        return err_set(e, EFBIG, "a Dockerfile may have %d instructions at most", BUILD_MAX_STEPS);
    if (file->count % 64 == 0)
        file->instructions =
            mem_resize(file->instructions, file->count + 64, sizeof *file->instructions);

    struct instruction *instruction = &file->instructions[file->count++];
    *instruction = (struct instruction){.line = file->line};
    if (read_keyword(&text, &instruction->keyword, e) < 0 ||
        read_flags(text, file->escape, instruction, e) < 0 ||
        read_documents(lines, instruction, joined, e) < 0)
        return -1;
    instruction->text = mem_strdup(joined->data);
    return 0;
}

int dockerfile_parse(struct span text, struct dockerfile *file, struct err *e)
{
    auto_free char *plain = plain_text(text, e);
    struct lines lines = {plain, 0};

    file->escape = '\\';
    if (!plain || read_directives(plain, file, e) < 0)
        return -1;
    for (;;) {
        auto_buf struct buf joined = {0};

        if (!join_lines(&lines, file, &joined))
            return 0;
        if (read_instruction(&lines, &joined, file, e) < 0)
            return -1;
    }
}

void dockerfile_free(struct dockerfile *file)
{
    for (size_t i = 0; i < file->count; i++) {
        struct instruction *instruction = &file->instructions[i];

        for (size_t j = 0; j < instruction->document_count; j++) {
            free(instruction->documents[j].name);
            free(instruction->documents[j].text);
        }
        free(instruction->documents);
        strings_free(&instruction->flags);
        free(instruction->text);
        free(instruction->rest);
    }
    free(file->instructions);
}
