/* What a sandbox gets of the host: a few devices, and the directories that its policy names. */
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "spawn.h"
#include "state/mounting.h"

#define MAX_LINKS 16

static const struct {
    const char *name;
    unsigned major, minor;
} devices[] = {
    {"null", 1, 3},   {"zero", 1, 5},    {"full", 1, 7},
    {"random", 1, 8}, {"urandom", 1, 9}, {"tty", 5, 0},
};

/*
 * Made here, because device nodes work only on a filesystem that the host's root mounted. It holds
 * /dev/shm too: each filesystem on the host makes every memory cgroup larger.
 */
int host_dev_make(const struct identity *identity, struct err *e)
{
    uid_t root = identity->root;
    auto_fd dev = mount_new("tmpfs", MOUNT_ATTR_NOSUID, e,
                            "source=shm,mode=0755,size=1m,nr_inodes=64,uid=%u,gid=%u", root, root);

    if (dev < 0)
        return -1;
    if (mkdirat(dev, "shm", 01777) < 0 || fchownat(dev, "shm", root, root, 0) < 0)
        return err_sys(e, "make /dev/shm");
    for (size_t i = 0; i < COUNT(devices); i++) {
        const char *name = devices[i].name;

        if (mknodat(dev, name, S_IFCHR | 0666, makedev(devices[i].major, devices[i].minor)) < 0 ||
            fchownat(dev, name, root, root, AT_SYMLINK_NOFOLLOW) < 0)
            return err_sys(e, "make /dev/%s", name);
    }
    return fd_take(&dev);
}

/* Another link could be the work of a sandbox that has a directory above it mounted. */
static int open_through_roots_links(int dir, char *path, unsigned *links)
{
    int at = openat(dir, *path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);

    for (char *name; at >= 0 && (name = strsep(&path, "/"));) {
        auto_fd parent = at;
        /* Only as a directory does it set an automounter going. */
        at = openat(parent, *name ? name : ".", O_PATH | O_NOFOLLOW | O_DIRECTORY | O_CLOEXEC);
        if (at >= 0 || errno != ENOTDIR)
            continue;

        auto_fd found = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        char target[PATH_MAX] = "";
        struct stat status;
        if (found < 0 || fstat(found, &status) < 0)
            return -1;
        if (!S_ISLNK(status.st_mode))
            at = fd_take(&found);
        else if (status.st_uid != 0 || ++*links > MAX_LINKS)
            errno = ELOOP;
        else if (readlinkat(found, "", target, sizeof target - 1) > 0)
            at = open_through_roots_links(parent, target, links);
    }
    return at;
}

/* The control plane can write the shares, so no link of its making may lead elsewhere. */
static int open_source(const char *source, int shares)
{
    auto_free char *path = mem_strdup(source);
    auto_fd found = *path == '/' ? open_through_roots_links(AT_FDCWD, path, &(unsigned){0})
                                 : open_beneath(shares, path);

    return found < 0 ? -1
                     : open_tree(found, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
}

/* Not recursive: what is mounted beneath the source stays out. */
int host_mount_make(const struct launcher_mount *mount, int shares, unsigned owner,
                    const struct identity *identity, struct err *e)
{
    auto_fd tree = open_source(mount->source, shares);
    const uint64_t always = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    struct stat source;

    if (tree < 0 || fstat(tree, &source) < 0) {
        err_sys(e, "open the mount source %s", mount->source);
        return err_remedy(e, e->code == ELOOP
                                 ? "only links that root owns are followed, so name its real path"
                                 : "create it, or take it out of the policy's \"mounts\"");
    }
    if (!mount->writable) {
        if (mount_restrict(tree, always | MOUNT_ATTR_RDONLY, -1) < 0)
            return err_sys(e, "make %s read-only", mount->source);
        return fd_take(&tree);
    }

    auto_fd mapping = idmap_for_host_files(identity, source.st_uid, source.st_gid, owner, e);
    if (mapping < 0)
        return -1;
    if (mount_restrict(tree, always, mapping) < 0) {
        err_sys(e, "map the ids of %s", mount->source);
        return err_remedy(e, "a writable mount needs a filesystem with id-mapped mounts, such as "
                             "ext4, XFS or Btrfs");
    }
    return fd_take(&tree);
}
