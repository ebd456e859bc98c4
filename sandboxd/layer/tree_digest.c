/*
 * The digest of a tree: its names, types, modes, owners, link targets and contents. Times, holes
 * and hard links do not count, since they differ with the way that the tree has travelled.
 */
#include "tree_digest.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "changes.h"
#include "layer.h"

#define BLOCK 4096

static char blocks[64 * BLOCK];

static void add_text(struct hasher *hash, const char *text)
{
    hasher_add(hash, text, strlen(text) + 1);
}

static void add_number(struct hasher *hash, uint64_t number)
{
    char text[24];

    snprintf(text, sizeof text, "%" PRIu64, number);
    add_text(hash, text);
}

/* Each block that is not all zeroes, after its offset. So a hole costs nothing, however large. */
int digest_add_contents(struct hasher *hash, int file)
{
    static const char zeroes[BLOCK];
    off_t at = 0;

    while (file >= 0 && (at = lseek(file, at, SEEK_DATA)) >= 0) {
        at -= at % BLOCK;

        ssize_t got = pread(file, blocks, sizeof blocks, at);
        if (got <= 0)
            return (int)got;
        for (ssize_t i = 0; i < got; i += BLOCK) {
            size_t size = got - i < BLOCK ? (size_t)(got - i) : BLOCK;

            if (memcmp(blocks + i, zeroes, size) != 0) {
                add_number(hash, (uint64_t)(at + i));
                hasher_add(hash, blocks + i, size);
            }
        }
        at += got;
    }
    return errno == ENXIO ? 0 : -1;
}

static int add_children(struct hasher *hash, int parent, const char *name, unsigned depth);

/* With a `depth` of 0, a directory goes without what it holds. */
static int add_entry(struct hasher *hash, int dir, const char *name, unsigned depth)
{
    struct stat status;

    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    add_text(hash, name);
    add_number(hash, status.st_mode);
    add_number(hash, status.st_uid);
    add_number(hash, status.st_gid);
    if (S_ISLNK(status.st_mode)) {
        ssize_t size = readlinkat(dir, name, blocks, PATH_MAX);

        if (size < 0)
            return -1;
        hasher_add(hash, blocks, (size_t)size);
    } else if (S_ISREG(status.st_mode)) {
        auto_fd file = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

        add_number(hash, (uint64_t)status.st_size);
        if (digest_add_contents(hash, file) < 0)
            return -1;
    } else if (S_ISDIR(status.st_mode) && depth && add_children(hash, dir, name, depth + 1) < 0) {
        return -1;
    }
    /* No name or number is empty, so this ends the entry beyond doubt. */
    add_text(hash, "");
    return 0;
}

static int add_children(struct hasher *hash, int parent, const char *name, unsigned depth)
{
    auto_fd dir = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    auto_strings struct strings names = {0};

    if (dir < 0 || io_list_dir(dir, ".", &names) < 0)
        return -1;
    if (names.count == 0)
        return 0;
    if (depth > LAYER_MAX_DEPTH) {
        errno = ENAMETOOLONG;
        return -1;
    }
    strings_sort(&names);
    for (size_t i = 0; i < names.count; i++)
        if (add_entry(hash, dir, names.items[i], depth) < 0)
            return -1;
    return 0;
}

int tree_digest(int root, struct digest *digest, struct err *e)
{
    struct hasher hash;

    hasher_start(&hash);
    if (add_children(&hash, root, ".", 1) < 0)
        return errno == ENAMETOOLONG
                   ? err_set(e, errno, "a path is more than %d levels deep", LAYER_MAX_DEPTH)
                   : err_sys(e, "read the image's files");
    *digest = hasher_finish(&hash);
    return 0;
}

static int add_changed(void *hash, const struct change *change, struct err *e)
{
    add_text(hash, change->path);
    return add_entry(hash, change->from, change->name, 0) < 0 ? err_sys(e, "read it") : 0;
}

static int add_removed(void *hash, const struct change *change, struct err *e)
{
    add_text(hash, change->path);
    add_text(hash, "");
    return 0;
}

int changes_digest(int tree, int base, struct digest *digest, struct err *e)
{
    struct hasher hash;

    hasher_start(&hash);
    if (changes_walk(tree, base,
                     &(struct change_visitor){add_changed, .removed = add_removed, &hash}, e) < 0)
        return -1;
    *digest = hasher_finish(&hash);
    return 0;
}
