/* The glob tool: the newest files whose paths match a pattern. */
#include <sys/param.h>

#include "file_call.h"
#include "glob_walk.h"

#define MAX_LISTED 200

struct match {
    char *path;
    struct timespec modified;
};

/* Only those that will be listed are kept, in order, so memory does not grow with the tree. */
struct matches {
    struct match newest[MAX_LISTED + 1];
    size_t total;
};

/* Files of the same age come as in a walk that takes each directory in order of names. */
static bool comes_before(const struct match *a, const struct match *b)
{
    const unsigned char *x = (const unsigned char *)a->path, *y = (const unsigned char *)b->path;

    if (a->modified.tv_sec != b->modified.tv_sec)
        return a->modified.tv_sec > b->modified.tv_sec;
    if (a->modified.tv_nsec != b->modified.tv_nsec)
        return a->modified.tv_nsec > b->modified.tv_nsec;
    for (; *x && *x == *y; y++)
        x++;
    return (*x == '/' ? 0 : *x) < (*y == '/' ? 0 : *y);
}

static bool keep_if_new(void *context, const char *path, const struct stat *st)
{
    struct matches *matches = context;
    struct match match = {mem_strdup(path), st->st_mtim};
    size_t at = MIN(matches->total, MAX_LISTED);

    for (; at > 0 && comes_before(&match, &matches->newest[at - 1]); at--)
        matches->newest[at] = matches->newest[at - 1];
    matches->newest[at] = match;
    if (++matches->total > MAX_LISTED)
        free(matches->newest[MAX_LISTED].path);
    return true;
}

static void report(struct matches *matches, struct buf *out)
{
    for (size_t i = 0; i < MIN(matches->total, MAX_LISTED); i++) {
        buf_printf(out, "%s%s", i ? "\n" : "", matches->newest[i].path);
        free(matches->newest[i].path);
    }
    if (matches->total == 0)
        buf_add_text(out, FILE_CALL_NO_MATCHES);
    if (matches->total > MAX_LISTED)
        buf_printf(out, "\n[showing the newest %d of %zu matches; narrow the pattern or the path]",
                   MAX_LISTED, matches->total);
}

static int check_pattern(struct file_call *call)
{
    struct span pattern = call->input->pattern;

    if (pattern.size > FILE_CALL_MAX_ARGUMENT)
        return file_call_fail(call, GLOB_TOO_LARGE);
    if (pattern.data[0] == '/')
        return file_call_fail(call, "absolute pattern not permitted; pass a relative pattern (and "
                                    "optionally path)");

    auto_free char *copy = mem_strdup(pattern.data);
    for (char *rest = copy, *piece; (piece = strsep(&rest, "/\\{},"));)
        if (strcmp(piece, "..") == 0)
            return file_call_fail(call, "\"..\" is not permitted in the pattern");
    return 0;
}

/* The leading directories without wildcards are looked up, so they may be links or skipped ones. */
static struct span literal_directories(const char *pattern)
{
    const char *slash = memrchr(pattern, '/', strcspn(pattern, "*?[{("));

    return (struct span){pattern, slash ? (size_t)(slash - pattern) + 1 : 0};
}

int tool_glob(struct file_call *call)
{
    struct span given = call->input->pattern;
    auto_buf struct buf pattern = {0};
    auto_buf struct buf compiled = {0};
    auto_glob_state start = {0};
    struct matches matches = {0};
    struct err e = {0};

    if (check_pattern(call) < 0 || file_call_locate_real(call) < 0)
        return -1;
    /* No name holds a NUL, and the empty pattern matches none. */
    glob_normalize(&pattern, memchr(given.data, '\0', given.size) ? "" : given.data);

    struct span literal = literal_directories(pattern.data);
    if (glob_compile(pattern.data + literal.size, &compiled, &start, &e) < 0)
        return file_call_fail(call, "%s", e.text);
    if (file_call_descend(call, literal) < 0)
        return -1;
    if (glob_walk(call->path.data, &compiled, &start, keep_if_new, &matches) < 0 &&
        errno != ENOENT && errno != ENOTDIR)
        return file_call_fail_path(call, errno);
    report(&matches, &call->result->body);
    return 0;
}
