#include "sandboxd/launcher/spawn.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/mem.h"
#include "policy/syscalls.h"
#include "tests/unit/unit.h"

#define HIGH_BIT (1UL << 32)
#define X32_BIT 0x40000000
#define ALLOW SECCOMP_RET_ALLOW
#define FAIL(code) (SECCOMP_RET_ERRNO | (code))

/*
 * The golden table is a second opinion, and shares nothing with the one under test: of the calls
 * that libseccomp can name, these give EPERM, the next ENOSYS, and the rest are allowed. Those past
 * NEWEST_COMMON_CALL have names only in some versions of it, so they are listed if allowed.
 */
#define NEWEST_COMMON_CALL 456
static const char refused[] =
    " acct add_key bpf clock_settime delete_module fanotify_init finit_module fsconfig fsmount "
    "fsopen fspick init_module ioperm iopl kcmp kexec_file_load kexec_load keyctl modify_ldt mount "
    "mount_setattr move_mount open_by_handle_at open_tree open_tree_attr perf_event_open "
    "pidfd_getfd pivot_root process_madvise quotactl quotactl_fd reboot request_key setdomainname "
    "sethostname setns settimeofday swapoff swapon syslog umount2 unshare userfaultfd vhangup ";
static const char missing[] =
    " _sysctl afs_syscall clone3 create_module epoll_ctl_old epoll_wait_old get_kernel_syms "
    "get_mempolicy getpmsg io_uring_enter io_uring_register io_uring_setup lookup_dcookie mbind "
    "migrate_pages move_pages nfsservctl putpmsg query_module security set_mempolicy "
    "set_mempolicy_home_node sysfs tuxcall uprobe uselib ustat vserver ";
static const char newer[] =
    " getxattrat listmount listxattrat mseal removexattrat setxattrat statmount ";

static uint32_t golden(int call)
{
    auto_free char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, call);
    auto_free char *word = mem_printf(" %s ", name ? name : "?");

    if (strstr(refused, word))
        return FAIL(EPERM);
    if (!name || strstr(missing, word) || (call > NEWEST_COMMON_CALL && !strstr(newer, word)))
        return FAIL(ENOSYS);
    return ALLOW;
}

static uint32_t interpret(const struct bpf *program, const struct seccomp_data *call)
{
    const struct sock_filter *code = program->code;
    uint32_t a = 0;

    for (size_t at = 0; at < program->count; at++) {
        struct sock_filter step = code[at];

        if (step.code == (BPF_RET | BPF_K))
            return step.k;
        if (step.code == (BPF_LD | BPF_W | BPF_ABS))
            memcpy(&a, (const char *)call + step.k, sizeof a);
        else if (step.code == (BPF_ALU | BPF_AND))
            a &= step.k;
        else if (step.code == BPF_JMP)
            at += step.k;
        else if (step.code == (BPF_JMP | BPF_JEQ))
            at += a == step.k ? step.jt : step.jf;
        else if (step.code == (BPF_JMP | BPF_JGT))
            at += a > step.k ? step.jt : step.jf;
        else if (step.code == (BPF_JMP | BPF_JGE))
            at += a >= step.k ? step.jt : step.jf;
        else
            fail_msg("unknown instruction %#x", step.code);
    }
    fail_msg("the program has no end");
    return 0;
}

static uint32_t evaluate(const struct filter *filter, int call, uint64_t a, uint64_t b, uint64_t c)
{
    struct seccomp_data data = {.nr = call, .arch = seccomp_arch_native(), .args = {a, b, c}};
    uint32_t action = interpret(&filter->calls, &data);

    return action == ALLOW ? interpret(&filter->arguments, &data) : action;
}

static struct filter compile(const struct launcher_syscalls *changes)
{
    struct filter filter;
    struct err e = {0};

    if (filter_compile(changes, &filter, &e) < 0)
        fail_msg("%s", e.text);
    return filter;
}

static const struct launcher_syscalls unchanged;

static void every_number_gets_its_golden_answer(void **state)
{
    struct filter filter = compile(&unchanged);

    for (int call = 0; call < 1024; call++) {
        bool takes_family = call == SYS_socket || call == SYS_socketpair;
        uint32_t action = evaluate(&filter, call, takes_family ? AF_UNIX : 0, 0, 0);

        if (action != golden(call))
            fail_msg("call %d gives %#x, not %#x", call, action, golden(call));
    }
}

static void no_call_of_another_abi_passes(void **state)
{
    static const uint32_t abis[] = {AUDIT_ARCH_I386, AUDIT_ARCH_X86_64, AUDIT_ARCH_ARM,
                                    AUDIT_ARCH_AARCH64};
    struct filter filter = compile(&unchanged);

    for (int call = 0; call < 1024; call++) {
        assert_int_not_equal(evaluate(&filter, call | X32_BIT, 0, 0, 0), ALLOW);
        for (size_t i = 0; i < COUNT(abis); i++) {
            struct seccomp_data data = {.nr = call, .arch = abis[i]};

            if (abis[i] != seccomp_arch_native())
                assert_int_equal(interpret(&filter.calls, &data), SECCOMP_RET_KILL_PROCESS);
        }
    }
}

static uint32_t golden_socket(unsigned family, unsigned type, unsigned protocol)
{
    bool passes = family == AF_UNIX;

    if (family == AF_INET || family == AF_INET6)
        passes = (type == SOCK_STREAM || type == SOCK_DGRAM) &&
                 (protocol == 0 || protocol == IPPROTO_TCP || protocol == IPPROTO_UDP);
    else if (family == AF_NETLINK)
        passes = protocol == NETLINK_ROUTE || protocol == NETLINK_SOCK_DIAG;
    else if (!passes)
        return FAIL(EAFNOSUPPORT);
    return passes ? ALLOW : FAIL(EPROTONOSUPPORT);
}

static void assert_socket(const struct filter *filter, unsigned family, unsigned type,
                          unsigned protocol)
{
    uint32_t expected = golden_socket(family, type, protocol);

    assert_int_equal(evaluate(filter, SYS_socket, family, type | SOCK_CLOEXEC, protocol), expected);
    for (unsigned high = 1; expected != ALLOW && high < 8; high++)
        assert_int_not_equal(evaluate(filter, SYS_socket, family | (high & 1 ? HIGH_BIT : 0),
                                      type | (high & 2 ? HIGH_BIT : 0),
                                      protocol | (high & 4 ? HIGH_BIT : 0)),
                             ALLOW);
}

static void every_kind_of_socket_gets_its_golden_answer(void **state)
{
    struct filter filter = compile(&unchanged);

    for (unsigned family = 0; family < 64; family++) {
        assert_int_equal(evaluate(&filter, SYS_socketpair, family, SOCK_STREAM, 0),
                         family == AF_UNIX ? ALLOW : FAIL(EAFNOSUPPORT));
        for (unsigned type = 0; type < 16; type++)
            for (unsigned protocol = 0; protocol < 300; protocol++)
                assert_socket(&filter, family, type, protocol);
    }
}

static void a_policy_changes_only_what_it_names(void **state)
{
    const struct launcher_syscalls changes = {
        2, 4, {"io_uring_setup", "bpf"}, {"ptrace", "personality", "clone3", "bpf"}};
    struct filter base = compile(&unchanged);
    struct filter filter = compile(&changes);

    for (int call = 0; call < 1024; call++) {
        uint32_t expected = evaluate(&base, call, 0, 0, 0);

        if (call == SYS_io_uring_setup)
            expected = ALLOW;
        if (call == SYS_ptrace || call == SYS_personality)
            expected = FAIL(EPERM);
        assert_int_equal(evaluate(&filter, call, 0, 0, 0), expected);
    }
}

static void impossible_changes_are_refused(void **state)
{
    static const struct launcher_syscalls changes[] = {
        {.allow_count = 1, .allow = {"mount"}},
        {.allow_count = 1, .allow = {"clone3"}},
        {.allow_count = 1, .allow = {"nonsense"}},
        {.deny_count = 1, .deny = {"read"}},
    };

    for (size_t i = 0; i < COUNT(changes); i++) {
        struct filter filter;
        struct err e = {0};

        assert_int_equal(filter_compile(&changes[i], &filter, &e), -1);
        assert_contains(e.text, changes[i].allow_count ? changes[i].allow[0] : changes[i].deny[0]);
    }
    for (size_t i = 0; i < syscall_table_size; i++) {
        assert_ptr_equal(syscall_find(syscall_table[i].name), &syscall_table[i]);
        assert_in_range(strlen(syscall_table[i].name), 1, LAUNCHER_MAX_SYSCALL_NAME - 1);
    }
}

/* The errno of one call, or 0, in a child that has loaded `filter`. */
static int attempt(const struct filter *filter, long call, unsigned long a, unsigned long b,
                   unsigned long c)
{
    pid_t child = fork();
    int status = -1;

    if (child == 0) {
        struct err e = {0};

        if (filter_load(&filter->arguments, &e) < 0 || filter_load(&filter->calls, &e) < 0)
            _exit(UINT8_MAX);
        _exit(syscall(call, a, b, c, 0UL, 0UL) < 0 ? errno : 0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void the_kernel_refuses_terminal_injection(void **state)
{
    struct filter filter = compile(&unchanged);
    auto_fd terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct winsize size = {0};
    unsigned long fd = (unsigned long)terminal, pointer = (unsigned long)&size;

    for (unsigned long high = 0; high <= HIGH_BIT; high += HIGH_BIT) {
        assert_int_equal(attempt(&filter, SYS_ioctl, fd, TIOCGWINSZ | high, pointer), 0);
        assert_int_equal(attempt(&filter, SYS_ioctl, fd, TIOCSTI | high, pointer), EPERM);
        assert_int_equal(attempt(&filter, SYS_ioctl, fd, TIOCLINUX | high, pointer), EPERM);
    }
}

static void the_kernel_refuses_namespaces(void **state)
{
    static const unsigned long flags[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWPID,   CLONE_NEWNET,
                                          CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP};
    /* Denying seccomp() also shows that it does not get in the way of loading. */
    struct filter filter =
        compile(&(struct launcher_syscalls){.deny_count = 1, .deny = {"seccomp"}});

    assert_int_equal(attempt(&filter, SYS_clone, SIGCHLD, 0, 0), 0);
    assert_int_equal(attempt(&filter, SYS_clone3, 0, 0, 0), ENOSYS);
    for (size_t i = 0; i < COUNT(flags); i++) {
        assert_int_equal(attempt(&filter, SYS_clone, flags[i] | SIGCHLD, 0, 0), EPERM);
        assert_int_equal(attempt(&filter, SYS_clone, flags[i] | HIGH_BIT, 0, 0), EPERM);
        assert_int_equal(attempt(&filter, SYS_unshare, flags[i], 0, 0), EPERM);
    }
}

static void the_kernel_refuses_other_sockets_and_personalities(void **state)
{
    static const struct {
        long call;
        unsigned long a, b, c;
        int expected;
    } cases[] = {
        {SYS_socket, AF_UNIX, SOCK_SEQPACKET, 0, 0},
        {SYS_socket, AF_INET, SOCK_STREAM | SOCK_NONBLOCK, IPPROTO_TCP, 0},
        {SYS_socket, AF_INET, SOCK_DGRAM, 0, 0},
        {SYS_socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE, 0},
        {SYS_socket, AF_PACKET, SOCK_RAW, 0, EAFNOSUPPORT},
        {SYS_socket, AF_PACKET | HIGH_BIT, SOCK_RAW, 0, EAFNOSUPPORT},
        {SYS_socket, AF_INET, SOCK_RAW | HIGH_BIT, IPPROTO_TCP, EPROTONOSUPPORT},
        {SYS_socket, AF_NETLINK, SOCK_RAW, NETLINK_AUDIT, EPROTONOSUPPORT},
        {SYS_socket, AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER | HIGH_BIT, EPROTONOSUPPORT},
        {SYS_socketpair, AF_TIPC, SOCK_STREAM, 0, EAFNOSUPPORT},
        {SYS_personality, UINT32_MAX, 0, 0, 0},
        {SYS_personality, UINT64_MAX, 0, 0, 0},
        {SYS_personality, ADDR_NO_RANDOMIZE, 0, 0, 0},
        {SYS_personality, READ_IMPLIES_EXEC, 0, 0, ENOSYS},
        {SYS_personality, MMAP_PAGE_ZERO | HIGH_BIT, 0, 0, ENOSYS},
    };
    struct filter filter = compile(&unchanged);

    for (size_t i = 0; i < COUNT(cases); i++) {
        int got = attempt(&filter, cases[i].call, cases[i].a, cases[i].b, cases[i].c);

        if (got != cases[i].expected)
            fail_msg("case %zu gives %d, not %d", i, got, cases[i].expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_number_gets_its_golden_answer),
        cmocka_unit_test(no_call_of_another_abi_passes),
        cmocka_unit_test(every_kind_of_socket_gets_its_golden_answer),
        cmocka_unit_test(a_policy_changes_only_what_it_names),
        cmocka_unit_test(impossible_changes_are_refused),
        cmocka_unit_test(the_kernel_refuses_terminal_injection),
        cmocka_unit_test(the_kernel_refuses_namespaces),
        cmocka_unit_test(the_kernel_refuses_other_sockets_and_personalities),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
