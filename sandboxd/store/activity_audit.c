#include "activity_audit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "io.h"

static int rotate(struct err *e)
{
    for (int age = AUDIT_OLD_FILES; age > 0; age--) {
        auto_free char *from =
            age > 1 ? mem_printf(AUDIT_FILE ".%d", age - 1) : mem_strdup(AUDIT_FILE);
        auto_free char *to = mem_printf(AUDIT_FILE ".%d", age);

        if (rename(from, to) < 0 && errno != ENOENT)
            return err_sys(e, "cannot rename control/%s in the state directory", from);
    }
    return 0;
}

/* A full disk or a power cut may have cut the last line short, which must not spoil the next. */
static int end_last_line(int file)
{
    off_t size = lseek(file, 0, SEEK_END);
    char last = '\n';

    if (size > 0 && pread(file, &last, 1, size - 1) < 0)
        return -1;
    return last == '\n' ? 0 : io_write_all(file, "\n", 1);
}

int audit_append(struct span lines, struct err *e)
{
    struct stat status;

    if (stat(AUDIT_FILE, &status) == 0 && (size_t)status.st_size + lines.size > AUDIT_MAX_SIZE &&
        rotate(e) < 0)
        return -1;

    auto_fd file = open(AUDIT_FILE, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0 || end_last_line(file) < 0 || io_write_all(file, lines.data, lines.size) < 0)
        return err_sys(e, "cannot write control/" AUDIT_FILE " in the state directory");
    return 0;
}
