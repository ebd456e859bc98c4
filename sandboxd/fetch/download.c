#include "download.h"

#include "base/text.h"
#include "http.h"
#include "protocol/fetch.h"
#include "protocol/layer_tool.h"

int download_file(struct wire_frame *request, int output, struct err *e)
{
    const char *url = wire_get_text(request);
    auto_json cJSON *rules = json_parse(span_of(wire_get_text(request)), JSON_STRICT, e);
    struct network network = {0};
    struct http http = {.allows_plain = text_starts_with(url, "http:"), .network = &network};
    struct sink sink = {.limit = LAYER_MAX_BYTES, .fd = output};
    struct http_reply reply = {0};
    struct buf message = {0};

    hasher_start(&sink.hash);

    int result = !rules ? -1 : network_amend(&network, rules, e) ?: http_open(&http, e) ?: http_get(&http, &(struct http_request){url, .sink = &sink}, &reply, e);
    http_close(&http);
    network_free(&network);
    buf_free(&reply.complaint);
    if (result < 0 || !reply.succeeded)
        return result < 0 ? -1
                          : err_set(e, EIO, "the server answers %ld; check the URL", reply.status);
    wire_begin(&message, FETCH_VERIFIED);
    wire_put_text(&message, hasher_finish(&sink.hash).text);
    return fetch_send(FETCH_FD_SOCKET, &message, -1, e);
}
