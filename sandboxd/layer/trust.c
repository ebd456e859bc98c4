#include "trust.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "layer.h"
#include "protocol/layer_tool.h"

#define MAX_BUNDLE (16 * MiB)
#define LINKS "/etc/ssl/certs"

/* Where other distributions keep their roots. */
static const char *const other_bundles[] = {"/etc/pki/tls/certs/ca-bundle.crt",
                                            "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

/* A file that is missing reads as empty. */
static int read_file(const char *path, struct buf *text, struct err *e)
{
    auto_fd file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (file < 0 ? errno != ENOENT : io_read_all(file, MAX_BUNDLE, text) < 0)
        return err_sys(e, "read %s", path);
    return 0;
}

static int make_parent(const char *path)
{
    auto_free char *parent = mem_copy(path, (size_t)(strrchr(path, '/') - path));
    auto_fd root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_fd dir = tree_ensure_dir(root, parent);

    return dir < 0 ? -1 : 0;
}

/* By a rename, since programs may be reading it. */
static int write_file(const char *path, struct span text, struct err *e)
{
    auto_free char *target = realpath(path, NULL) ?: mem_strdup(path);
    auto_free char *draft = mem_printf("%s.sandboxd", target);

    unlink(draft);

    auto_fd file =
        make_parent(target) < 0 ? -1 : open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (file >= 0 && io_write_all(file, text.data, text.size) == 0 && rename(draft, target) == 0)
        return 0;
    err_sys(e, "write %s", target);
    unlink(draft);
    return -1;
}

static int update_bundle(const char *path, const char *old, const char *certificate, struct err *e)
{
    auto_buf struct buf text = {0}, updated = {0};

    if (read_file(path, &text, e) < 0)
        return -1;
    if (*certificate ? strstr(buf_text(&text), certificate) != NULL : !strstr(buf_text(&text), old))
        return 0;

    const char *rest = buf_text(&text), *found = *old ? strstr(rest, old) : NULL;
    if (found) {
        buf_add(&updated, rest, (size_t)(found - rest));
        rest = found + strlen(old);
    }
    buf_add_text(&updated, rest);
    if (updated.size && updated.data[updated.size - 1] != '\n')
        buf_add_text(&updated, "\n");
    buf_add_text(&updated, certificate);
    /* A bundle of nothing else was made for it. */
    if (!updated.size)
        return unlink(path) < 0 ? err_sys(e, "remove %s", path) : 0;
    return write_file(path, buf_span(&updated), e);
}

/* update-ca-certificates links to it by its name, and to that link by a hash. */
static int remove_file(struct err *e)
{
    auto_fd links = open(LINKS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    auto_strings struct strings names = {0};

    io_list_dir(links, ".", &names);
    for (size_t i = 0; i < names.count; i++) {
        char target[sizeof SANDBOX_CA_FILE + 1] = "";

        if (readlinkat(links, names.items[i], target, sizeof target - 1) > 0 &&
            (strcmp(target, SANDBOX_CA_FILE) == 0 || strcmp(target, "sandboxd.pem") == 0))
            unlinkat(links, names.items[i], 0);
    }
    return unlink(SANDBOX_CA_FILE) < 0 ? err_sys(e, "remove " SANDBOX_CA_FILE) : 0;
}

/* Its own file comes last, as that says what to take out. update-ca-certificates finds it too. */
int trust_install(const char *certificate, struct err *e)
{
    auto_buf struct buf old = {0};

    umask(022);
    if (read_file(SANDBOX_CA_FILE, &old, e) < 0)
        return -1;
    if (!*certificate && !old.size)
        return 0;
    for (size_t i = 0; i < COUNT(other_bundles); i++) {
        if (access(other_bundles[i], F_OK) < 0)
            continue;
        if (update_bundle(other_bundles[i], buf_text(&old), certificate, e) < 0)
            return -1;
        if (make_parent(SANDBOX_CA_BUNDLE) < 0 ||
            (symlink(other_bundles[i], SANDBOX_CA_BUNDLE) < 0 && errno != EEXIST))
            return err_sys(e, "make " SANDBOX_CA_BUNDLE);
    }
    if (update_bundle(SANDBOX_CA_BUNDLE, buf_text(&old), certificate, e) < 0)
        return -1;
    if (!*certificate)
        return remove_file(e);
    return strcmp(buf_text(&old), certificate)
               ? write_file(SANDBOX_CA_FILE, span_of(certificate), e)
               : 0;
}
