/* Text that may come from anywhere: UTF-8 checks, names, and the remedy for a mistyped word. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

#define UTF8_INVALID UINT32_MAX
#define NAME_MAX_LENGTH 63
#define NAME_RULE "1 to 63 letters, digits, '.', '_' or '-', starting with a letter or digit"
#define ID_LENGTH 20
#define URL_PLAIN "-._~" /* what needs no escape in a URL, besides letters and digits */

/*
 * Decodes the character that a non-empty `text` starts with, and returns how many bytes it took.
 * An ill-formed sequence gives UTF8_INVALID and takes its longest valid prefix, at least one byte.
 * The runner is static and has no locale to ask.
 */
size_t utf8_decode(struct span text, uint32_t *character);
bool utf8_valid(struct span text);
struct span text_without_byte_order_mark(struct span text);
/* Appends `text` with LF for CRLF, and for CR if it has no LF. A shell takes a CR for a part of a
 * word. */
void text_add_with_plain_line_ends(struct buf *out, struct span text);
/* Appends `text` with U+FFFD for each ill-formed sequence. */
void utf8_add_repaired(struct buf *out, struct span text);
/* Appends `text` so that it cannot break a line or steer a terminal: such bytes become \xNN. */
void text_add_printable(struct buf *out, struct span text);
/* Appends `word` in single quotes, so that a shell reads it as one word and expands nothing. */
void text_add_quoted(struct buf *out, struct span word);

/* Whether `name` follows NAME_RULE, which makes it safe as a file name. */
bool name_valid(const char *name);
/* Random ids of sandboxes and layers: ID_LENGTH lower-case hex digits. */
void id_generate(char id[ID_LENGTH + 1]);
bool id_valid(const char *id);

bool text_starts_with(const char *text, const char *prefix);
/* The part of `path` below `folder`, which is "" for the folder itself; NULL if it is outside. */
const char *path_below(const char *folder, const char *path);
/* Whether it is one of `names`, which end with NULL, in upper or lower case. */
bool text_is_among(const char *text, const char *const *names);
/* Appends `text` with %XX for each byte that is no letter or digit, and not in `plain`. */
void text_add_escaped(struct buf *out, const char *text, const char *plain);

/* The candidate that `word` is most likely a typing error for, or NULL. */
const char *text_closest(const char *word, const char *const *candidates, size_t count);
