#include "builders.h"

#include <sys/wait.h>

#include "base/log.h"
#include "protocol/builder.h"
#include "state/cgroup_home.h"
#include "state/programs.h"
#include "state/state.h"

/* It starts in the root directory. */
static void add_path(struct strings *variables, const char *name, const char *path)
{
    auto_free char *here = *path == '/' ? NULL : get_current_dir_name();

    strings_take(variables, mem_printf("%s=%s%s%s", name, here ?: "", here ? "/" : "", path));
}

static int write_policy(const struct policy *policy)
{
    auto_json cJSON *json =
        json_wrap("policy", policy ? policy_to_json(policy) : cJSON_CreateNull());

    cJSON_AddBoolToObject(json, "sets_network", policy && policy->chosen.network);

    auto_free char *text = json_to_text(json);
    return io_memory_file(span_of(text));
}

void builders_start(struct builders *builders, const struct settings *settings, const char *policy,
                    const struct io_fds *given)
{
    auto_fd file = write_policy(settings_policy(settings, policy));
    auto_strings struct strings variables = {0};
    struct err e = {0};

    if (given->count != BUILDER_FD_POLICY - BUILDER_FD_NEWS)
        return;
    add_path(&variables, "SANDBOXD_STATE", state_path());
    add_path(&variables, "SANDBOXD_CONFIG", config_path());
    cgroup_home_hand_down(&variables);

    struct program program = {PROGRAM_BUILDER, "/proc/self/exe", .environment = variables.items,
                              .fds = *given};
    program.fds.items[program.fds.count++] = file;

    pid_t pid = program_start(&program, &e);
    if (pid < 0) {
        log_error(NULL, "cannot start a builder", .error = e.text);
        return;
    }
    builders->pids = mem_resize(builders->pids, builders->count + 1, sizeof pid);
    builders->pids[builders->count++] = pid;
}

void builders_reap(struct builders *builders, bool waits)
{
    for (size_t i = builders->count; i-- > 0;)
        if (waitpid(builders->pids[i], NULL, waits ? 0 : WNOHANG) != 0)
            builders->pids[i] = builders->pids[--builders->count];
    if (!builders->count) {
        free(builders->pids);
        builders->pids = NULL;
    }
}
