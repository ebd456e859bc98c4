#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#define LONGEST_WORD 64

size_t utf8_decode(struct span text, uint32_t *character)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    unsigned lead = bytes[0];

    *character = lead < 0x80 ? lead : UTF8_INVALID;
    if (lead < 0xc2 || lead > 0xf4)
        return 1;

    /* The second byte's range rules out overlong forms, surrogates and values past U+10FFFF. */
    unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    uint32_t value = lead & (0x7fU >> size);

    for (size_t i = 1; i < size; i++, low = 0x80, high = 0xbf) {
        if (i == text.size || bytes[i] < low || bytes[i] > high)
            return i;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    *character = value;
    return size;
}

static size_t valid_prefix(struct span text)
{
    size_t at = 0;

    while (at < text.size) {
        uint32_t character = (unsigned char)text.data[at];
        size_t size = 1;

        if (character >= 0x80)
            size = utf8_decode(span_after(text, at), &character);
        if (character == UTF8_INVALID)
            break;
        at += size;
    }
    return at;
}

bool utf8_valid(struct span text)
{
    return valid_prefix(text) == text.size;
}

struct span text_without_byte_order_mark(struct span text)
{
    static const char mark[] = "\xef\xbb\xbf";
    const size_t size = sizeof mark - 1;

    return text.size >= size && memcmp(text.data, mark, size) == 0 ? span_after(text, size) : text;
}

void utf8_add_repaired(struct buf *out, struct span text)
{
    for (;;) {
        size_t taken = valid_prefix(text);
        uint32_t character;

        buf_add(out, text.data, taken);
        if (taken == text.size)
            return;
        buf_add_text(out, "\xef\xbf\xbd");
        taken += utf8_decode(span_after(text, taken), &character);
        text = span_after(text, taken);
    }
}

void text_add_printable(struct buf *out, struct span text)
{
    for (size_t at = 0, size; at < text.size; at += size) {
        uint32_t character;

        size = utf8_decode(span_after(text, at), &character);
        if (character >= 0x20 && character != UTF8_INVALID &&
            (character < 0x7f || character > 0x9f))
            buf_add(out, text.data + at, size);
        else
            for (size_t i = 0; i < size; i++)
                buf_printf(out, "\\x%02x", (unsigned char)text.data[at + i]);
    }
}

void text_add_quoted(struct buf *out, struct span word)
{
    buf_add_text(out, "'");
    for (const char *at = word.data; at < word.data + word.size; at++)
        buf_add(out, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    buf_add_text(out, "'");
}

void text_add_escaped(struct buf *out, const char *text, const char *plain)
{
    for (; *text; text++)
        buf_printf(out, isalnum((unsigned char)*text) || strchr(plain, *text) ? "%c" : "%%%02X",
                   (unsigned char)*text);
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

const char *path_below(const char *folder, const char *path)
{
    size_t length = strlen(folder);

    if (strncmp(folder, path, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length + (path[length] == '/');
}

bool text_is_among(const char *text, const char *const *names)
{
    while (*names && strcasecmp(text, *names) != 0)
        names++;
    return *names != NULL;
}

void text_add_with_plain_line_ends(struct buf *out, struct span text)
{
    bool has_line_feeds = memchr(text.data, '\n', text.size);

    for (size_t i = 0; i < text.size; i++) {
        bool is_return = text.data[i] == '\r';

        if (is_return && (!has_line_feeds || i + 1 == text.size))
            buf_add_text(out, "\n");
        else if (!is_return || text.data[i + 1] != '\n')
            buf_add(out, text.data + i, 1);
    }
}

bool name_valid(const char *name)
{
    size_t length = 0;

    while (isalnum((unsigned char)name[length]) ||
           (length && name[length] && strchr("._-", name[length])))
        length++;
    return length > 0 && length <= NAME_MAX_LENGTH && name[length] == '\0';
}

void id_generate(char id[ID_LENGTH + 1])
{
    arc4random_buf(id, ID_LENGTH);
    for (size_t i = 0; i < ID_LENGTH; i++)
        id[i] = "0123456789abcdef"[id[i] & 0xf];
    id[ID_LENGTH] = '\0';
}

bool id_valid(const char *id)
{
    return strnlen(id, ID_LENGTH + 1) == ID_LENGTH && strspn(id, "0123456789abcdef") == ID_LENGTH;
}

/* Edits needed to turn one word into the other, ignoring case; swapping neighbours is one. */
static size_t distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, LONGEST_WORD), columns = strnlen(b, LONGEST_WORD);
    unsigned char cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;

            if (i && j) {
                bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);

                best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1U;
                best = MIN(best, cost[i - 1][j - 1] + (same ? 0U : 1U));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[rows][columns];
}

const char *text_closest(const char *word, const char *const *candidates, size_t count)
{
    const char *closest = NULL;
    size_t best = strlen(word) < 5 ? 2 : 3;

    for (size_t i = 0; i < count; i++) {
        size_t edits = distance(word, candidates[i]);

        if (edits < best) {
            best = edits;
            closest = candidates[i];
        }
    }
    return closest;
}
