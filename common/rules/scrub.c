#include "rules/scrub.h"

#include <ctype.h>
#include <sys/param.h>

#define BLOT '*'

static size_t longest_overlap(const struct strings *secrets)
{
    size_t longest = 0;

    for (size_t i = 0; i < secrets->count; i++)
        longest = MAX(longest, strlen(secrets->items[i]) - 1);
    return longest;
}

static bool may_be_in_secret(const struct strings *secrets, char c)
{
    bool found = isalnum((unsigned char)c);

    for (size_t i = 0; c && i < secrets->count; i++)
        found |= strchr(secrets->items[i], c) != NULL;
    return found;
}

/* `copy` is of the end of `stream`, as far as it can still be changed. */
static void blot(struct span stream, const char *secret, struct buf *copy)
{
    const char *end = stream.data + stream.size, *copied = end - copy->size;
    size_t size = strlen(secret);

    for (const char *at = stream.data; (at = memmem(at, (size_t)(end - at), secret, size));
         at += size)
        if (at + size > copied)
            memset(copy->data + (MAX(at, copied) - copied), BLOT,
                   (size_t)(at + size - MAX(at, copied)));
}

void scrub(struct scrubber *scrubber, struct span bytes, struct buf *out)
{
    const struct strings *secrets = scrubber->secrets;
    struct buf *tail = &scrubber->tail, *held = &scrubber->held;
    size_t overlap = longest_overlap(secrets), kept = 0;

    if (!secrets->count || !bytes.size) {
        buf_add(out, bytes.data, bytes.size);
        return;
    }
    buf_add(tail, bytes.data, bytes.size);
    buf_add(held, bytes.data, bytes.size);
    for (size_t i = 0; i < secrets->count; i++)
        blot(buf_span(tail), secrets->items[i], held);
    while (kept < MIN(overlap, held->size) &&
           may_be_in_secret(secrets, tail->data[tail->size - kept - 1]))
        kept++;
    buf_add(out, held->data, held->size - kept);
    buf_consume(held, held->size - kept);
    buf_consume(tail, tail->size - MIN(tail->size, overlap));
}

void scrub_flush(struct scrubber *scrubber, struct buf *out)
{
    buf_add(out, buf_text(&scrubber->held), scrubber->held.size);
    buf_free(&scrubber->held);
}

void scrubber_clear(struct scrubber *scrubber)
{
    buf_free(&scrubber->tail);
    buf_free(&scrubber->held);
}
