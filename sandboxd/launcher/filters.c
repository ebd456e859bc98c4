/* Compiling takes a tenth of a start, so filters are kept beside the disk templates. */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "spawn.h"

int filter_get(int templates, const struct launcher_syscalls *changes, struct filter *filter,
               struct err *e)
{
    auto_free char *name = mem_printf("%u-%u.bpf", changes->allow_count, changes->deny_count);
    auto_buf struct buf key = {0};
    auto_buf struct buf file = {0};
    struct stat program;

    /* The file starts with all that it depends on: these changes, and this very launcher. */
    if (stat("/proc/self/exe", &program) < 0)
        return err_sys(e, "inspect the launcher's own file");
    buf_add(&key, changes, sizeof *changes);
    buf_add(&key, &program.st_ino, sizeof program.st_ino);
    buf_add(&key, &program.st_ctim, sizeof program.st_ctim);
    if (io_read_file(templates, name, MiB, &file) == 0 && file.size == key.size + sizeof *filter &&
        memcmp(file.data, key.data, key.size) == 0) {
        memcpy(filter, file.data + key.size, sizeof *filter);
        return 0;
    }
    if (filter_compile(changes, filter, e) < 0)
        return -1;

    /* It gets its name only once it is whole. Another worker may be first. */
    auto_fd draft = openat(templates, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    buf_add(&key, filter, sizeof *filter);
    unlinkat(templates, name, 0);
    if (draft < 0 || io_write_all(draft, key.data, key.size) < 0 || fsync(draft) < 0 ||
        (linkat(draft, "", templates, name, AT_EMPTY_PATH) < 0 && errno != EEXIST))
        return err_sys(e, "save it");
    return 0;
}

int filter_load(const struct bpf *program, struct err *e)
{
    struct sock_fprog description = {(unsigned short)program->count, (void *)program->code};

    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &description) == 0)
        return 0;
    (void)err_sys(e, "seccomp");
    return err_remedy(e, NEEDS_SECCOMP);
}
