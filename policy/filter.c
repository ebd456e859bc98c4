#include "policy/filter.h"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/personality.h>

#include "base/io.h"
#include "base/mem.h"
#include "syscalls.h"

#define BINARY_TREE 2
#define SOCKET_TYPE_BITS 0xf /* the rest of the argument is flags */

/* After one failure the rest does nothing, so that the rules read as a list. */
struct builder {
    scmp_filter_ctx context;
    int status; /* a negative errno value */
};

static struct builder begin(uint32_t default_action)
{
    struct builder b = {seccomp_init(default_action), -ENOMEM};

    /* A program for another ABI could not even exit. SIGSYS at least says what happened. */
    if (b.context)
        b.status = seccomp_attr_set(b.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    return b;
}

static void add_rule(struct builder *b, uint32_t action, int call, unsigned count,
                     const struct scmp_arg_cmp *conditions)
{
    if (b->status == 0)
        b->status = seccomp_rule_add_exact_array(b->context, action, call, count, conditions);
}

#define refuse_if(b, code, call, ...)                 \
    add_rule(b, SCMP_ACT_ERRNO(code), SCMP_SYS(call), \
             COUNT(((struct scmp_arg_cmp[]){__VA_ARGS__})), (struct scmp_arg_cmp[]){__VA_ARGS__})

static int finish(struct builder *b, struct bpf *program, struct err *e)
{
    auto_fd file = memfd_create("filter", MFD_CLOEXEC);

    if (b->status == 0)
        b->status = file < 0 ? -errno : seccomp_export_bpf(b->context, file);
    seccomp_release(b->context);
    errno = -b->status;

    ssize_t size = b->status < 0 ? -1 : pread(file, program->code, sizeof program->code, 0);
    if (size < 0 || size == sizeof program->code) {
        (void)err_sys(e, "compile the system call filter");
        /* libseccomp asks the kernel which actions it has. */
        return e->code == EINVAL ? err_remedy(e, NEEDS_SECCOMP) : -1;
    }
    program->count = (size_t)size / sizeof *program->code;
    return 0;
}

static bool listed(const char (*names)[LAUNCHER_MAX_SYSCALL_NAME], size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0)
            return true;
    return false;
}

/* The error that a call gives under `changes`, or 0 if it is allowed. */
static uint32_t verdict(const struct syscall_entry *entry, const struct launcher_syscalls *changes)
{
    bool allowed = entry->rule == SYSCALL_ESSENTIAL || entry->rule == SYSCALL_ALLOWED ||
                   listed(changes->allow, changes->allow_count, entry->name);

    if (allowed && !listed(changes->deny, changes->deny_count, entry->name))
        return 0;
    return entry->rule == SYSCALL_HIDDEN || entry->rule == SYSCALL_ABSENT ? ENOSYS : EPERM;
}

/* Asking is allowed, and so is any mix of what setarch, debuggers and sanitizers set. */
static void allow_personalities(struct builder *b)
{
    const uint32_t harmless = PER_LINUX32 | UNAME26 | ADDR_NO_RANDOMIZE;

    add_rule(b, SCMP_ACT_ALLOW, SCMP_SYS(personality), 1,
             &SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, UINT32_MAX));
    add_rule(b, SCMP_ACT_ALLOW, SCMP_SYS(personality), 1,
             &SCMP_A0(SCMP_CMP_MASKED_EQ, ~harmless, 0));
}

static int compile_calls(const struct launcher_syscalls *changes, struct bpf *program,
                         struct err *e)
{
    struct builder b = begin(SCMP_ACT_ERRNO(ENOSYS));

    for (size_t i = 0; i < syscall_table_size; i++) {
        int call = seccomp_syscall_resolve_name(syscall_table[i].name);
        uint32_t code = verdict(&syscall_table[i], changes);

        /* A negative number is a call that this architecture or this libseccomp does not have. */
        if (call < 0 || code == ENOSYS)
            continue;
        if (code == 0 && call == SCMP_SYS(personality))
            allow_personalities(&b);
        else
            add_rule(&b, code ? SCMP_ACT_ERRNO(code) : SCMP_ACT_ALLOW, call, 0, NULL);
    }
    /* The kernel tries a filter on every call number as it loads it, which a list makes slow. */
    if (b.status == 0)
        b.status = seccomp_attr_set(b.context, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE);
    return finish(&b, program, e);
}

/* The kernel reads 32 bits of these arguments, so a test of all 64 could be dodged. */
static struct scmp_arg_cmp is(unsigned argument, uint32_t value)
{
    return SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value);
}

static void limit_to_tcp_and_udp(struct builder *b, uint32_t family)
{
    for (uint32_t type = 0; type <= SOCKET_TYPE_BITS; type++)
        if (type != SOCK_STREAM && type != SOCK_DGRAM)
            refuse_if(b, EPROTONOSUPPORT, socket, is(0, family),
                      SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_BITS, type));
    for (uint32_t protocol = 1; protocol < IPPROTO_UDP; protocol++)
        if (protocol != IPPROTO_TCP)
            refuse_if(b, EPROTONOSUPPORT, socket, is(0, family), is(2, protocol));
    refuse_if(b, EPROTONOSUPPORT, socket, is(0, family), SCMP_A2(SCMP_CMP_GT, IPPROTO_UDP));
}

/* These errors say "not in this kernel". After any other for audit netlink, sudo and su give up. */
static void limit_sockets(struct builder *b)
{
    for (uint32_t family = 0; family < AF_NETLINK; family++)
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
            refuse_if(b, EAFNOSUPPORT, socket, is(0, family));
    refuse_if(b, EAFNOSUPPORT, socket, SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
    /* NETLINK_SOCK_DIAG lists the namespace's own sockets, for `ss`. */
    for (uint32_t protocol = NETLINK_ROUTE + 1; protocol < NETLINK_SOCK_DIAG; protocol++)
        refuse_if(b, EPROTONOSUPPORT, socket, is(0, AF_NETLINK), is(2, protocol));
    refuse_if(b, EPROTONOSUPPORT, socket, is(0, AF_NETLINK),
              SCMP_A2(SCMP_CMP_GT, NETLINK_SOCK_DIAG));
    limit_to_tcp_and_udp(b, AF_INET);
    limit_to_tcp_and_udp(b, AF_INET6);
    /* No other permitted family has pairs, but the kernel would make the sockets to find out. */
    refuse_if(b, EAFNOSUPPORT, socketpair, SCMP_A0(SCMP_CMP_NE, AF_UNIX));
}

static int compile_arguments(struct bpf *program, struct err *e)
{
    static const uint32_t namespaces[] = {CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWPID,   CLONE_NEWNET,
                                          CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP};
    struct builder b = begin(SCMP_ACT_ALLOW);

    for (size_t i = 0; i < COUNT(namespaces); i++)
        refuse_if(&b, EPERM, clone, SCMP_A0(SCMP_CMP_MASKED_EQ, namespaces[i], namespaces[i]));
    /* Both can put input into a terminal. */
    refuse_if(&b, EPERM, ioctl, is(1, TIOCSTI));
    refuse_if(&b, EPERM, ioctl, is(1, TIOCLINUX));
    limit_sockets(&b);
    return finish(&b, program, e);
}

int filter_compile(const struct launcher_syscalls *changes, struct filter *filter, struct err *e)
{
    *filter = (struct filter){0};
    for (size_t i = 0; i < changes->allow_count; i++)
        if (syscall_check_allow(changes->allow[i], e) < 0)
            return -1;
    for (size_t i = 0; i < changes->deny_count; i++)
        if (syscall_check_deny(changes->deny[i], e) < 0)
            return -1;
    if (compile_calls(changes, &filter->calls, e) < 0)
        return -1;
    return compile_arguments(&filter->arguments, e);
}
