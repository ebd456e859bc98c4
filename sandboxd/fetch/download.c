#include "download.h"

#include "base/text.h"
#include "http.h"
#include "protocol/fetch.h"

int download_file(struct wire_frame *request, int output, struct err *e)
{
    const char *url = wire_get_text(request);
    struct http http = {.allows_plain = text_starts_with(url, "http:")};
    struct sink sink = {.limit = wire_get_u64(request), .fd = output};
    struct http_reply reply = {0};
    struct buf message = {0};

    hasher_start(&sink.hash);

    int result = http_open(&http, e)
                     ?: http_ask(&http, &(struct http_request){url, .sink = &sink}, &reply, e);
    http_close(&http);
    http_reply_clear(&reply);
    if (result < 0 || !reply.succeeded)
        return result < 0 ? -1
                          : err_set(e, EIO, "the server answers %ld; check the URL", reply.status);
    wire_begin(&message, FETCH_VERIFIED);
    wire_put_text(&message, hasher_finish(&sink.hash).text);
    return fetch_send(FETCH_FD_SOCKET, &message, -1, e);
}
