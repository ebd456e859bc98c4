/*
 * A request is written anew with the same method and framing, and a secret goes only where its rule
 * says. A reply never lets the secret back in, in whatever pieces it comes.
 */
#include "fuzz.h"
#include "rules/inject.h"
#include "rules/reply.h"

#define SECRET "hunter2hunter3"

static const char rules[] =
    "{\"inject\": [{\"host\": \"a.test\", \"path_prefix\": \"/own/\", \"methods\": [\"GET\", "
    "\"POST\"], \"headers\": {\"Authorization\": \"Bearer ${secret:s}\"}}]}";

static int read_secret(const char *name, struct buf *value, void *context, struct err *e)
{
    buf_add_text(value, SECRET);
    return 0;
}

static void check_outbound(const struct http_request *request)
{
    static const struct host host = {.text = "a.test"};
    static struct network network;
    struct injection injection = {0};
    struct http_request sent = {0};
    struct err e = {0};

    if (!network.rule_count) {
        auto_json cJSON *json = json_parse(span_of(rules), JSON_STRICT, &e);

        require(network_amend(&network, json, &e) == 0);
    }
    inject(&(struct outbound){request, &network, &host, .port = 443, .is_tls = true,
                              .base_path = "", .read_secret = read_secret},
           &injection);
    if (injection.verdict.allowed) {
        ssize_t size = http_request_parse(buf_span(&injection.head), &sent, &e);

        /* The gateway's own headers may take it past the limits. */
        require(size == (ssize_t)injection.head.size || e.code == EMSGSIZE);
        require(size < 0 || (strcmp(sent.method, request->method) == 0 &&
                             sent.framing == request->framing && sent.length == request->length));
        require(size < 0 || !injection.secrets.count ||
                (strstr(sent.target, "/") == sent.target && strcmp(sent.method, "TRACE") != 0));
    }
    http_request_free(&sent);
    injection_free(&injection);
}

static void read_request(struct span input)
{
    struct http_request request = {0};
    struct http_body body;
    struct span content;
    struct err e = {0};
    ssize_t size = http_request_parse(input, &request, &e);

    if (size <= 0)
        return;
    require(*request.target == '/' && request.host);
    for (size_t i = 0; i < request.headers.count; i++)
        require(!strpbrk(request.headers.items[i], "\r\n"));
    check_outbound(&request);
    http_body_start(&body, request.framing, request.length);
    do
        require(take(&input, (size_t)size).size == (size_t)size);
    while ((size = http_body_next(&body, input, &content, &e)) > 0);
    http_request_free(&request);
}

static void read_reply(struct span input, size_t piece)
{
    const struct strings secrets = {(char *[]){SECRET}, 1};
    struct reply reply = {.may_upgrade = true, .scrubber.secrets = &secrets};
    auto_buf struct buf pending = {0};
    auto_buf struct buf out = {0};

    while (input.size && reply.state != REPLY_DONE) {
        const struct span bytes = take(&input, piece);

        buf_add(&pending, bytes.data, bytes.size);
        if (reply_advance(&reply, &pending, &out, &(struct err){0}) < 0)
            break;
    }
    reply_flush(&reply, &out);
    require(!memmem(buf_text(&out), out.size, SECRET, strlen(SECRET)));
    reply_clear(&reply);
}

static void fuzz(struct span input)
{
    size_t piece = take_byte(&input) + 1;

    read_request(input);
    read_reply(input, piece);
}
