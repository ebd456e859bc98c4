#include "rules/inject.h"

#include "tests/unit/networks.h"

#define SETS "'headers': {'Authorization': 'Bearer ${secret:token}'}"
#define INJECTED "Authorization: Bearer value-of-token\r\n"

static int read_secret(const char *name, struct buf *value, void *context, struct err *e)
{
    buf_printf(value, "value-of-%s", name);
    return strcmp(name, "missing") == 0 ? err_set(e, ENOENT, "there is none") : 0;
}

/* The head that goes out, or why none does. */
static char *outcome(const char *rules, bool is_tls, const char *line, const char *headers)
{
    auto_free char *text = mem_printf("{'inject': [%s]}", rules);
    auto_free char *head = mem_printf("%s HTTP/1.1\r\nHost: A.test\r\n%s\r\n", line, headers);
    auto_network network = network_from(text);
    const struct host host = host_from("a.test");
    struct http_request request = {0};
    struct injection injection = {0};

    assert_true(http_request_parse(span_of(head), &request, &(struct err){0}) > 0);
    inject(&(struct outbound){&request, &network, &host, .port = is_tls ? 443 : 80,
                              .is_tls = is_tls, .base_path = "", .read_secret = read_secret},
           &injection);

    char *result = injection.verdict.allowed ? mem_strdup(injection.head.data)
                                             : mem_printf("refused: %s", injection.verdict.rule);
    injection_free(&injection);
    http_request_free(&request);
    return result;
}

enum fate {
    PLAIN,
    WITH_SECRET,
    REFUSED
};

static void expect(enum fate fate, const char *keys, const char *line, const char *headers)
{
    auto_free char *rule = mem_printf("{'host': 'a.test', %s}", keys);
    auto_free char *result = outcome(rule, true, line, headers);

    if (fate != (strstr(result, "refused: ") == result ? REFUSED
                 : strstr(result, INJECTED)            ? WITH_SECRET
                                                       : PLAIN))
        fail_msg("%s, under %s, gave %s", line, rule, result);
}

static void the_request_is_written_anew(void **state)
{
    auto_free char *head = outcome(
        "{'host': '*', 'headers': {'X-Trace': 'first', 'X-Own-Key': 'k'}}, {'host': 'b.test', "
        "'refuse': true},"
        "{'host': 'a.test', 'headers': {'x-trace': 'last'}, 'basic': {'user': 'x', 'password': "
        "'${secret:p}'}}",
        true, "POST /a?b",
        "authorization: theirs\r\nX_Api_Key: theirs\r\nx-own-key: theirs\r\nAccept:  a/b \r\n"
        "Accept-Encoding: gzip\r\nConnection: Authorization, Upgrade\r\nUpgrade: h2c\r\n"
        "X-HTTP-Method-Override: DELETE\r\nTransfer_Encoding: chunked\r\ncontent-length: 003\r\n");

    assert_string_equal(head,
                        "POST /a?b HTTP/1.1\r\nHost: a.test\r\nAccept: a/b\r\nX-Trace: last\r\n"
                        "X-Own-Key: k\r\nAuthorization: Basic eDp2YWx1ZS1vZi1w\r\n"
                        "Accept-Encoding: identity\r\nContent-Length: 3\r\n\r\n");
}

static void a_secret_is_bound_to_its_scheme_and_port(void **state)
{
    auto_free char *plain = outcome("{'host': 'a.test', " SETS "}", false, "GET /", "");
    auto_free char *asked =
        outcome("{'host': 'a.test', 'scheme': 'http', " SETS "}", false, "GET /", "");
    auto_free char *port = outcome("{'host': 'a.test:8443', " SETS "}", true, "GET /", "");
    auto_free char *refusal = outcome("{'host': 'a.test', 'refuse': true}", false, "GET /", "");

    assert_null(strstr(plain, "value-of"));
    assert_contains(asked, INJECTED);
    assert_null(strstr(port, "value-of"));
    assert_contains(refusal, "inject[0] refuses it");
    expect(REFUSED, SETS, "TRACE /", "");
    expect(REFUSED, "'headers': {'A': '${secret:missing}'}", "GET /", "");
}

static void a_path_counts_however_a_server_reads_it(void **state)
{
    static const char *const climbing[] = {"/acme/../x",  "/acme/%2e%2E/x",     "/acme/..%2fx",
                                           "/acme/..;/x", "/acme/%252e%252e/x", "/acme/..",
                                           "/acme/./x",   "/acme/..\\x",        "/acme/%00"};
    const char *sets = "'path_prefix': '/acme/', " SETS,
               *refuses = "'path_prefix': '/acme/', 'refuse': true";

    expect(WITH_SECRET, sets, "GET /acme/.git/a..b?x=/../", "");
    expect(WITH_SECRET, sets, "GET /%61cme/@scope%2fname", "");
    expect(PLAIN, sets, "GET /acmes/", "");
    expect(PLAIN, sets, "GET /acme%2fx", "");
    expect(PLAIN, sets, "GET //acme/x", "");
    expect(PLAIN, refuses, "GET /other/acme/", "");
    expect(REFUSED, refuses, "GET /acme%2fx", "");
    expect(REFUSED, refuses, "GET //acme/x", "");
    expect(WITH_SECRET, "'path': '/p/a%2Fb', " SETS, "GET /p/a%2fb?c", "");
    expect(PLAIN, "'path': '/p', " SETS, "GET /p/", "");
    for (size_t i = 0; i < COUNT(climbing); i++) {
        auto_free char *line = mem_printf("GET %s", climbing[i]);

        expect(REFUSED, sets, line, "");
    }
}

static void every_condition_has_to_hold(void **state)
{
    const char *keys = "'methods': ['GET', 'PUT'], 'path': {'regex': '^/v\\\\d+/'}, " SETS ","
                       "'query': [{'key': 'team', 'value': 'a b'}, {'key': {'prefix': 'x-'}}],"
                       "'match_headers': [{'key': 'X-Tag', 'value': {'exact': 'Stand-in'}}]";
    const char *tag = "x-tag: Stand-in\r\n";

    expect(WITH_SECRET, keys, "PUT /v12/a?x-1&t%65am=a+b", tag);
    expect(PLAIN, keys, "POST /v12/a?x-1&team=a+b", tag);
    expect(PLAIN, keys, "PUT /a/v12/?x-1&team=a+b", tag);
    expect(PLAIN, keys, "PUT /v12/a?team=a+b", tag);
    expect(PLAIN, keys, "PUT /v12/a?x-1&team=a+b&team=other", tag);
    expect(PLAIN, keys, "PUT /v12/a?x-1&team=a+b", "x-tag: stand-in\r\n");
    expect(PLAIN, keys, "PUT /v12/a?x-1&team=a+b", "");
}

static void a_rule_can_refuse_all_but_some(void **state)
{
    const char *keys = "'refuse': true, 'unless': [{'methods': ['GET']}, {'path': '/search'}]";

    expect(PLAIN, keys, "GET /a", "");
    expect(PLAIN, keys, "POST /search", "");
    expect(REFUSED, keys, "POST /a", "");
    expect(REFUSED, keys, "POST //search", "");
    expect(REFUSED, "'refuse': true, 'methods': ['POST']", "post /a", "");
    expect(REFUSED, "'refuse': true, 'query': [{'key': 'a', 'value': '1'}]", "GET /?a=0&a=1", "");

    const char *loose = SETS ", 'query': [{'key': {'regex': '^a'}, 'value': '1'}],"
                             "'match_headers': [{'key': {'prefix': 'x-'}, 'value': '1'}]";
    expect(WITH_SECRET, loose, "GET /?a=1&a=1&ab=0", "X-A: 1\r\nX-B: 0\r\n");
    expect(PLAIN, loose, "GET /?a=1&a=0", "X-A: 1\r\n");
    expect(PLAIN, loose, "GET /?a=1", "X-A: 1\r\nx-a: 0\r\n");
}

static void a_regular_expression_that_runs_away_refuses(void **state)
{
    auto_free char *line = mem_printf("GET /%040d-", 0);

    expect(WITH_SECRET, "'path': {'regex': '(0+)+$'}, " SETS, "GET /000", "");
    expect(REFUSED, "'path': {'regex': '(0+)+$'}, " SETS, line, "");
    expect(REFUSED, "'path': {'regex': '(0+)+$'}, 'refuse': true", line, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_request_is_written_anew),
        cmocka_unit_test(a_secret_is_bound_to_its_scheme_and_port),
        cmocka_unit_test(a_path_counts_however_a_server_reads_it),
        cmocka_unit_test(every_condition_has_to_hold),
        cmocka_unit_test(a_rule_can_refuse_all_but_some),
        cmocka_unit_test(a_regular_expression_that_runs_away_refuses),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
