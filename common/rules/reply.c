#include "rules/reply.h"

static void add_content(const struct reply *reply, const struct buf *content, struct buf *out)
{
    if (reply->reader.chunked)
        http_add_chunk(out, buf_span(content));
    else
        buf_add(out, buf_text(content), content->size);
}

void reply_flush(struct reply *reply, struct buf *out)
{
    auto_buf struct buf content = {0};

    scrub_flush(&reply->scrubber, &content);
    add_content(reply, &content, out);
}

static enum reply_news pass_head(struct reply *reply, struct buf *out, struct err *e)
{
    const struct http_reply *reader = &reply->reader;

    if (reader->status == 101 && !reply->may_upgrade)
        return err_set(e, EPROTO, "it switches protocols unasked");
    scrub(&reply->scrubber, buf_span(&reader->head), out);
    scrub_flush(&reply->scrubber, out);
    reply->status = reader->status;
    if (reader->status == 101)
        reply->state = REPLY_TUNNEL;
    else if (reader->status >= 200)
        reply->state = http_reply_may_end(reader) ? REPLY_ENDLESS : REPLY_BODY;
    return REPLY_HEAD;
}

/* Chunks are cut anew, as a secret may lie across the server's. Trailers are dropped. */
static enum reply_news pass_next(struct reply *reply, struct span *input, struct buf *out,
                                 struct err *e)
{
    auto_buf struct buf scrubbed = {0};
    struct span part;
    enum reply_news news = http_reply_read(&reply->reader, input, &part, e);

    if (news == REPLY_INTERIM || news == REPLY_HEAD)
        return pass_head(reply, out, e);
    if (news == REPLY_PART) {
        scrub(&reply->scrubber, part, reply->reader.chunked ? &scrubbed : out);
        add_content(reply, &scrubbed, out);
    } else if (news == REPLY_END) {
        reply_flush(reply, out);
        buf_add_text(out, reply->reader.chunked ? HTTP_LAST_CHUNK : "");
        reply->state = REPLY_DONE;
    }
    return news;
}

int reply_advance(struct reply *reply, struct buf *input, struct buf *out, struct err *e)
{
    struct span rest = buf_span(input);
    enum reply_news news = REPLY_PART;

    while (news != REPLY_NEEDS_MORE && reply->state < REPLY_TUNNEL)
        if ((news = pass_next(reply, &rest, out, e)) == REPLY_BROKEN)
            return err_wrap(e, "the server's reply is malformed");
    if (reply->state == REPLY_TUNNEL) {
        scrub(&reply->scrubber, rest, out);
        rest.size = 0;
        /* Holding back the end of a frame would leave both sides waiting. */
        reply_flush(reply, out);
    }
    buf_consume(input, input->size - rest.size);
    return 0;
}

void reply_clear(struct reply *reply)
{
    http_reply_free(&reply->reader);
    scrubber_clear(&reply->scrubber);
}
