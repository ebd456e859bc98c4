/* Clearing away what crashes leave, such as the unlocked homes of private launchers. */
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "launcher.h"
#include "sandbox_dir.h"
#include "state/disk_pool.h"

int scratch_claim(int scratch, struct err *e)
{
    for (;;) {
        char name[ID_LENGTH + 1];
        struct stat status;

        id_generate(name);
        if (mkdirat(scratch, name, 0700) < 0)
            return err_sys(e, "make a directory in the state directory");

        /* A sweep may get there before the lock does. */
        auto_fd home = openat(scratch, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (home < 0 && errno == ENOENT)
            continue;
        if (home < 0 || flock(home, LOCK_EX) < 0 || fstat(home, &status) < 0)
            return err_sys(e, "lock a directory in the state directory");
        if (status.st_nlink)
            return fd_take(&home);
    }
}

static bool has_layers(int home, const char *id)
{
    auto_free char *path = mem_printf("%s/" SANDBOX_DIR_LAYERS, id);
    struct stat status;

    return fstatat(home, path, &status, 0) == 0 && status.st_size > 0;
}

static void clear(int home, const char *id, bool waits, int layers)
{
    struct err e = {0};

    if (sandbox_dir_clear(home, id, waits ? SANDBOX_DIR_EXISTING : SANDBOX_DIR_ABANDONED, layers,
                          &e) < 0)
        fprintf(stderr, "sandboxd: cannot clear away sandbox %s: %s\n", id, e.text);
}

/* Volumes have no layers, and come last: a disk is not let go while a sandbox has it mounted. */
void scratch_clear(int home, bool waits, int layers)
{
    auto_strings struct strings ids = {0};
    auto_strings struct strings volumes = {0};

    io_list_dir(home, ".", &ids);
    for (size_t i = 0; i < ids.count; i++)
        if (has_layers(home, ids.items[i]))
            clear(home, ids.items[i], waits, layers);
        else
            strings_add(&volumes, ids.items[i]);
    for (size_t i = 0; i < volumes.count; i++)
        clear(home, volumes.items[i], waits, layers);
}

void scratch_sweep(int scratch, const struct launcher *launcher)
{
    auto_strings struct strings names = {0};

    scratch_clear(launcher->warm, false, launcher->layers);
    io_list_dir(scratch, ".", &names);
    for (size_t i = 0; i < names.count; i++) {
        auto_fd home = openat(scratch, names.items[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        if (home < 0 || flock(home, LOCK_EX | LOCK_NB) < 0)
            continue;
        scratch_clear(home, true, launcher->layers);
        unlinkat(scratch, names.items[i], AT_REMOVEDIR);
    }
}

static bool lacks(int folder, const char *id)
{
    return faccessat(folder, id, F_OK, 0) < 0 && errno == ENOENT;
}

/* A directory comes before its disk. One that is being kept moves from `warm` to `home`. */
static bool is_orphan(const struct launcher *launcher, const char *name)
{
    const char *id = strchrnul(name, '.') + 1;

    if (text_starts_with(name, POOLED_LAYER))
        return lacks(launcher->layers, id);
    return text_starts_with(name, POOLED_DISK) && lacks(launcher->warm, id) &&
           lacks(launcher->home, id);
}

void pool_sweep(const struct launcher *launcher)
{
    auto_strings struct strings names = {0};
    const int pool = disk_pool_root();

    io_list_dir(pool, ".", &names);
    for (size_t i = 0; i < names.count; i++)
        if (is_orphan(launcher, names.items[i]))
            unlinkat(pool, names.items[i], 0);
    /* A power cut loses the discards that were under way. */
    ioctl(pool, FITRIM, &(struct fstrim_range){.len = UINT64_MAX});
}
