#include "settings.h"

#include "config_dir.h"

#define FILE_NAME CONFIG "/sandboxd.json"
#define ONE_ENVIRONMENT "{'environments': [{'id': 'env_1', 'key_file': 'key'}]}"

static void drop(struct settings **settings)
{
    settings_free(*settings);
}
#define auto_settings __attribute__((cleanup(drop))) struct settings *

static struct settings *load(const char *policy)
{
    struct err e = {0};
    struct settings *settings = settings_load(CONFIG, &(struct settings_flags){policy, 1234}, &e);

    assert_string_equal(e.text, "");
    return settings;
}

/* Every key in these tests has "SECRET" in it. */
static void assert_refused(const char *message)
{
    struct err e = {0};

    assert_null(settings_load(CONFIG, &(struct settings_flags){0}, &e));
    assert_contains(e.text, message);
    assert_null(strstr(e.text, "SECRET"));
}

static void nothing_is_required(void **state)
{
    clearenv();
    setenv("ANTHROPIC_ENVIRONMENT_ID", "", 1);

    auto_settings settings = load(NULL);
    auto_settings again = load(NULL);
    assert_int_equal(settings->max_sandboxes, 50);
    assert_int_equal(settings->environment_count, 0);
    assert_string_equal(settings->base_url, "https://api.anthropic.com");
    assert_string_not_equal(settings->worker_id, again->worker_id);
    assert_non_null(settings_policy(settings, "default"));
    assert_null(settings_policy(settings, "small"));
}

static void variables_give_one_environment(void **state)
{
    clearenv();
    setenv("ANTHROPIC_ENVIRONMENT_KEY", "SECRET\r\n", 1);
    assert_refused("ANTHROPIC_ENVIRONMENT_KEY is set but ANTHROPIC_ENVIRONMENT_ID is not");
    setenv("ANTHROPIC_ENVIRONMENT_ID", "env_1", 1);
    setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9/api//", 1);
    setenv("ANTHROPIC_WORKER_ID", "worker:1", 1);

    auto_settings settings = load("small");
    assert_int_equal(settings->environment_count, 1);
    assert_string_equal(settings->environments[0].id, "env_1");
    assert_string_equal(settings->environments[0].key, "SECRET");
    assert_string_equal(settings->environments[0].policy, "small");
    assert_string_equal(settings->base_url, "http://127.0.0.1:9/api");
    assert_string_equal(settings->worker_id, "worker:1");
}

static void bad_variables_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {"ANTHROPIC_ENVIRONMENT_KEY", ""},
        {"ANTHROPIC_ENVIRONMENT_KEY", "SECRET\r\nX: y"},
        {"ANTHROPIC_ENVIRONMENT_ID", "env/../x"},
        {"ANTHROPIC_ENVIRONMENT_ID", "sk-ant-SECRET"},
        {"ANTHROPIC_WORKER_ID", "caf\xc3\xa9"},
        {"ANTHROPIC_BASE_URL", "file:///tmp"},
        {"ANTHROPIC_BASE_URL", "127.0.0.1:9"},
        {"ANTHROPIC_BASE_URL", "http:///"},
        {"ANTHROPIC_BASE_URL", "http://me:SECRET@127.0.0.1"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        clearenv();
        setenv("ANTHROPIC_ENVIRONMENT_ID", "env_1", 1);
        setenv("ANTHROPIC_ENVIRONMENT_KEY", "SECRET", 1);
        setenv(cases[i][0], cases[i][1], 1);
        assert_refused(cases[i][0]);
    }
}

static void the_file_wins_and_survives_the_journey(void **state)
{
    struct err e = {0};

    clearenv();
    setenv("ANTHROPIC_ENVIRONMENT_ID", "env_unused", 1);
    put_file(CONFIG "/key", "\xef\xbb\xbf SECRET\r\n");
    put_file(CONFIG "/own.json", "{'resources': {'pids': 77}}");
    put_file(FILE_NAME, "{'max_sandboxes': 3, 'environments': ["
                        "{'id': 'env_1', 'key_file': 'key', 'tenant': 'default'},"
                        "{'id': 'env_2', 'key_file': 'key', 'policy': 'own.json'},"
                        "{'id': 'env_3', 'key_file': 'key', 'policy': 'large'}]}");

    auto_settings sent = load("large");
    auto_json cJSON *json = through_text(settings_to_json(sent));
    auto_settings got = settings_from_json(json, &e);
    assert_string_equal(e.text, "");
    assert_int_equal(got->max_sandboxes, 3);
    assert_int_equal(got->max_idle_ms, 1234);
    assert_string_equal(got->base_url, sent->base_url);
    assert_string_equal(got->worker_id, sent->worker_id);
    assert_int_equal(got->environment_count, 3);
    assert_int_equal(got->policy_count, 2);
    assert_string_equal(got->environments[2].id, "env_3");
    assert_string_equal(got->environments[0].key, "SECRET");
    assert_string_equal(got->environments[0].policy, "large");
    assert_int_equal(settings_policy(got, got->environments[1].policy)->resources.pids, 77);
    assert_same_policy(settings_policy(got, "large"), settings_policy(sent, "large"));

    cJSON_DeleteItemFromArray(json_get(json, "policies"), 1);
    assert_null(settings_from_json(json, &e));
}

static void bad_files_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {"{\n'max_sandbox': 1}", "sandboxd.json:2: max_sandbox: unknown key; did you mean"},
        {"{'max_sandboxes': 0}", "write from 1 to 10000"},
        {"{'listen': '127.0.0.1:9'}", "listen: this version of sandboxd does not support"},
        {"{'environments': [{'tenant': 'acme'}]}", "does not support tenants"},
        {"{'environments': [{'webhook_secret_file': 'x'}]}", "does not support this key"},
        {"{'environments': [{'id': 'env_1'}]}", "environments[0]: \"key_file\" is missing"},
        {"{'environments': [{'key': 'SECRET'}]}", "environments[0].key: unknown key"},
        {"{'environments': [{'key_file': 'sk-ant-SECRET'}]}", "put it in a file"},
        {"{'environments': [{'key_file': 'no'}]}", "cannot read etc/no"},
        {"{'environments': [{'policy': 'larg'}]}", "environments[0].policy: no policy is named"},
        {"{'environments': [{'id': 'a', 'key_file': 'key'}, {'id': 'a'}]}", "has the same id"},
    };

    clearenv();
    put_file(CONFIG "/key", "SECRET");
    for (size_t i = 0; i < COUNT(cases); i++) {
        put_file(FILE_NAME, cases[i][0]);
        assert_refused(cases[i][1]);
    }
}

static void bad_keys_are_refused(void **state)
{
    clearenv();
    put_file(FILE_NAME, ONE_ENVIRONMENT);
    put_file(CONFIG "/key", " \n");
    assert_refused("etc/key is empty");
    put_file(CONFIG "/key", "SECRET\nSECRET\n");
    assert_refused("etc/key: character 7 is a space, a line break or not ASCII");
    put_bytes(CONFIG "/key", BYTES("S\0E\0"));
    assert_refused("UTF-16");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        config_test(nothing_is_required),       config_test(variables_give_one_environment),
        config_test(bad_variables_are_refused), config_test(the_file_wins_and_survives_the_journey),
        config_test(bad_files_are_refused),     config_test(bad_keys_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
