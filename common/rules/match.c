#include "match.h"

#include "base/io.h"
#include <ctype.h>
#include <strings.h>
#include <time.h>

#define MAX_REGEX_NS 20000000
#define MAX_QUERY_FIELDS 256

/* Some servers route by the path as it was sent, and others decode it and merge its slashes. */
enum reading {
    AS_SENT,
    DECODED,
};

static char *decode(struct span text, enum reading reading)
{
    struct buf out = {0};

    buf_add_text(&out, "");
    for (size_t i = 0; i < text.size; i++) {
        const char *at = text.data + i;

        if (*at != '%' || i + 2 >= text.size || !isxdigit((unsigned char)at[1]) ||
            !isxdigit((unsigned char)at[2])) {
            buf_add(&out, at, 1);
            continue;
        }

        char c = (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
        if (c && (reading == DECODED || strchr(WORD "-.~", c)))
            buf_add(&out, &c, 1);
        else
            buf_printf(&out, "%%%02X", (unsigned char)c);
        i += 2;
    }
    return out.data;
}

static char *read_path(struct span text, enum reading reading)
{
    char *path = decode(text, reading), *end = path;

    for (const char *c = path; *c; c++)
        if (reading == AS_SENT || *c != '/' || end == path || end[-1] != '/')
            *end++ = *c;
    *end = '\0';
    return path;
}

/* Also for servers that decode twice, take a backslash for a slash, or cut ";parameters" off. */
static bool may_climb(const char *decoded)
{
    auto_free char *path = decode(span_of(decoded), DECODED);

    for (const char *at = path; (at = strstr(at, "/.")); at++) {
        const char *rest = at + 1 + strspn(at + 1, ". \t");

        if (!*rest || strchr("/;?#", *rest))
            return true;
    }
    return strchr(path, '\\') || strstr(path, "%00");
}

static bool test(struct candidate *candidate, const struct matcher *matcher, const char *text,
                 bool ignores_case)
{
    if (matcher->kind != MATCH_REGEX)
        return matcher_test(matcher, text, ignores_case) > 0;

    uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int result = candidate->trouble || candidate->regex_ns > MAX_REGEX_NS
                     ? -1
                     : matcher_test(matcher, text, ignores_case);
    candidate->regex_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
    if (result < 0 && !candidate->trouble)
        candidate->trouble =
            "a rule's regular expression takes too long on it, or its text passes 4KiB";
    return result > 0;
}

static bool path_matches(struct candidate *candidate, const struct matcher *matcher,
                         enum reading reading)
{
    const char *target = candidate->request->target;
    auto_free char *text = matcher->kind == MATCH_REGEX
                               ? mem_strdup(matcher->text)
                               : read_path(span_of(matcher->text), reading);

    if (!candidate->paths[AS_SENT]) {
        candidate->paths[AS_SENT] = read_path((struct span){target, strcspn(target, "?")}, AS_SENT);
        candidate->paths[DECODED] = read_path((struct span){target, strcspn(target, "?")}, DECODED);
        if (may_climb(candidate->paths[DECODED]))
            candidate->trouble = "its path has a \".\" or \"..\" segment, a backslash or a NUL";
    }
    return test(candidate, &(struct matcher){matcher->kind, text}, candidate->paths[reading],
                false);
}

static const struct strings *query_of(struct candidate *candidate)
{
    const char *start = strchr(candidate->request->target, '?');

    if (!start || candidate->query.count)
        return &candidate->query;

    auto_free char *copy = mem_strdup(start + 1);
    for (char *plus = copy; (plus = strchr(plus, '+'));)
        *plus = ' ';
    for (char *rest = copy, *value; (value = strsep(&rest, "&"));) {
        const char *key = strsep(&value, "=");

        if (candidate->query.count == 2 * MAX_QUERY_FIELDS) {
            candidate->trouble = "its query has more than 256 fields";
            break;
        }
        strings_take(&candidate->query, decode(span_of(key), DECODED));
        strings_take(&candidate->query, decode(span_of(value ?: ""), DECODED));
    }
    return &candidate->query;
}

static bool has_name(const struct strings *names, const char *name, bool ignores_case)
{
    for (size_t i = 0; i < names->count; i++)
        if ((ignores_case ? strcasecmp : strcmp)(names->items[i], name) == 0)
            return true;
    return false;
}

/* Of several with one name, a server may take any. */
static bool has_pair(struct candidate *candidate, const struct pair_matcher *matcher,
                     const struct strings *pairs, bool are_headers, enum doubt doubt)
{
    struct strings fitting = {0}, unfitting = {0};
    bool found = false;

    for (size_t i = 0; i < pairs->count; i += 2)
        if (test(candidate, &matcher->key, pairs->items[i], are_headers))
            strings_add(test(candidate, &matcher->value, pairs->items[i + 1], false) ? &fitting
                                                                                     : &unfitting,
                        pairs->items[i]);
    for (size_t i = 0; i < fitting.count && !found; i++)
        found = doubt != DOUBT_FAILS || !has_name(&unfitting, fitting.items[i], are_headers);
    strings_free(&fitting);
    strings_free(&unfitting);
    return found;
}

bool candidate_matches(struct candidate *candidate, const struct request_match *match,
                       enum doubt doubt)
{
    bool holds =
        !match->methods.count || has_name(&match->methods, candidate->request->method, true);

    if (holds && match->path.kind != MATCH_ANYTHING) {
        int count = path_matches(candidate, &match->path, AS_SENT) +
                    path_matches(candidate, &match->path, DECODED);

        holds = count >= (doubt == DOUBT_FAILS ? 2 : 1);
    }
    for (size_t i = 0; holds && i < match->query.count; i++)
        holds = has_pair(candidate, &match->query.items[i], query_of(candidate), false, doubt);
    for (size_t i = 0; holds && i < match->headers.count; i++)
        holds = has_pair(candidate, &match->headers.items[i], &candidate->request->headers, true,
                         doubt);
    return holds;
}

void candidate_free(struct candidate *candidate)
{
    free(candidate->paths[AS_SENT]);
    free(candidate->paths[DECODED]);
    strings_free(&candidate->query);
}
