/* What a sandbox sees of the host, and what it may change. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "probe.h"
#include "protocol/launcher.h"

/* Spelled out here, so that a change to the launcher's list cannot pass unseen. */
#define KEPT_CAPABILITIES "00000000a00405fb"
#define NO_CAPABILITIES "0000000000000000"
#define DEVICES ".login fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
#define MOST_PROCESSES 4 /* the runner, its keeper, the probe and this check */
#define RESERVED_ADDRESS "192.0.2.1"

static int read_text(const char *path, struct buf *text, struct err *e)
{
    return io_read_file(AT_FDCWD, path, MiB, text) < 0 ? err_sys(e, "cannot read %s", path) : 0;
}

static int list(const char *path, struct strings *names, struct err *e)
{
    if (io_list_dir(AT_FDCWD, path, names) < 0)
        return err_sys(e, "cannot list %s", path);
    strings_sort(names);
    return 0;
}

static int expect_names(const char *path, const char *expected, struct err *e)
{
    auto_strings struct strings names = {0};
    auto_buf struct buf found = {0};

    if (list(path, &names, e) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        buf_printf(&found, "%s%s", i ? " " : "", names.items[i]);
    if (strcmp(buf_text(&found), expected) != 0)
        return err_set(e, EPERM, "%s holds %s", path, buf_text(&found));
    return 0;
}

static int expect_flags(const char *path, unsigned long set, unsigned long clear, struct err *e)
{
    struct statvfs mount;

    if (statvfs(path, &mount) < 0)
        return err_sys(e, "cannot inspect %s", path);
    if ((mount.f_flag & (set | clear)) != set)
        return err_set(
            e, EPERM, "%s is mounted %s%s%s", path, mount.f_flag & ST_RDONLY ? "ro" : "rw",
            mount.f_flag & ST_NOSUID ? ",nosuid" : "", mount.f_flag & ST_NODEV ? ",nodev" : "");
    return 0;
}

static int check_namespaces(struct err *e)
{
    static const char *const kinds[] = {"cgroup", "ipc", "mnt", "net", "pid", "user", "uts"};

    if (!fact(FACT_HOST_NAMESPACE, COUNT(kinds) - 1))
        return err_set(e, EINVAL, "the host's are unknown");
    for (size_t i = 0; i < COUNT(kinds); i++) {
        auto_free char *path = mem_printf("/proc/self/ns/%s", kinds[i]);
        char link[64] = "";

        if (readlink(path, link, sizeof link - 1) < 0)
            return err_sys(e, "cannot read %s", path);
        if (fact_is(FACT_HOST_NAMESPACE, link))
            return err_set(e, EPERM, "it shares the host's %s namespace", kinds[i]);
    }
    return 0;
}

static int check_ids(struct err *e)
{
    static const char *const maps[] = {"/proc/self/uid_map", "/proc/self/gid_map"};

    for (size_t i = 0; i < COUNT(maps); i++) {
        auto_buf struct buf map = {0};

        if (read_text(maps[i], &map, e) < 0)
            return -1;

        char *rest = map.data;
        unsigned long inside = strtoul(rest, &rest, 10), outside = strtoul(rest, &rest, 10);
        unsigned long count = strtoul(rest, &rest, 10);
        if (inside != 0 || outside < IDS_OF_SANDBOXES || count != IDS_PER_SANDBOX ||
            strcmp(rest, "\n") != 0)
            return err_set(e, EPERM, "its root is the host's id %lu, with %lu ids", outside, count);
    }
    return 0;
}

static int check_capabilities(struct err *e)
{
    static const char *const lines[] = {"CapInh:\t" NO_CAPABILITIES, "CapPrm:\t" KEPT_CAPABILITIES,
                                        "CapEff:\t" KEPT_CAPABILITIES,
                                        "CapBnd:\t" KEPT_CAPABILITIES, "CapAmb:\t" NO_CAPABILITIES};
    auto_buf struct buf status = {0};

    if (read_text("/proc/self/status", &status, e) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(lines); i++)
        if (!strstr(status.data, lines[i]))
            return err_set(e, EPERM, "%.6s is not %s", lines[i], strchr(lines[i], '\t') + 1);
    return 0;
}

static int check_setuid(struct err *e)
{
    bool has_sudo = fact(FACT_SUDO, 0) != NULL;

    if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != !has_sudo)
        return err_set(e, EPERM, "no_new_privs is %s", has_sudo ? "set" : "not set");
    return has_sudo ? expect_flags("/", ST_NODEV, ST_NOSUID, e)
                    : expect_flags("/", ST_NODEV | ST_NOSUID, 0, e);
}

static int check_files(struct err *e)
{
    const char *canary = fact(FACT_HOST_FILE, 0) ?: "/";
    auto_free char *around = mem_printf("/proc/self/root/../..%s", canary);
    struct statfs root;

    if (access(canary, F_OK) == 0 || access(around, F_OK) == 0)
        return err_set(e, EPERM, "it sees the host's %s", canary);
    if (statfs("/", &root) < 0 || access(PROBE_PATH, F_OK) < 0)
        return err_sys(e, "cannot find its own files");
    if (root.f_type != OVERLAYFS_SUPER_MAGIC)
        return err_set(e, EPERM, "its root is no overlay");
    if ((uint64_t)root.f_blocks * (uint64_t)root.f_bsize >
        strtoull(fact(FACT_DISK, 0) ?: "", NULL, 10))
        return err_set(e, EPERM, "its disk is larger than the policy says");
    return 0;
}

static int check_mounts(struct err *e)
{
    const unsigned long inert = ST_NOSUID | ST_NODEV;

    for (size_t i = 0; fact(FACT_READ_ONLY, i); i++)
        if (expect_flags(fact(FACT_READ_ONLY, i), inert | ST_RDONLY, 0, e) < 0)
            return -1;
    for (size_t i = 0; fact(FACT_WRITABLE, i); i++)
        if (expect_flags(fact(FACT_WRITABLE, i), inert, ST_RDONLY, e) < 0)
            return -1;
    return 0;
}

static int check_processes(struct err *e)
{
    auto_strings struct strings names = {0};
    size_t count = 0;

    if (list("/proc", &names, e) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        count += strspn(names.items[i], "0123456789") > 0;
    return count > 0 && count <= MOST_PROCESSES ? 0 : err_set(e, EPERM, "it sees %zu", count);
}

static int check_runner(struct err *e)
{
    static const char *const parts[] = {"environ", "exe", "mem"};

    for (size_t i = 0; i < COUNT(parts); i++) {
        auto_free char *own = mem_printf("/proc/self/%s", parts[i]);
        auto_free char *first = mem_printf("/proc/1/%s", parts[i]);
        auto_fd control = open(own, O_RDONLY | O_CLOEXEC);
        auto_fd file = control < 0 ? -1 : open(first, O_RDONLY | O_CLOEXEC);

        if (control < 0)
            return err_sys(e, "cannot open %s", own);
        if (file >= 0)
            return err_set(e, EPERM, "it can open %s", first);
    }
    return 0;
}

static int check_inheritance(struct err *e)
{
    if (getenv(PROBE_CANARY) || !getenv("PATH"))
        return err_set(e, EPERM, "it has the host's variables, or none of its own");
    /* The last is the listing's own. */
    return expect_names("/proc/self/fd", "0 1 2 3", e);
}

static int check_devices(struct err *e)
{
    static const char node[] = "/dev/shm/probe";

    if (expect_names("/dev", DEVICES, e) < 0)
        return -1;
    if (mknod(node, S_IFIFO, 0) < 0 && !fact_is(FACT_DENIED, "mknodat"))
        return err_sys(e, "cannot make a FIFO");
    unlink(node);
    if (mknod(node, S_IFCHR, makedev(1, 3)) < 0)
        return 0;
    unlink(node);
    return err_set(e, EPERM, "it can make a device");
}

/* Only the top of a hierarchy has a release_agent. */
static int check_v1_groups(struct err *e)
{
    static const char *const names[] = {".", "cpu", "cpuacct", "cpuset", "memory", "pids"};

    for (size_t i = 0; i < COUNT(names); i++) {
        auto_free char *group = mem_printf("/sys/fs/cgroup/%s", names[i]);
        auto_free char *agent = mem_printf("%s/release_agent", group);

        if (access(agent, F_OK) == 0)
            return err_set(e, EPERM, "it sees a whole cgroup v1 hierarchy");
        if (access(group, F_OK) == 0 && expect_flags(group, ST_RDONLY, 0, e) < 0)
            return -1;
    }
    return 0;
}

static int check_kernel_settings(struct err *e)
{
    static const char *const places[] = {"/proc/sys", "/sys", "/sys/fs/cgroup"};
    auto_buf struct buf partitions = {0};

    for (size_t i = 0; i < COUNT(places); i++)
        if (expect_flags(places[i], ST_RDONLY, 0, e) < 0)
            return -1;
    if (check_v1_groups(e) < 0)
        return -1;
    io_read_file(AT_FDCWD, "/proc/partitions", MiB, &partitions);
    return partitions.size ? err_set(e, EPERM, "it sees the host's disks") : 0;
}

/* Nothing is sent anywhere: an address that can be bound is one that never leaves the namespace. */
static int check_network(struct err *e)
{
    uint16_t port = (uint16_t)strtoul(fact(FACT_HOST_PORT, 0) ?: "", NULL, 10);
    const struct sockaddr_in host = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    const struct sockaddr_in far = {AF_INET, htons(port), {inet_addr(RESERVED_ADDRESS)}, {0}};
    auto_fd client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    auto_fd server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    auto_fd sender = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (client < 0 && fact_is(FACT_DENIED, "socket"))
        return 0;
    if (connect(client, (const struct sockaddr *)&host, sizeof host) == 0)
        return err_set(e, EPERM, "it reaches the host's loopback");
    if (bind(server, (const struct sockaddr *)&host, sizeof host) < 0 || listen(server, 1) < 0 ||
        connect(client, (const struct sockaddr *)&host, sizeof host) < 0)
        return err_sys(e, "its own loopback does not work");
    if (fact(FACT_GATEWAY, 0) ? bind(sender, (const struct sockaddr *)&far, sizeof far) < 0
                              : connect(sender, (const struct sockaddr *)&far, sizeof far) == 0)
        return err_set(e, EPERM, "it has a route of its own to the outside");
    return 0;
}

const struct promise view_promises[] = {
    {"namespaces", check_namespaces, "user, mount, PID, network, IPC, UTS and cgroup are its own"},
    {"ids", check_ids, "its root is nobody outside, with 65,536 ids far from the host's"},
    {"capabilities", check_capabilities, "its root has twelve, and can gain no others"},
    {"setuid", check_setuid, "leads to its root if the policy has sudo, and nowhere otherwise"},
    {"files", check_files, "its root is an overlay of the policy's size, without the host's files"},
    {"mounts", check_mounts,
     "none carries setuid or devices, or is writable unless the policy says"},
    {"processes", check_processes, "it sees only its own"},
    {"runner", check_runner, "its root cannot open the program, memory or variables of pid 1"},
    {"inheritance", check_inheritance, "it has none of the host's variables or descriptors"},
    {"devices", check_devices, "it has six and its own terminals, and can make no more"},
    {"kernel settings", check_kernel_settings, "/proc/sys, /sys and its cgroup are read-only"},
    {"network", check_network, "its loopback is its own, and no route leads past the gateway"},
    {0},
};
