#include "words.h"

#include <ctype.h>
#include <fnmatch.h>

#include "protocol/build.h"

#define MAX_DEPTH 32
/* Each try at a pattern takes time by the value's length, and there may be one for each pair of
 * places. */
#define MAX_MATCHED_VALUE 4096
#define MAX_MATCHES 1000000

struct lexer {
    const struct scope *scope;
    const char *at;
    bool is_document;
    unsigned depth, matches;
    struct err *e;
};

const char *variable_find(const struct strings *list, const char *name)
{
    size_t length = strlen(name);

    for (size_t i = 0; list && i < list->count; i++)
        if (strncmp(list->items[i], name, length) == 0 && list->items[i][length] == '=')
            return list->items[i] + length + 1;
    return NULL;
}

char *word_next(const char **text, char escape)
{
    const char *start = *text + strspn(*text, BLANKS), *at = start;

    for (char quote = 0; *at && (quote || !strchr(BLANKS, *at)); at++) {
        if (*at == escape && quote != '\'' && at[1])
            at++;
        else if (quote ? *at == quote : *at == '"' || *at == '\'')
            quote = (char)(quote ? '\0' : *at);
    }
    *text = at;
    return at == start ? NULL : mem_copy(start, (size_t)(at - start));
}

static int read_until(struct lexer *lexer, const char *stops, bool is_pattern, struct buf *out);

static bool matches(struct lexer *lexer, const char *pattern, const char *text, size_t size)
{
    auto_free char *part = mem_copy(text, size);

    return ++lexer->matches <= MAX_MATCHES && fnmatch(pattern, part, 0) == 0;
}

static void add_trimmed(struct lexer *lexer, const char *value, const char *pattern, char end,
                        bool is_longest, struct buf *out)
{
    size_t length = strlen(value);

    for (size_t i = 0; i <= length; i++) {
        size_t cut = is_longest ? length - i : i;

        if (matches(lexer, pattern, end == '#' ? value : value + length - cut, cut)) {
            buf_add(out, end == '#' ? value + cut : value, length - cut);
            return;
        }
    }
    buf_add_text(out, value);
}

static void add_replaced(struct lexer *lexer, const char *value, const char *pattern,
                         const char *replacement, bool is_global, struct buf *out)
{
    while (*value && out->size <= BUILD_MAX_DOCKERFILE) {
        size_t size = strpbrk(pattern, "*\\") ? strlen(value) : strnlen(value, strlen(pattern));

        while (size && lexer->matches <= MAX_MATCHES && !matches(lexer, pattern, value, size))
            size--;
        buf_add(out, size ? replacement : value, size ? strlen(replacement) : 1);
        value += size ?: 1;
        if (size && !is_global)
            break;
    }
    buf_add_text(out, value);
}

/* After the name, at one of "#%/". */
static int add_matched(struct lexer *lexer, const char *value, struct buf *out)
{
    auto_buf struct buf pattern = {0};
    auto_buf struct buf replacement = {0};
    char sign = *lexer->at++;
    bool is_doubled = *lexer->at == sign;

    lexer->at += is_doubled;
    if (read_until(lexer, sign == '/' ? "/}" : "}", true, &pattern) < 0 ||
        (lexer->at[-1] == '/' && read_until(lexer, "}", false, &replacement) < 0))
        return -1;
    if (strlen(value) <= MAX_MATCHED_VALUE && sign == '/')
        add_replaced(lexer, value, buf_text(&pattern), buf_text(&replacement), is_doubled, out);
    else if (strlen(value) <= MAX_MATCHED_VALUE)
        add_trimmed(lexer, value, buf_text(&pattern), sign, is_doubled, out);
    if (strlen(value) > MAX_MATCHED_VALUE || lexer->matches > MAX_MATCHES)
        return err_set(lexer->e, EFBIG,
                       "a value is too long to match against \"%.40s\"; do that in a RUN",
                       buf_text(&pattern));
    return 0;
}

/* After the name. `value` is NULL if it is not set. */
static int add_modified(struct lexer *lexer, const char *name, const char *value, struct buf *out)
{
    auto_buf struct buf word = {0};
    bool has_colon = *lexer->at == ':';
    char sign = lexer->at[has_colon];
    bool is_set = value && (*value || !has_colon);

    if (!has_colon && sign && strchr("#%/", sign))
        return add_matched(lexer, value ?: "", out);
    if (!sign || !strchr("-+?", sign))
        return err_set(lexer->e, EINVAL,
                       "${%.40s%.2s is no substitution; close it with }, or write one of :- :+ :? "
                       "# %% and /",
                       name, lexer->at);
    lexer->at += has_colon + 1;
    if (read_until(lexer, "}", false, &word) < 0)
        return -1;
    if (sign == '?' && !is_set)
        return err_set(lexer->e, EINVAL, "%.100s: %.300s", name,
                       word.size ? word.data : "it has no value; give one with --build-arg");
    buf_add_text(out, sign == '+' ? (is_set ? buf_text(&word) : "")
                      : is_set    ? value
                                  : buf_text(&word));
    return 0;
}

/* After a dollar. */
static int add_variable(struct lexer *lexer, struct buf *out)
{
    bool has_braces = *lexer->at == '{';
    const char *start = lexer->at + has_braces;

    for (lexer->at = start; isalnum((unsigned char)*lexer->at) || *lexer->at == '_';)
        lexer->at++;

    auto_free char *name = mem_copy(start, (size_t)(lexer->at - start));
    const char *value = variable_find(lexer->scope->variables, name)
                            ?: variable_find(lexer->scope->arguments, name);
    if (!*name && has_braces)
        return err_set(lexer->e, EINVAL,
                       "${ needs a variable's name; escape a dollar that is meant");
    if (has_braces && *lexer->at != '}')
        return add_modified(lexer, name, value, out);
    lexer->at += has_braces;
    buf_add_text(out, *name ? value ?: "" : "$");
    return 0;
}

static int add_quoted(struct lexer *lexer, char quote, struct buf *out)
{
    const char escape = lexer->scope->escape;

    for (char next; (next = *lexer->at) && out->size <= BUILD_MAX_DOCKERFILE;) {
        lexer->at++;
        if (next == quote)
            return 0;
        if (quote == '"' && next == '$' && lexer->scope->variables) {
            if (add_variable(lexer, out) < 0)
                return -1;
            continue;
        }
        if (quote == '"' && next == escape && *lexer->at &&
            strchr((char[]){'"', '$', escape, 0}, *lexer->at))
            next = *lexer->at++;
        buf_add(out, &next, 1);
    }
    return *lexer->at
               ? 0
               : err_set(lexer->e, EINVAL, "a %c is not closed; close it, or escape it", quote);
}

/* After the escape character. In a pattern, it goes on to fnmatch(). */
static void add_escaped(struct lexer *lexer, bool is_pattern, struct buf *out)
{
    const char escape = lexer->scope->escape;

    if (lexer->is_document && *lexer->at != '$' && *lexer->at != escape) {
        buf_add(out, &escape, 1);
    } else if (*lexer->at) {
        buf_add(out, "\\", is_pattern);
        buf_add(out, lexer->at++, 1);
    }
}

/* Steps over the stop that it finds. */
static int read_until(struct lexer *lexer, const char *stops, bool is_pattern, struct buf *out)
{
    int result = 0;

    if (++lexer->depth > MAX_DEPTH)
        return err_set(lexer->e, EFBIG, "substitutions are nested more than %d deep", MAX_DEPTH);
    for (char next; result == 0;) {
        if (out->size > BUILD_MAX_DOCKERFILE)
            return err_set(lexer->e, EFBIG, "a value expands to more than 1MiB; shorten it");
        if (!(next = *lexer->at))
            return *stops ? err_set(lexer->e, EINVAL, "a ${ is not closed; add the }") : 0;
        lexer->at++;
        if (strchr(stops, next))
            break;
        if (next == '$' && lexer->scope->variables)
            result = add_variable(lexer, out);
        else if (next == lexer->scope->escape)
            add_escaped(lexer, is_pattern, out);
        else if ((next == '"' || next == '\'') && !lexer->is_document)
            result = add_quoted(lexer, next, out);
        else
            buf_add(out, &next, 1);
    }
    lexer->depth--;
    return result;
}

static char *expand(struct lexer lexer)
{
    auto_buf struct buf out = {0};

    return read_until(&lexer, "", false, &out) < 0 ? NULL : mem_strdup(buf_text(&out));
}

char *word_expand(const char *word, const struct scope *scope, struct err *e)
{
    return expand((struct lexer){scope, word, .e = e});
}

char *document_expand(const char *text, const struct scope *scope, struct err *e)
{
    return expand((struct lexer){scope, text, .is_document = true, .e = e});
}
