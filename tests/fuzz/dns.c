/* A question's name is canonical, and its reply is small and repeats it. */
#include "sandboxd/gateway/dns.h"

#include "fuzz.h"

#define HEADER_SIZE 12

static void fuzz(struct span input)
{
    const struct span query = take(&input, DNS_MAX_MESSAGE);
    auto_buf struct buf reply = {0};
    struct dns_question question;
    struct host again;

    if (!dns_read_question(query, &question))
        return;
    require(question.end <= query.size && strlen(question.host.text) <= HOST_MAX_LENGTH);
    if (question.is_host) {
        require(host_parse(span_of(question.host.text), &again, &(struct err){0}) == 0);
        require(strcmp(again.text, question.host.text) == 0);
    }
    dns_write_reply(query, &question, DNS_NO_ERROR, question.is_host ? &(struct address){0} : NULL,
                    &reply);
    require(reply.size >= question.end && reply.size <= DNS_MAX_MESSAGE);
    require(memcmp(reply.data + HEADER_SIZE, query.data + HEADER_SIZE,
                   question.end - HEADER_SIZE) == 0);
    require(!dns_read_question(buf_span(&reply), &question));
}
