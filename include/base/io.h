/* Descriptors and small files. These return -1 and leave the cause in errno. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <sys/types.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/mem.h"

#define IO_MAX_FDS 40

static inline void fd_drop(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

/* The only way for a descriptor to leave the scope that owns it. */
static inline int fd_take(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

#define auto_fd __attribute__((cleanup(fd_drop))) int

/* Also waits when the descriptor is non-blocking, as an inherited one may be. */
int io_write_all(int fd, const void *data, size_t size);
/* Appends everything up to end of file. More than `limit` bytes is EFBIG. */
int io_read_all(int fd, size_t limit, struct buf *out);
int io_read_file(int dir, const char *path, size_t limit, struct buf *out);
/* Raises the soft limit on open files, which is usually 1,024, to the hard one. */
void io_allow_all_descriptors(void);
/* A file with no name that holds `bytes`, to be read from its start. */
int io_memory_file(struct span bytes);
/* Writes to a file that exists, in one call, as the kernel's control files want. */
__attribute__((format(printf, 3, 4))) int io_set(int dir, const char *path, const char *fmt, ...);
/* The number that follows `key` at the start of a line of a kernel file; "" for a bare number. */
int io_read_counter(int fd, const char *key, uint64_t *value);
/* The bytes that a file takes on disk, or 0. With "" as the path, `dir` is the file. */
uint64_t io_space_taken(int dir, const char *path);
/* Opens a directory without following a link, making it with `mode` if it is missing. */
int io_ensure_dir(int dir, const char *name, mode_t mode);
/* Adds the names in a directory, but for "." and "..". */
int io_list_dir(int dir, const char *path, struct strings *names);
/* Whether the other end has closed its side. It does not wait. */
bool io_peer_is_gone(int socket);

/* Descriptors that travel with a message. */
struct io_fds {
    int items[IO_MAX_FDS];
    size_t count;
};

ssize_t io_send(int socket, const void *data, size_t size, const struct io_fds *fds);
/* EMSGSIZE if the message or its list does not fit, or EMFILE. Either leaves nothing open. */
ssize_t io_receive(int socket, void *data, size_t size, struct io_fds *fds);
void io_fds_close(struct io_fds *fds);
/*
 * For a child about to exec: makes `fds` its descriptors 0, 1, 2 and so on, and the only ones that
 * survive. Each of `keep` is moved out of the way first, and stays usable until the exec.
 */
int io_fds_install(const struct io_fds *fds, int *const *keep, size_t keep_count);

/* NULL if the variable is not set, or is empty. */
const char *variable_get(const char *name);
/* What tells this boot of the host from every other; "" if that is unknown. */
const char *this_boot(void);
uint64_t clock_ns(clockid_t clock);
uint64_t clock_monotonic_ms(void);
uint64_t clock_wall_ms(void);
uint64_t clock_wall_us(void);
