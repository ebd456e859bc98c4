/* A sandbox never runs a host file: through /proc/PID/exe it would have a handle on that file. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "launcher.h"

int sealed_copy(int programs, const char *name, struct err *e)
{
    auto_fd file = openat(programs, name, O_RDONLY | O_CLOEXEC);
    ssize_t copied;

    if (file < 0) {
        err_sys(e, "open %s", name);
        return err_remedy(e, "build or install sandboxd again");
    }
    auto_fd copy = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    do
        copied = copy < 0 ? -1 : sendfile(copy, file, NULL, GiB);
    while (copied > 0);
    if (copied < 0 || fchmod(copy, 0555) < 0 ||
        fcntl(copy, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0) {
        err_sys(e, "make a sealed copy of %s", name);
        return err_remedy(e, "the sysctl vm.memfd_noexec must be 0");
    }
    return fd_take(&copy);
}
