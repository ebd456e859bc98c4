/* What the five file tools share: the call in hand, its path, and the ways in which it can fail. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "file_tools.h"

/* A path or a pattern as the model wrote it. Longer ones are refused before they are copied. */
#define FILE_CALL_MAX_ARGUMENT ((size_t)4 * PATH_MAX)
#define FILE_CALL_NO_MATCHES "no matches"

struct file_call {
    const struct tool_input *input;
    const char *workdir;
    struct tool_result *result;
    struct buf path; /* absolute, once file_call_locate() has run */
};

/* A function that returns -1 has made the result an error. file_tool_run() adds the tool's name. */
int tool_read(struct file_call *call);
int tool_write(struct file_call *call);
int tool_edit(struct file_call *call);
int tool_glob(struct file_call *call);
int tool_grep(struct file_call *call);

/* Sets `path` to the input's path. ".." is collapsed as text, before any link is followed. */
int file_call_locate(struct file_call *call);
/* Likewise, and then follows the links of a path that was given. It must exist. */
int file_call_locate_real(struct file_call *call);
/* Moves `path` on by `relative`, under the same rules. */
int file_call_descend(struct file_call *call, struct span relative);
/* Opens the regular file at `path` for reading. On failure it only sets errno. */
int file_call_open(const struct file_call *call, struct stat *st);
/* Replaces the file at `path`, or creates it, with the parts one after another. All or nothing. */
int file_call_save(struct file_call *call, const struct span *parts, size_t count);

__attribute__((format(printf, 2, 3))) int file_call_fail(struct file_call *call, const char *fmt,
                                                         ...);
/* Words an errno value about `path`. EISDIR stands for whatever is not a regular file. */
int file_call_fail_path(struct file_call *call, int code);

/*
 * Whether `text` is UTF-8 without characters that break a line, steer a terminal or
 * reorder text.
 */
bool path_showable(struct span text);
