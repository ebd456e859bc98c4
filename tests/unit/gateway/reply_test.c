#include "rules/reply.h"

#include "tests/unit/unit.h"

#define OK "HTTP/1.1 200 OK\r\n"

static const struct strings secrets = {(char *[]){"top-secret", "other+one="}, 2};

/* Gives it `step` bytes at a time. Returns its last state, or -1. */
static int pass(struct reply reply, const char *text, size_t step, struct buf *out)
{
    auto_buf struct buf input = {0};
    int result = 0;

    reply.scrubber.secrets = &secrets;
    for (; *text && result == 0; text += strnlen(text, step)) {
        buf_add(&input, text, strnlen(text, step));
        result = reply_advance(&reply, &input, out, &(struct err){0});
    }
    reply_clear(&reply);
    return result < 0 ? -1 : (int)reply.state;
}

static void a_secret_is_blotted_out_wherever_the_stream_is_cut(void **state)
{
    for (size_t step = 1; step < 90; step++) {
        auto_buf struct buf out = {0}, chunked = {0};

        assert_int_equal(pass((struct reply){0},
                              OK "Echo: top-secret\r\nContent-Length: 34\r\n\r\n"
                                 "top-top-secretother+one= top-secre",
                              step, &out),
                         REPLY_DONE);
        assert_string_equal(out.data, OK "Echo: **********\r\nContent-Length: 34\r\n\r\n"
                                         "top-******************** top-secre");
        assert_int_equal(
            pass((struct reply){0},
                 OK "Transfer-Encoding: chunked\r\n\r\n"
                    "3\r\ntop\r\n7;top-secret\r\n-secret\r\n0\r\nEcho: top-secret\r\n\r\n",
                 step, &chunked),
            REPLY_DONE);
        assert_string_equal(strstr(chunked.data, "\r\n\r\n"),
                            "\r\n\r\n1\r\n*\r\n9\r\n*********\r\n0\r\n\r\n");
    }
}

static void what_is_held_back_tells_nothing_of_the_secret(void **state)
{
    auto_buf struct buf right = {0}, wrong = {0}, event = {0};

    pass((struct reply){0}, OK "\r\nguess top-s", 99, &right);
    pass((struct reply){0}, OK "\r\nguess top-x", 99, &wrong);
    assert_string_equal(right.data, wrong.data);
    assert_int_equal(pass((struct reply){0}, OK "\r\ndata: top\n\n", 99, &event), REPLY_ENDLESS);
    assert_string_equal(event.data, OK "\r\ndata: top\n\n");
}

static void its_end_is_found(void **state)
{
    const struct {
        struct reply reply;
        const char *text;
        int state;
    } cases[] = {
        {{0}, OK "Content-Length: 0\r\n\r\n", REPLY_DONE},
        {{0}, OK "Content-Length: 2\r\n\r\na", REPLY_BODY},
        {{.reader.answers_head = true}, OK "Content-Length: 2\r\n\r\n", REPLY_DONE},
        {{0}, "HTTP/1.1 304\r\nContent-Length: 2\r\n\r\n", REPLY_DONE},
        {{0}, "HTTP/1.1 100 Continue\r\n\r\n", REPLY_AWAITED},
        {{0}, "HTTP/1.1 103 Early\r\n\r\nHTTP/1.0 204 None\r\n\r\n", REPLY_DONE},
        {{.may_upgrade = true}, "HTTP/1.1 101 Go\r\n\r\n", REPLY_TUNNEL},
        {{0}, "HTTP/1.1 101 Go\r\n\r\n", -1},
        {{0}, "HTTP/1.1 2000 OK\r\n\r\n", -1},
        {{0}, "HTTP\r\n\r\n", -1},
        {{0}, "HTTP/1.1 999 Own\r\n\r\n", REPLY_ENDLESS},
        {{0}, OK "Content-Length: 0\n\r\n", -1},
        {{0}, OK "Content-Length: 0\r\nContent-Length: 0\r\n\r\n", -1},
        {{0}, OK "Transfer-Encoding: chunked\r\n\r\n1\r\na\n", -1},
        {{0}, OK "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", -1},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        auto_buf struct buf out = {0};

        if (pass(cases[i].reply, cases[i].text, 7, &out) != cases[i].state)
            fail_msg("%s", cases[i].text);
    }
}

static void a_status_counts_once_its_head_has_gone_out(void **state)
{
    auto_buf struct buf input = {0}, out = {0};
    struct reply reply = {.scrubber.secrets = &secrets};

    buf_add_text(&input, OK);
    assert_int_equal(reply_advance(&reply, &input, &out, &(struct err){0}), 0);
    assert_int_equal(reply.status, 0);
    buf_add_text(&input, "\r\n");
    assert_int_equal(reply_advance(&reply, &input, &out, &(struct err){0}), 0);
    assert_int_equal(reply.status, 200);
    reply_clear(&reply);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_is_blotted_out_wherever_the_stream_is_cut),
        cmocka_unit_test(what_is_held_back_tells_nothing_of_the_secret),
        cmocka_unit_test(its_end_is_found),
        cmocka_unit_test(a_status_counts_once_its_head_has_gone_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
