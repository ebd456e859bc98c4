#include "verify.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "probing.h"
#include "protocol/exit_status.h"
#include "protocol/probe.h"
#include "state/cgroup_home.h"
#include "state/state.h"

#define TRIAL_BUDGET_MS 500
#define MAX_TRIAL_BUDGET_MS 8000

#define add_fact(words, name, fmt, ...) \
    strings_take(words, mem_printf("%s=" fmt, name, __VA_ARGS__))

static char *read_link(const char *path)
{
    char link[64] = "";

    return mem_strdup(readlink(path, link, sizeof link - 1) < 0 ? "" : link);
}

/* Returns the listener that the probe must not reach. */
static int describe_host(struct strings *words, struct err *e)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto_fd listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    auto_free char *state = realpath(state_path(), NULL);
    socklen_t size = sizeof address;
    glob_t namespaces;

    if (!state || listener < 0 || bind(listener, (struct sockaddr *)&address, size) < 0 ||
        listen(listener, 1) < 0 || getsockname(listener, (struct sockaddr *)&address, &size) < 0 ||
        glob("/proc/self/ns/*", 0, NULL, &namespaces) != 0)
        return err_sys(e, "cannot prepare the host's side");
    for (size_t i = 0; i < namespaces.gl_pathc; i++) {
        auto_free char *link = read_link(namespaces.gl_pathv[i]);

        add_fact(words, FACT_HOST_NAMESPACE, "%s", link);
    }
    globfree(&namespaces);
    add_fact(words, FACT_HOST_FILE, "%s/" STATE_LAYERS, state);
    add_fact(words, FACT_HOST_PORT, "%u", ntohs(address.sin_port));
    return fd_take(&listener);
}

static void describe_policy(struct strings *words, const struct policy *policy)
{
    if (policy->sudo)
        add_fact(words, FACT_SUDO, "%s", "");
    if (policy->network.mode != NETWORK_DENY)
        add_fact(words, FACT_GATEWAY, "%s", "");
    add_fact(words, FACT_DISK, "%" PRIu64, policy->resources.disk);
    add_fact(words, FACT_READ_ONLY, "%s", PROBE_PATH);
    for (size_t i = 0; i < policy->mount_count; i++)
        add_fact(words, policy->mounts[i].writable ? FACT_WRITABLE : FACT_READ_ONLY, "%s",
                 policy->mounts[i].target);
    for (size_t i = 0; i < policy->syscalls.allow.count; i++)
        add_fact(words, FACT_ALLOWED, "%s", policy->syscalls.allow.items[i]);
    for (size_t i = 0; i < policy->syscalls.deny.count; i++)
        add_fact(words, FACT_DENIED, "%s", policy->syscalls.deny.items[i]);
}

/* The id in the name of the cgroup that the processes of that PID namespace are in, or NULL. */
static char *find_sandbox(const char *namespace)
{
    auto_strings struct strings pids = {0};

    io_list_dir(AT_FDCWD, "/proc", &pids);
    for (size_t i = 0; i < pids.count; i++) {
        auto_free char *path = mem_printf("/proc/%s/ns/pid", pids.items[i]);
        auto_free char *link = read_link(path);
        auto_free char *file = mem_printf("/proc/%s/cgroup", pids.items[i]);
        auto_buf struct buf groups = {0};

        if (strcmp(link, namespace) != 0 || io_read_file(AT_FDCWD, file, 64 * KiB, &groups) < 0)
            continue;
        for (char *rest = groups.data, *name; (name = strsep(&rest, "/\n"));)
            if (text_starts_with(name, CGROUP_PREFIX) && id_valid(name + strlen(CGROUP_PREFIX)))
                return mem_strdup(name + strlen(CGROUP_PREFIX));
    }
    return NULL;
}

static int open_cgroup_file(const char *id, enum controller controller, const char *name)
{
    auto_free char *home = cgroup_home(controller, &(struct err){0});
    auto_free char *path = mem_printf("%s/" CGROUP_PREFIX "%s/%s", home ?: "", id, name);

    return open(path, O_RDONLY | O_CLOEXEC);
}

static int check_cgroup(const char *id, const struct policy *policy, struct err *e)
{
    const uint64_t page = (uint64_t)getpagesize();
    const struct {
        enum controller controller;
        const char *v1, *v2;
        uint64_t value;
    } limits[] = {
        {CONTROLLER_CPU, "cpu.cfs_quota_us", "cpu.max",
         100 * MIN(policy->resources.millicores, 1000 * (uint64_t)get_nprocs())},
        {CONTROLLER_MEMORY, "memory.limit_in_bytes", "memory.max",
         policy->resources.memory / page * page},
        {CONTROLLER_PIDS, "pids.max", "pids.max", policy->resources.pids},
    };

    for (size_t i = 0; i < COUNT(limits); i++) {
        const char *name = cgroup_is_unified() ? limits[i].v2 : limits[i].v1;
        auto_fd file = open_cgroup_file(id, limits[i].controller, name);
        uint64_t value = 0;

        if (file < 0 || io_read_counter(file, "", &value) < 0)
            return err_sys(e, "cannot read its %s", name);
        if (value != limits[i].value)
            return err_set(e, EPERM, "its %s is %" PRIu64 ", not %" PRIu64, name, value,
                           limits[i].value);
    }
    return 0;
}

static int check_host_mounts(const char *id, struct err *e)
{
    auto_buf struct buf table = {0};

    if (io_read_file(AT_FDCWD, "/proc/self/mountinfo", 64 * MiB, &table) < 0)
        return err_sys(e, "cannot read the host's mount table");
    return strstr(table.data, id) ? err_set(e, EPERM, "its mounts show in the host's table") : 0;
}

static int check_gone(const char *id, struct err *e)
{
    auto_fd group = open_cgroup_file(id, CONTROLLER_PIDS, ".");

    return group < 0 ? 0 : err_set(e, EEXIST, "its cgroup " CGROUP_PREFIX "%s is still there", id);
}

/* It has a line of its own only if it fails. */
static bool conclude(struct probing *probing, const char *check, struct findings *findings)
{
    int status = probing_finish(probing);

    if (status != 0)
        findings_add(findings, check, "failed",
                     probing->said.size ? probing->said.data : "the probe did not run to its end");
    buf_free(&probing->said);
    return status == 0;
}

static int verify_isolation(const struct policy *policy, struct findings *findings, struct err *e)
{
    auto_strings struct strings words = {0};
    struct probing probing;

    strings_add(&words, "isolation");
    describe_policy(&words, policy);
    auto_fd listener = describe_host(&words, e);
    if (listener < 0 || probing_start(&probing, policy, &words, e) < 0)
        return -1;

    auto_free char *namespace = probing_read(&probing, findings);
    auto_free char *id = namespace ? find_sandbox(namespace) : NULL;
    auto_free char *limits =
        mem_printf("the kernel holds it to %s CPU, %s of memory and %u processes",
                   cpu_format(policy->resources.millicores).text,
                   size_format(policy->resources.memory).text, policy->resources.pids);
    if (id) {
        findings_add_result(findings, "cgroup", check_cgroup(id, policy, e) == 0, limits, e);
        findings_add_result(findings, "host mounts", check_host_mounts(id, e) == 0,
                            "none of its mounts shows in the host's table", e);
    }
    if (!conclude(&probing, "probe", findings))
        return 0;
    if (!id)
        return err_set(e, ESRCH, "its processes are in no cgroup of its own");
    findings_add_result(findings, "clean-up", check_gone(id, e) == 0,
                        "its processes and its cgroup go with it", e);
    return 0;
}

static int run_trial(struct probing *probing, const struct policy *policy, char *word,
                     struct findings *findings, struct err *e)
{
    if (probing_start(probing, policy, &(struct strings){&word, 1}, e) < 0)
        return -1;
    free(probing_read(probing, findings));
    return 0;
}

/* A slow host can spend the budget on the start, and then runs nothing: it gets a larger one. */
static int verify_budget(struct policy *trial, uint64_t *budget_ms, char *word, const char *check,
                         struct findings *findings, struct err *e)
{
    auto_buf struct buf said = {0};
    int status = EXIT_OWN_FAILURE;

    for (*budget_ms = TRIAL_BUDGET_MS;
         status == EXIT_OWN_FAILURE && *budget_ms <= MAX_TRIAL_BUDGET_MS; *budget_ms *= 2) {
        struct probing probing;

        if (run_trial(&probing, trial, word, findings, e) < 0)
            return -1;
        status = probing_finish(&probing);
        buf_free(&said);
        said = probing.said;
    }
    *budget_ms = 0;
    if (status == EXIT_AFTER_SIGNAL(SIGKILL))
        findings_add(findings, check, "ok", "a command is ended once a trial budget is spent");
    else
        findings_add(findings, check, "failed",
                     said.size ? said.data : "a command outlasted a trial budget");
    return 0;
}

/* The policy's own limits may be more than the host has to spare, so these are smaller ones. */
static int verify_limits(struct policy *trial, struct findings *findings, struct err *e)
{
    struct probing probing;

    trial->resources.millicores = PROBE_MILLICORES;
    trial->resources.memory = PROBE_MEMORY;
    trial->resources.shm = 0;
    trial->resources.pids = PROBE_PIDS;
    trial->resources.disk = PROBE_DISK;
    if (run_trial(&probing, trial, "limits", findings, e) < 0)
        return -1;
    conclude(&probing, "trial limits", findings);
    trial->resources.millicores = 1000;
    if (verify_budget(trial, &trial->budget.cpu_time_ms, "spin", "cpu_time budget", findings, e) <
        0)
        return -1;
    return verify_budget(trial, &trial->budget.lifetime_ms, "wait", "lifetime budget", findings, e);
}

void verify(const struct policy *policy, struct findings *findings)
{
    struct policy *trial = policy_copy(policy);
    struct err e = {0};

    trial->budget.cpu_time_ms = trial->budget.lifetime_ms = 0;
    if (verify_isolation(trial, findings, &e) < 0 || verify_limits(trial, findings, &e) < 0)
        findings_add(findings, "probe", "failed", e.text);
    policy_free(trial);
}
