#include "state/state.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/io.h"

#define FORMAT_FILE "format"
#define FORMAT 2 /* format 1 is the same, with no disk pool */

const char *state_path(void)
{
    return variable_get("SANDBOXD_STATE") ?: "/var/lib/sandboxd";
}

const char *config_path(void)
{
    return variable_get("SANDBOXD_CONFIG") ?: "/etc/sandboxd";
}

/* The format file comes last and whole, so whoever finds it finds the rest. */
static int lay_out(int state)
{
    static const char *const folders[] = {STATE_IMAGES, STATE_LAYERS, STATE_SANDBOXES,
                                          STATE_SCRATCH, STATE_TEMPLATES};
    const char format[] = {'0' + FORMAT, '\n'};

    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++)
        if (mkdirat(state, folders[i], 0755) < 0 && errno != EEXIST)
            return -1;
    if (faccessat(state, FORMAT_FILE, F_OK, 0) == 0)
        return 0;

    auto_fd file = openat(state, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0644);
    if (file < 0 || io_write_all(file, format, sizeof format) < 0 || fsync(file) < 0)
        return -1;
    return linkat(file, "", state, FORMAT_FILE, AT_EMPTY_PATH) < 0 && errno != EEXIST ? -1 : 0;
}

/* A directory that others can enter, and that is in use for something else, must stay as it is. */
static bool serves_others(int state)
{
    auto_strings struct strings names = {0};
    struct stat status;

    /* Listed first: whoever is setting it up at this moment closes it before adding to it. */
    if (io_list_dir(state, ".", &names) < 0 || fstat(state, &status) < 0)
        return true;
    bool is_empty = !names.count || (names.count == 1 && !strcmp(names.items[0], "lost+found"));
    return !is_empty && status.st_mode & 077;
}

int state_open(bool create, struct err *e)
{
    const char *path = state_path();
    auto_buf struct buf format = {0};
    struct stat status;

    if (create && mkdir(path, 0700) < 0 && errno != EEXIST) {
        err_sys(e, "cannot make the state directory %s", path);
        return err_remedy(e, "make its parent, or set SANDBOXD_STATE to another place");
    }
    auto_fd state = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (state < 0 || fstat(state, &status) < 0)
        return err_sys(e, "cannot open the state directory %s", path);
    /* Whoever can write there could swap in a crafted disk, and the kernel would mount it. */
    if (status.st_uid != 0 || status.st_mode & S_IWOTH)
        return err_set(e, EPERM,
                       "the state directory %s must be root's alone; set SANDBOXD_STATE to a new "
                       "directory",
                       path);
    if (io_read_file(state, FORMAT_FILE, 64, &format) < 0 && (errno != ENOENT || !create))
        return err_sys(e, "cannot read %s/" FORMAT_FILE, path);
    if (!format.size && serves_others(state))
        return err_set(e, ENOTEMPTY,
                       "%s holds files that are not sandboxd's; set SANDBOXD_STATE to a new "
                       "directory",
                       path);
    long found = format.size ? strtol(format.data, NULL, 10) : FORMAT;
    if (found < 1 || found > FORMAT)
        return err_set(e, EPROTO,
                       "the state in %s has format %ld, and this sandboxd reads format %d; install "
                       "the release that wrote it",
                       path, found, FORMAT);
    if ((status.st_mode & 077 && fchmod(state, 0700) < 0) || lay_out(state) < 0)
        return err_sys(e, "cannot set up the state directory %s", path);
    return fd_take(&state);
}

int state_raise_format(int state)
{
    auto_fd file = openat(state, FORMAT_FILE, O_WRONLY | O_CLOEXEC);

    return file < 0 || pwrite(file, &(char){'0' + FORMAT}, 1, 0) < 0 ? -1 : fsync(file);
}

struct sockaddr_un state_address(int state, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", state, name);
    return address;
}
