/* The files that the child writes into the sandbox's own /dev, so that no image needs them. */
#include <fcntl.h>

#include "spawn.h"

/*
 * What the profile put ahead of the system's directories, such as a virtual environment, stays
 * first. The redirection keeps these lines out of the trace of `bash -x`.
 */
static const char login_script[] =
    "{ if shopt -q login_shell && [[ ${" LOGIN_PATH "-} && ! ${_sandbox_login-} ]]; then\n"
    "    _sandbox_login() {\n"
    "        local rest=$PATH: kept=$" LOGIN_PATH ": new=: dir\n"
    "        while [[ $rest$kept ]]; do\n"
    "            case ${rest%%:*} in\n"
    "            '' | /bin | /sbin | /usr/bin | /usr/sbin | /usr/local/bin | /usr/local/sbin)\n"
    "                rest=$kept$rest kept= ;;\n"
    "            esac\n"
    "            dir=${rest%%:*} rest=${rest#*:}\n"
    "            [[ ! $dir || $new == *:\"$dir\":* ]] || new+=$dir:\n"
    "        done\n"
    "        new=${new#:}\n"
    "        PATH=${new%:}\n"
    "    }\n"
    "    _sandbox_login\n"
    "    unset -f _sandbox_login\n"
    "    _sandbox_login=done\n"
    "fi; } 2>/dev/null\n";

static int write_file(const char *path, mode_t mode, const char *text, struct err *e)
{
    auto_fd file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (file < 0 || io_write_all(file, text, strlen(text)) < 0)
        return err_sys(e, "write %s", path);
    return 0;
}

int jail_write_files(struct err *e)
{
    auto_buf struct buf id = {0};

    if (io_read_file(AT_FDCWD, "/proc/sys/kernel/random/uuid", KiB, &id) < 0)
        return err_sys(e, "choose a boot id");
    /* The runner fills it in. A byte now takes its page, which a full /dev/shm would not leave. */
    if (write_file(MEMINFO_SOURCE, 0444, "\n", e) < 0 ||
        write_file(BOOT_ID_SOURCE, 0444, buf_text(&id), e) < 0)
        return -1;
    return write_file(LOGIN_SCRIPT, 0444, login_script, e);
}
