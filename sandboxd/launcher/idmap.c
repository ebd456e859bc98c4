/* Id maps. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "spawn.h"

int act_as(uid_t id)
{
    cap_t held = cap_get_proc();
    int death = 0;
    bool done = held && prctl(PR_GET_PDEATHSIG, &death) == 0 && setegid(id) == 0 &&
                seteuid(id) == 0 && cap_set_proc(held) == 0;

    cap_free(held);
    return done ? prctl(PR_SET_PDEATHSIG, death) : -1;
}

int idmap_apply(pid_t pid, const char *users, const char *groups, struct err *e)
{
    auto_free char *path = mem_printf("/proc/%d", pid);
    auto_fd dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (dir < 0 || io_set(dir, "uid_map", "%s", users) < 0 ||
        io_set(dir, "gid_map", "%s", groups) < 0)
        return err_sys(e, "write the id maps");

    int user_namespace = openat(dir, "ns/user", O_RDONLY | O_CLOEXEC);
    return user_namespace < 0 ? err_sys(e, "open the user namespace") : user_namespace;
}

static void add_range(struct buf *map, unsigned on_disk, unsigned seen_as, unsigned count)
{
    if (count)
        buf_printf(map, "%u %u %u\n", on_disk, seen_as, count);
}

/*
 * The directory's owner is the id `inside`, unless that owner is root. Every other id of the
 * sandbox is written as one from IDS_OF_SHARED_FILES, the same on each run. The host's other ids
 * map to themselves: the sandbox cannot become them, but may use what they leave open to all.
 */
static void describe(struct buf *map, unsigned root, unsigned owner, unsigned inside)
{
    const unsigned shared = IDS_OF_SHARED_FILES;

    if (owner == 0 || owner >= shared) {
        add_range(map, 0, 0, shared);
        add_range(map, shared, root, IDS_PER_SANDBOX);
        return;
    }
    add_range(map, 0, 0, owner);
    add_range(map, owner, root + inside, 1);
    add_range(map, owner + 1, owner + 1, shared - owner - 1);

    /* What `inside` wrote while the owner was the default user stays in reach, as that user's. */
    unsigned low = MIN(inside, ID_OF_USER), high = MAX(inside, ID_OF_USER);
    add_range(map, shared, root, low);
    if (low < high) {
        add_range(map, shared + inside, root + ID_OF_USER, 1);
        add_range(map, shared + low + 1, root + low + 1, high - low - 1);
    }
    add_range(map, shared + high + 1, root + high + 1, IDS_PER_SANDBOX - high - 1);
}

int idmap_for_host_files(const struct identity *identity, uid_t owner, gid_t group, unsigned inside,
                         struct err *e)
{
    auto_buf struct buf users = {0};
    auto_buf struct buf groups = {0};
    pid_t parent = getpid();
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);

    if (child < 0)
        return err_sys(e, "create a user namespace");
    if (child == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
            pause();
        _exit(EXIT_SUCCESS);
    }
    describe(&users, identity->root, owner, inside);
    describe(&groups, identity->root, group, inside);

    int user_namespace = idmap_apply(child, users.data, groups.data, e);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return user_namespace;
}
