/* References to images, and the choice of credentials for one. Nothing here opens a connection. */
#include "common/image/credentials.h"
#include "tests/unit/unit.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static struct reference parsed(const char *text)
{
    struct reference reference;
    struct err e = {0};

    if (reference_parse(text, &reference, &e) < 0)
        fail_msg("%s: %s", text, e.text);
    return reference;
}

static void test_parts(void **state)
{
    static const struct {
        const char *text, *host, *repository, *version, *name;
    } cases[] = {
        {"python", NULL, "library/python", "latest", "python"},
        {"python:3.13", NULL, "library/python", "3.13", "python-3.13"},
        {"team/app:latest", NULL, "team/app", "latest", "app"},
        {"docker://a.b:5000", NULL, "library/a.b", "5000", "a.b-5000"},
        {"example.com/app", "example.com", "app", "latest", "app"},
        {"localhost/app", "localhost", "app", "latest", "app"},
        {"http://host/app", "host", "app", "latest", "app"},
        {"host:5000/a/b__c/d--e:V_1", "host:5000", "a/b__c/d--e", "V_1", "d--e-V_1"},
        {"[::1]:5000/app@" DIGEST, "[::1]:5000", "app", DIGEST, "app"},
        {"example.com/app:1@" DIGEST, "example.com", "app", DIGEST, "app-1"},
    };
    const struct reference usual = parsed("any");

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct reference reference = parsed(cases[i].text);

        assert_string_equal(reference.host, cases[i].host ? cases[i].host : usual.host);
        assert_string_equal(reference.repository, cases[i].repository);
        assert_string_equal(reference.version, cases[i].version);
        assert_string_equal(reference.name, cases[i].name);
    }
}

static void test_transports(void **state)
{
    static const char *const secure[] = {
        "app",          "example.com/app",           "https://localhost/app",
        "10.0.0.1/app", "127.0.0.1.example.com/app", "localhost.example.com/app",
        "[::11]/app"};
    static const char *const local[] = {"localhost:1/app", "127.0.0.1/app", "127.9.9.9:1/app",
                                        "[::1]/app"};

    for (size_t i = 0; i < COUNT(secure); i++)
        assert_int_equal(parsed(secure[i]).transport, TRANSPORT_TLS);
    for (size_t i = 0; i < COUNT(local); i++)
        assert_int_equal(parsed(local[i]).transport, TRANSPORT_LOOPBACK);
    assert_int_equal(parsed("http://example.com/app").transport, TRANSPORT_PLAIN);
}

static void assert_refused(const char *text, const char *reason)
{
    struct reference reference;
    struct err e = {0};

    assert_int_equal(reference_parse(text, &reference, &e), -1);
    assert_contains(e.text, reason);
    assert_null(strstr(e.text, "hunter2"));
}

static void test_refusals(void **state)
{
    static const char *const repositories[] = {"",         "App",     "a.b/",        "a//b",
                                               "a.b/../c", "a.b/c?d", "a%2fb",       "a b",
                                               "a\n",      "-a",      "http://host", "a.b/é"};
    auto_free char *long_tag = mem_printf("app:%0129d", 0);
    auto_free char *long_repository = mem_printf("a.b/%0256d", 0);
    auto_free char *long_host = mem_printf("a.%0300d/app", 0);
    auto_free char *long_text = mem_printf("%02000d", 0);

    for (size_t i = 0; i < COUNT(repositories); i++)
        assert_refused(repositories[i], "a repository has");
    assert_refused(long_repository, "a repository has");
    assert_refused("app:", "a tag has");
    assert_refused("app:..", "a tag has");
    assert_refused("app:a#b", "a tag has");
    assert_refused(long_tag, "a tag has");
    assert_refused("a.b:port/app", "host");
    assert_refused("ftp://a.b/app", "host");
    assert_refused("a.b\r\n/app", "host");
    assert_refused(long_host, "host");
    assert_refused("app@sha256:00", "64 hex digits");
    assert_refused("app@" DIGEST "/..", "64 hex digits");
    assert_refused("https://me:hunter2@a.b/app", "credentials");
    assert_refused(long_text, "too long");
}

static void test_credentials(void **state)
{
    static const char *const cases[][2] = {
        {"a.b/app", "host"},       {"a.b/team/app", "team"}, {"a.b/team/secret", "one"},
        {"a.b/teams/app", "host"}, {"c.d/app", "old"},       {"a.b:1/app", "none"},
        {"a.b.c/app", "none"},     {"e.f/app", "none"},      {"app", "none"},
    };
    auto_json cJSON *file = json_parse(
        span_of(
            "{\"auths\": {\"a.b/team/secret\": {\"auth\": \"one\"}, \"a.b\": {\"auth\": \"host\"},"
            "\"a.b/team\": {\"auth\": \"team\"}, \"https://c.d/v1/\": {\"auth\": \"old\"}, "
            "\"e.f\": {}}}"),
        JSON_STRICT, &(struct err){0});

    for (size_t i = 0; i < COUNT(cases); i++) {
        const struct reference reference = parsed(cases[i][0]);
        struct login login = {0};

        assert_int_equal(credentials_choose(file, &reference, &login, &(struct err){0}), 0);
        assert_string_equal(login.auth.size ? login.auth.data : "none", cases[i][1]);
        login_free(&login);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parts),
        cmocka_unit_test(test_transports),
        cmocka_unit_test(test_refusals),
        cmocka_unit_test(test_credentials),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
