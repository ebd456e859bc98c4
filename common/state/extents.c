#include "state/extents.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/io.h"

#define BATCH 1024
#define PLAIN (FIEMAP_EXTENT_LAST | FIEMAP_EXTENT_SHARED | FIEMAP_EXTENT_MERGED)

int extents_read(int file, struct buf *list)
{
    auto_free struct fiemap *map = mem_zeroed(sizeof *map + BATCH * sizeof(struct fiemap_extent));

    for (uint64_t at = 0;;) {
        *map = (struct fiemap){at, FIEMAP_MAX_OFFSET, FIEMAP_FLAG_SYNC, .fm_extent_count = BATCH};
        if (ioctl(file, FS_IOC_FIEMAP, map) < 0)
            return -1;
        for (size_t i = 0; i < map->fm_mapped_extents; i++) {
            const struct fiemap_extent *found = &map->fm_extents[i];
            /* The first may begin before what was asked for. */
            uint64_t start = MAX(at, found->fe_logical);
            uint64_t place = found->fe_physical + start - found->fe_logical;

            at = found->fe_logical + found->fe_length;
            if (!(found->fe_flags & FIEMAP_EXTENT_UNWRITTEN))
                buf_add(list,
                        &(struct extent){start, at, found->fe_flags & ~(uint32_t)PLAIN ? 0 : place},
                        sizeof(struct extent));
        }
        if (map->fm_mapped_extents < BATCH)
            return 0;
    }
}

uint64_t extents_bytes(const struct buf *list)
{
    uint64_t bytes = 0;

    for (const struct extent *extent = extents_begin(list); extent < extents_end(list); extent++)
        bytes += extent->end - extent->start;
    return bytes;
}

struct cursor {
    const struct extent *at, *end;
};

/* What a file has from `offset` on, up to its next change: an extent, or NULL in a hole. */
static const struct extent *advance(struct cursor *cursor, uint64_t offset, uint64_t *until)
{
    while (cursor->at < cursor->end && cursor->at->end <= offset)
        cursor->at++;
    if (cursor->at == cursor->end)
        return NULL;

    bool is_inside = cursor->at->start <= offset;
    *until = MIN(*until, is_inside ? cursor->at->end : cursor->at->start);
    return is_inside ? cursor->at : NULL;
}

static bool are_shared(const struct extent *a, const struct extent *b)
{
    return a && b && a->place && b->place && a->place - a->start == b->place - b->start;
}

int extents_changed(int file, int base, struct buf *list)
{
    auto_buf struct buf ours = {0};
    auto_buf struct buf theirs = {0};
    struct stat a, b;

    if (fstat(file, &a) < 0 || fstat(base, &b) < 0 || a.st_dev != b.st_dev ||
        extents_read(base, &theirs) < 0 || extents_read(file, &ours) < 0)
        return -1;

    struct cursor own = {extents_begin(&ours), extents_end(&ours)};
    struct cursor other = {extents_begin(&theirs), extents_end(&theirs)};
    for (uint64_t at = 0, until; at < (uint64_t)a.st_size; at = until) {
        until = (uint64_t)a.st_size;

        const struct extent *new = advance(&own, at, &until), *old = advance(&other, at, &until);
        if ((new || old) && !are_shared(new, old))
            buf_add(list, &(struct extent){at, until, new != NULL}, sizeof(struct extent));
    }
    return 0;
}
