#include <sys/stat.h>
#include <unistd.h>

#include "config_dir.h"

static void drop(struct policy **policy)
{
    policy_free(*policy);
}
#define auto_policy __attribute__((cleanup(drop))) struct policy *

static struct policy *load(const char *reference)
{
    struct err e = {0};
    struct policy *policy = policy_load(CONFIG, reference, &e);

    assert_string_equal(e.text, "");
    return policy;
}

static void assert_refused(const char *reference, const char *message)
{
    struct err e = {0};

    assert_null(policy_load(CONFIG, reference, &e));
    assert_contains(e.text, message);
}

static const char everything[] =
    "{'$schema': 'x', 'image': 'node-22', 'user': '1001:50', 'sudo': false, // a comment\n"
    " 'env': {'A': 'x=y', 'B': ''},\n"
    " 'resources': {'cpu': '70m', 'memory': '1.5 GiB', 'pids': 99, 'disk': 20000001},\n"
    " 'budget': {'cpu_time': 1.5, 'lifetime': '1h30m'},\n"
    " 'idle': {'stop_after': '90s', 'delete_after': null},\n"
    " 'mounts': [{'source': '/srv//a/.', 'target': '/devel/'},\n"
    "            {'source': '/', 'target': '/devel/b', 'writable': true}],\n"
    " 'volumes': [{'name': 'cache', 'target': '/cache/', 'writable': true}],\n"
    " 'checkpoints': {'every': 'call', 'keep': 7},\n"
    " 'startup': {'command': 'up', 'timeout': '10m'}, 'finish': {'command': 'down'},\n"
    " 'worker': {'command': 'serve', 'timeout': 45},\n"
    " 'tools': {'a': {'command': 'A'}, 'b-2': {'command': 'B', 'timeout': 5},\n"
    "           'bash': {'command': 'C'}},\n"
    " 'syscalls': {'allow': ['bpf'], 'deny': ['ptrace']},\n"
    " 'network': {'mode': 'allow-list', 'allow': ['A.test:22'], 'deny': ['10.0.0.0/8'],\n"
    "             'inject': [{'host': 'a.test', 'headers': {'A': '${secret:a}'}}]}}";

static void the_built_in_policies(void **state)
{
    auto_policy base = load("default");
    auto_policy small = load("small");
    auto_policy large = load("large");
    auto_policy strict = load("strict");

    assert_string_equal(base->image, "debian");
    assert_null(base->user);
    assert_string_equal(policy_choose_user(base, NULL), "user");
    assert_string_equal(policy_choose_user(base, "root"), "root");
    assert_string_equal(policy_choose_user(strict, "root:staff"), "user");
    assert_string_equal(policy_choose_user(strict, "00"), "user");
    assert_string_equal(policy_choose_user(strict, "1000:0"), "1000:0");
    assert_true(base->sudo);
    assert_int_equal(base->resources.millicores, 1000);
    assert_int_equal(base->resources.memory, GiB);
    assert_int_equal(base->resources.pids, 1024);
    assert_int_equal(base->resources.disk, 10 * GiB);
    assert_int_equal(base->budget.cpu_time_ms + base->budget.lifetime_ms, 0);
    assert_int_equal(base->idle.sleep_after_ms, 300000);
    assert_int_equal(base->idle.stop_after_ms, 86400000);
    assert_int_equal(base->idle.delete_unnamed_after_ms, 30 * 86400000ULL);
    assert_int_equal(base->idle.delete_after_ms, 0);
    assert_int_equal(base->stop_grace_ms, 10000);
    assert_true(small->resources.memory < GiB && large->resources.memory > GiB);
    assert_false(strict->sudo);
    assert_string_equal(strict->syscalls.deny.items[0], "ptrace");
}

static void every_key_is_read(void **state)
{
    put_file("p.json", everything);

    auto_policy policy = load("p.json");
    assert_string_equal(policy->image, "node-22");
    assert_string_equal(policy->user, "1001:50");
    assert_false(policy->sudo);
    assert_string_equal(policy->env.items[0], "A=x=y");
    assert_string_equal(policy->env.items[1], "B=");
    assert_int_equal(policy->resources.millicores, 70);
    assert_int_equal(policy->resources.memory, 1536 * MiB);
    assert_int_equal(policy->resources.pids, 99);
    assert_int_equal(policy->resources.disk, 20000001);
    assert_int_equal(policy->budget.cpu_time_ms, 1500);
    assert_int_equal(policy->budget.lifetime_ms, 5400000);
    assert_int_equal(policy->idle.stop_after_ms, 90000);
    assert_int_equal(policy->idle.delete_after_ms, 0);
    assert_int_equal(policy->idle.sleep_after_ms + policy->idle.delete_unnamed_after_ms, 0);
    assert_int_equal(policy->mount_count, 2);
    assert_string_equal(policy->mounts[0].source, "/srv/a");
    assert_string_equal(policy->mounts[0].target, "/devel");
    assert_true(!policy->mounts[0].writable && policy->mounts[1].writable);
    assert_string_equal(policy->volumes[0].source, "cache");
    assert_string_equal(policy->volumes[0].target, "/cache");
    assert_true(policy->checkpoints.follow_calls && policy->checkpoints.keep == 7);
    assert_string_equal(policy->syscalls.allow.items[0], "bpf");
    assert_string_equal(policy->syscalls.deny.items[0], "ptrace");
}

static void objects_merge_lists_replace_and_null_clears(void **state)
{
    assert_return_code(mkdir("team", 0700), errno);
    put_file("team/base.json", everything);
    put_file("team/p.json", "{'extends': 'base.json', 'env': {'A': null, 'C': '3', 'D': null},"
                            " 'resources': {'pids': 64}, 'budget': {'cpu_time': null},"
                            " 'mounts': [], 'syscalls': {'deny': ['chroot']}}");

    auto_policy policy = load("team/p.json");
    assert_int_equal(policy->env.count, 2);
    assert_string_equal(policy->env.items[0], "B=");
    assert_string_equal(policy->env.items[1], "C=3");
    assert_int_equal(policy->resources.pids, 64);
    assert_int_equal(policy->resources.millicores, 70);
    assert_int_equal(policy->budget.cpu_time_ms, 0);
    assert_int_equal(policy->budget.lifetime_ms, 5400000);
    assert_int_equal(policy->mount_count, 0);
    assert_int_equal(policy->syscalls.allow.count, 1);
    assert_int_equal(policy->syscalls.deny.count, 1);
    assert_string_equal(policy->syscalls.deny.items[0], "chroot");
}

static void a_file_as_people_type_it(void **state)
{
    put_file("p.json", "{'user': 1000, 'env': {'PORT': 8080, 'PYTHON': 3.10, 'CI': true,},\n"
                       " 'syscalls': {'deny': ['ptrace', /* last */ ],}, // and no more\n}");

    auto_policy policy = load("p.json");
    assert_string_equal(policy->user, "1000");
    assert_string_equal(policy->env.items[0], "PORT=8080");
    assert_string_equal(policy->env.items[1], "PYTHON=3.10");
    assert_string_equal(policy->env.items[2], "CI=true");
    assert_int_equal(policy->syscalls.deny.count, 1);
}

static void a_named_policy_has_either_spelling_but_not_both(void **state)
{
    put_file(CONFIG "/policies/default.jsonc", "{'sudo': false}");

    auto_policy policy = load("small");
    assert_false(policy->sudo);
    put_file(CONFIG "/policies/default.json", "{}");
    assert_refused("small", "default.jsonc exist; keep only one");
}

static void a_policys_variables_expand_and_a_requests_do_not(void **state)
{
    auto_strings struct strings env = {0};
    struct err e = {0};

    put_file("p.json", "{'env': {'PATH': '/opt/bin:$PATH', 'A': '${LANG}x $$LANG $NONE. $ $1',"
                       " 'B': '$HOME/b', 'C': 'of the policy'}}");

    auto_policy policy = load("p.json");
    auto_json cJSON *request =
        json_parse(span_of("{\"env\": {\"C\": \"$LANG\"}}"), JSON_STRICT, &e);
    assert_int_equal(policy_amend(policy, request, &e), 0);

    auto_json cJSON *stored = policy_to_stored(policy);
    auto_policy reread = policy_from_stored(stored, &e);
    strings_add(&env, "LANG=C");
    strings_add(&env, "PATH=/bin");
    policy_add_variables(reread, "user", &env);
    assert_string_equal(env.items[1], "PATH=/opt/bin:/bin");
    assert_string_equal(env.items[2], "A=Cx $LANG . $ $1");
    assert_string_equal(env.items[3], "B=/home/user/b");
    assert_string_equal(env.items[4], "C=$LANG");
}

static void a_policy_from_database_format_2_loses_nothing(void **state)
{
    static const char defaults[] = "{\"env\": {\"A\": \"$x ${\"}, \"user\": \"user\", \"idle\": "
                                   "{\"stop_after\": \"5m\", \"delete_after\": \"30d\"}}";
    static const char chosen[] = "{\"env\": {}, \"user\": \"root\", \"idle\": "
                                 "{\"stop_after\": \"1m\", \"delete_after\": \"7d\"}}";
    auto_strings struct strings env = {0};
    struct err e = {0};
    auto_json cJSON *first = json_parse(span_of(defaults), JSON_STRICT, &e);
    auto_json cJSON *second = json_parse(span_of(chosen), JSON_STRICT, &e);
    auto_policy usual = policy_from_stored(first, &e);
    auto_policy own = policy_from_stored(second, &e);

    policy_add_variables(usual, "user", &env);
    assert_string_equal(env.items[0], "A=$x ${");
    assert_int_equal(usual->idle.sleep_after_ms, 300000);
    assert_int_equal(usual->idle.delete_after_ms, 0);
    assert_int_equal(own->idle.sleep_after_ms, 0);
    assert_int_equal(own->idle.stop_after_ms, 60000);
    assert_int_equal(own->idle.delete_after_ms, 7 * 86400000ULL);
    assert_true(own->requested.user && !usual->requested.user);
}

static void commands_merge_and_clear(void **state)
{
    put_file("base.json", everything);
    put_file("p.json", "{'extends': 'base.json', 'startup': {'command': 'UP'}, 'finish': null,"
                       " 'tools': {'a': null, 'b-2': {'timeout': '5m'}, 'never': null}}");
    put_file("q.json", "{'extends': 'base.json', 'startup': {'command': null},"
                       " 'tools': {'bash': {'command': null}}}");

    auto_policy merged = load("p.json");
    assert_string_equal(merged->startup.command, "UP");
    assert_int_equal(merged->startup.timeout_ms, 600000);
    assert_null(merged->finish.command);
    assert_string_equal(merged->worker.command, "serve");
    assert_int_equal(merged->worker.timeout_ms, 45000);
    assert_int_equal(merged->tool_count, 2);
    assert_string_equal(merged->tools[0].name, "b-2");
    assert_string_equal(merged->tools[0].run.command, "B");
    assert_int_equal(merged->tools[0].run.timeout_ms, 300000);
    assert_int_equal(merged->tools[1].run.timeout_ms, 120000);

    auto_policy cleared = load("q.json");
    assert_null(cleared->startup.command);
    assert_string_equal(cleared->finish.command, "down");
    assert_int_equal(cleared->finish.timeout_ms, 120000);
    assert_int_equal(cleared->tool_count, 2);
}

static void an_operator_may_build_on_the_policy_that_a_file_replaces(void **state)
{
    put_file(CONFIG "/policies/default.json", "{'extends': 'strict', 'image': 'ours'}");
    put_file(CONFIG "/policies/small.json", "{'extends': 'small', 'resources': {'pids': 32}}");

    auto_policy small = load("small");
    assert_int_equal(small->resources.pids, 32);
    assert_int_equal(small->resources.millicores, 500);
    assert_string_equal(small->image, "ours");
    assert_false(small->sudo);

    auto_policy by_path = load(CONFIG "/policies/small.json");
    assert_same_policy(small, by_path);
}

static void a_broken_link_never_falls_back_to_a_built_in_policy(void **state)
{
    assert_return_code(symlink("gone", CONFIG "/policies/default.json"), errno);
    assert_refused("default", "cannot read etc/policies/default.json");
}

static void cycles_and_long_chains_are_refused(void **state)
{
    put_file("a.json", "{'extends': './b.json'}");
    put_file("b.json", "{\n'extends': 'a.json'}");
    assert_refused("a.json", "./b.json:2: extends: a cycle leads back to ./a.json");

    put_file("0.json", "{'extends': null}");
    for (int i = 1; i <= 16; i++) {
        auto_free char *path = mem_printf("%d.json", i);
        auto_free char *text = mem_printf("{'extends': '%d.json'}", i - 1);

        put_file(path, text);
    }
    policy_free(load("15.json"));
    assert_refused("16.json", "more than 16 policies");
}

static void errors_give_the_place_and_the_remedy(void **state)
{
    static const char *const cases[][2] = {
        {"{\n'resources': {\n'memroy': 1}}",
         "p.json:3: resources.memroy: unknown key; did you mean \"memory\"?"},
        {"{'memory': '1G'}", "move it inside \"resources\""},
        {"{'idle': {'x': 1}}",
         "the keys here are pause_after, sleep_after, stop_after, delete_unnamed_after"},
        {"{\n'sudo': true,,\n}", "p.json:2: expected a key"},
        {"[]", "p.json:1: found a list; write an object"},
        {"{'sudo': 'no'}", "sudo: found text; write true or false"},
        {"{'extends': ['small']}", "extends: found a list"},
        {"{'extends': 'smal'}", "p.json:1: extends: no policy is named \"smal\"; did you mean"},
        {"{'extends': 'no.json'}", "p.json:1: extends: cannot read no.json"},
        {"{'image': '../x'}", "image: \"../x\" cannot be an image's name"},
        {"{'user': '65536'}", "is not a user"},
        {"{'user': '1:'}", "is not a user"},
        {"{'env': {'A=B': ''}}", "env.A=B: not a variable's name"},
        {"{'env': {'CI': [1]}}", "env.CI: found a list"},
        {"{'env': {'A': 'Bearer ${secret:x}'}}", "env.A: no secret enters a sandbox"},
        {"{'env': {'A': '${B:-c}'}}", "write $NAME or ${NAME}"},
        {"{'user': 1.5}", "is not a user"},
        {"{'resources': {'memory': 512}}", "512B is too little; write from 16MiB to 16TiB"},
        {"{'resources': {'memory': null}}", "found null; write a size"},
        {"{'resources': {'cpu': 2000}}", "2000 is too much; write from 0.01 to 1024"},
        {"{'resources': {'pids': -1}}", "is not a count"},
        {"{'resources': {'pids': 4294967396}}", "is too much"},
        {"{'budget': {'lifetime': 0}}", "null means no limit"},
        {"{'syscalls': {'deny': ['ptrace', 'ptarce']}}", "deny[1]: unknown system call"},
        {"{'syscalls': {'deny': ['execve']}}", "no policy can deny \"execve\""},
        {"{'syscalls': {'allow': ['unshare']}}", "no policy can allow \"unshare\""},
        {"{'syscalls': {'allow': ['clone3']}}", "no policy can allow \"clone3\""},
        {"{'extends': 'strict', 'syscalls': {'allow': ['ptrace']}}", "is in both"},
        {"{'network': {'mode': 'none'}}", "unknown mode \"none\"; write \"deny\""},
        {"{'startup': 'make'}", "startup: found text; write an object like"},
        {"{'startup': {'command': ['make']}}", "startup.command: found a list; write shell text"},
        {"{'finish': {'command': 'x', 'timeout': null}}", "finish.timeout: found null"},
        {"{'tools': {'a b': {'command': 'x'}}}", "tools.a b: not a tool's name"},
        {"{'tools': {'a': {'timeout': 1}}}", "tools.a: \"command\" is missing"},
        {"{'tools': {'a': {'command': 'x', 'timeout': 301}}}", "write from 1ms to 5m"},
        {"{'checkpoints': {'every': 'command'}}", "\"call\", a duration like \"5m\", or null"},
        {"{'checkpoints': {'every': '10ms'}}", "checkpoints.every: "},
        {"{'checkpoints': {'keep': 0}}", "checkpoints.keep: "},
        {"{'volumes': [{'name': '/srv', 'target': '/a'}]}", "volumes[0].name: "},
        {"{'volumes': [{'name': 'a', 'target': '/proc'}]}", "volumes[0].target: /proc"},
        {"{'mounts': [{'source': '/a'}]}", "mounts[0]: \"target\" is missing"},
        {"{'mounts': [{'source': 'a'}]}", "mounts[0].source: \"a\" is not an absolute path"},
        {"{'mounts': [{'target': '/a/../proc'}]}", "holds \"..\""},
        {"{'mounts': [{'source': '/a', 'target': '/.'}]}", "cannot replace /"},
        {"{'mounts': [{'source': '/a',\n'target': '//proc/x'}]}", ":2: mounts[0].target: /proc"},
        {"{'mounts': [{'source': '/a', 'target': '/b'}, {'source': '/a', 'target': '/b/'}]}",
         "mounts[1].target: mounts[0] has the same target"},
        {"{'mounts': [{'source': '/a', 'target': '/b/c'}, {'source': '/a', 'target': '/b'}]}",
         "would hide mounts[0]"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        put_file("p.json", cases[i][0]);
        assert_refused("p.json", cases[i][1]);
    }
}

static void warm_is_a_count(void **state)
{
    static const char *const refused[] = {"{'warm': -1}", "{'warm': 1001}", "{'warm': true}",
                                          "{'warm': 1.5}"};
    static const struct {
        const char *name;
        uint32_t warm;
    } kept[] = {{"default", 4}, {"small", 0}, {"large", 0}, {"strict", 0}, {"online", 4}};

    for (size_t i = 0; i < COUNT(refused); i++) {
        put_file("p.json", refused[i]);
        assert_refused("p.json", "warm");
    }
    for (size_t i = 0; i < COUNT(kept); i++) {
        struct policy *policy = policy_load("/nonexistent", kept[i].name, &(struct err){0});

        assert_int_equal(policy->warm, kept[i].warm);
        policy_free(policy);
    }
}

/* `before` and `after` stand around each item's number; `most` items pass and one more does not. */
static void assert_limit(const char *head, const char *before, const char *after, const char *tail,
                         int most, const char *message)
{
    auto_buf struct buf items = {0};

    for (int count = 1; count <= most + 1; count++) {
        buf_printf(&items, "%s%s%d%s", count > 1 ? "," : "", before, count, after);

        auto_free char *text = mem_printf("%s%s%s", head, items.data, tail);
        put_file("p.json", text);
        if (count == most)
            policy_free(load("p.json"));
    }
    assert_refused("p.json", message);
}

static void everything_is_bounded(void **state)
{
    auto_free char *path = mem_printf("{'mounts': [{'source': '/%0511d'}]}", 0);
    auto_free char *value = mem_printf("{'env': {'A': '%065536d'}}", 0);

    assert_limit("{'mounts': [", "{'source': '/a', 'target': '/", "'}", "]}", 16, "at most 16");
    assert_limit("{'syscalls': {'deny': [", "'bpf' /*", "*/", "]}}", 64, "at most 64");
    assert_limit("{'env': {", "'V", "': ''", "}}", 256, "256 variables");
    assert_limit("{'tools': {", "'t", "': {'command': 'x'}", "}}", 128, "at most 128");
    put_file("p.json", path);
    assert_refused("p.json", "keep it to 511 bytes");
    put_file("p.json", value);
    assert_refused("p.json", "64KiB");
    assert_return_code(truncate("p.json", GiB), errno);
    assert_refused("p.json", "larger than the limit of 1MiB");
}

static void flags_follow_the_same_rules(void **state)
{
    auto_policy policy = load("default");
    struct err e = {0};

    assert_int_equal(policy_override(policy, "image", "alpine", &e), 0);
    assert_int_equal(policy_override(policy, "pids", "64", &e), 0);
    assert_int_equal(policy_override(policy, "memory", "64m", &e), 0);
    assert_int_equal(policy_override(policy, "memory", "1m", &e), -1);
    assert_contains(e.text, "--memory: 1MiB is too little");
    assert_string_equal(policy->image, "alpine");
    assert_int_equal(policy->resources.pids, 64);
    assert_int_equal(policy->resources.memory, 64 * MiB);
}

static void the_resolved_form_stands_alone(void **state)
{
    auto_buf struct buf text = {0};
    struct err e = {0};

    put_file("p.json", everything);

    auto_policy policy = load("p.json");
    auto_json cJSON *resolved = through_text(policy_to_json(policy));
    auto_policy from_json = policy_from_json(resolved, &e);
    assert_same_policy(policy, from_json);

    json_print(&text, resolved, true);
    put_bytes("shown.json", buf_span(&text));
    put_file(CONFIG "/policies/default.json", "{'env': {'LATER': '1'}}");

    auto_policy from_file = load("shown.json");
    assert_same_policy(policy, from_file);

    cJSON_ReplaceItemInObject(resolved, "extends", cJSON_CreateString("p.json"));
    assert_null(policy_from_json(resolved, &e));
    assert_null(policy_from_json(NULL, &e));
}

static void names_are_listed_once_and_in_order(void **state)
{
    static const char *const expected[] = {"ci", "default", "large", "online", "small", "strict"};
    struct strings names = {0};
    struct err e = {0};

    put_file(CONFIG "/policies/ci.json", "{}");
    put_file(CONFIG "/policies/small.json", "{}");
    put_file(CONFIG "/policies/ci.json~", "{}");
    assert_int_equal(policy_names(CONFIG, &names, &e), 0);
    assert_int_equal(names.count, COUNT(expected));
    for (size_t i = 0; i < COUNT(expected); i++)
        assert_string_equal(names.items[i], expected[i]);
    strings_free(&names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        config_test(the_built_in_policies),
        config_test(every_key_is_read),
        config_test(objects_merge_lists_replace_and_null_clears),
        config_test(a_file_as_people_type_it),
        config_test(a_named_policy_has_either_spelling_but_not_both),
        config_test(a_policys_variables_expand_and_a_requests_do_not),
        config_test(a_policy_from_database_format_2_loses_nothing),
        config_test(commands_merge_and_clear),
        config_test(an_operator_may_build_on_the_policy_that_a_file_replaces),
        config_test(a_broken_link_never_falls_back_to_a_built_in_policy),
        config_test(cycles_and_long_chains_are_refused),
        config_test(errors_give_the_place_and_the_remedy),
        config_test(warm_is_a_count),
        config_test(everything_is_bounded),
        config_test(flags_follow_the_same_rules),
        config_test(the_resolved_form_stands_alone),
        config_test(names_are_listed_once_and_in_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
