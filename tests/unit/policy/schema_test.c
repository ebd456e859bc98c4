#include "policy/format.h"
#include "policy/network_parts.h"
#include "protocol/launcher.h"
#include "tests/unit/unit.h"

static cJSON *read_schema(void)
{
    struct err e = {0};
    cJSON *schema = config_read("policy/policy.schema.json", &e);

    assert_string_equal(e.text, "");
    return schema;
}

static void assert_same_keys(const cJSON *schema, const struct field *fields)
{
    const cJSON *properties = json_get(schema, "properties");
    int supported = 0;

    assert_true(cJSON_IsFalse(json_get(schema, "additionalProperties")));
    for (const struct field *field = fields; field->key; field++) {
        const cJSON *property = json_get(properties, field->key);

        if (!field->type)
            continue;
        if (!property)
            fail_msg("the schema lacks \"%s\"", field->key);
        if (field->type == &field_hook)
            property = json_get(json_get(schema, "$defs"), "hook");
        if (field->type == &field_tools)
            assert_same_keys(json_get(property, "additionalProperties"), tool_fields);
        if (field->type == &field_services)
            assert_same_keys(json_get(property, "additionalProperties"), service_fields);
        if (field->members)
            assert_same_keys(property, field->members);
        if (field->type == &field_mounts)
            assert_same_keys(json_get(property, "items"), mount_fields);
        supported++;
    }
    assert_int_equal(cJSON_GetArraySize(properties), supported);
}

static void has_exactly_the_keys_that_the_parser_takes(void **state)
{
    auto_json cJSON *schema = read_schema();

    assert_same_keys(schema, policy_fields);
    assert_same_keys(json_get(json_get(schema, "$defs"), "rule"), rule_fields);
    assert_same_keys(json_get(json_get(schema, "$defs"), "match"), match_fields);
    assert_same_keys(json_get(json_get(json_get(schema, "$defs"), "pairs"), "items"), pair_fields);
}

static void has_the_limits_of_the_launcher(void **state)
{
    auto_json cJSON *schema = read_schema();
    const cJSON *keys = json_get(schema, "properties"), *shared = json_get(schema, "$defs");
    const cJSON *resources = json_get(json_get(keys, "resources"), "properties");

    assert_int_equal(json_get_count(json_get(keys, "mounts"), "maxItems", 0), LAUNCHER_MAX_MOUNTS);
    assert_int_equal(json_get_count(json_get(shared, "calls"), "maxItems", 0),
                     LAUNCHER_MAX_SYSCALLS);
    assert_int_equal(json_get_count(json_get(shared, "size"), "minimum", 0), LIMIT_MIN_MEMORY);
    assert_int_equal(json_get_count(json_get(resources, "pids"), "minimum", 0), LIMIT_MIN_PIDS);
    assert_int_equal(json_get_count(json_get(resources, "pids"), "maximum", 0), LIMIT_MAX_PIDS);
    assert_int_equal(json_get_count(json_get(resources, "cpu"), "maximum", 0) * 1000,
                     LIMIT_MAX_MILLICORES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(has_exactly_the_keys_that_the_parser_takes),
        cmocka_unit_test(has_the_limits_of_the_launcher),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
