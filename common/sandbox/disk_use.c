/* How much of the host's disk a sandbox takes, and is about to. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

#include "machine.h"

#define SECTOR 512
#define FIELDS_BEFORE_WRITTEN 6

static uint64_t written_to(uint32_t device)
{
    auto_buf struct buf counts = {0};
    uint64_t sectors = 0;
    char path[48];

    snprintf(path, sizeof path, "/sys/block/loop%u/stat", device);
    if (io_read_file(AT_FDCWD, path, KiB, &counts) < 0 || !counts.size)
        return 0;

    char *at = counts.data;
    for (int i = 0; i <= FIELDS_BEFORE_WRITTEN; i++)
        sectors = strtoull(at, &at, 10);
    return sectors * SECTOR;
}

void disk_use_begin(struct sandbox *sandbox, const struct launcher_reply *reply)
{
    memcpy(sandbox->devices, reply->devices, sizeof sandbox->devices);
    sandbox->device_count = reply->device_count;
    sandbox->disk_at_start = reply->disk_bytes;
    sandbox->written_at_start = written_to(reply->devices[0]);
}

/* The file's blocks include what the pool has only set aside, and the writes include overwrites. */
uint64_t sandbox_disk_used(const struct sandbox *sandbox)
{
    int disk = sandbox->handles[HANDLE_DISK];

    if (disk < 0)
        return sandbox->facts.disk_bytes;

    uint64_t written = written_to(sandbox->devices[0]) - sandbox->written_at_start;
    uint64_t size = sandbox->policy->resources.disk;
    return MIN(io_space_taken(disk, ""), MIN(sandbox->disk_at_start + MIN(written, size), size));
}

static uint64_t in_cache(const struct sandbox *sandbox)
{
    int cache = sandbox->handles[HANDLE_CACHE];
    uint64_t dirty = 0, in_flight = 0;

    if (cache < 0)
        return 0;
    io_read_counter(cache, sandbox->unified ? "file_dirty" : "dirty", &dirty);
    io_read_counter(cache, sandbox->unified ? "file_writeback" : "writeback", &in_flight);
    return dirty + in_flight;
}

static bool writes_to_shared_blocks(const struct sandbox *sandbox)
{
    return sandbox->facts.has_shared || sandbox->device_count > 1;
}

uint64_t sandbox_disk_unwritten(const struct sandbox *sandbox)
{
    uint64_t bytes = in_cache(sandbox);

    if (!bytes || writes_to_shared_blocks(sandbox))
        return bytes;
    return MIN(bytes, sandbox->policy->resources.disk - sandbox_disk_used(sandbox));
}

uint64_t sandbox_shared_writes(const struct sandbox *sandbox)
{
    if (!writes_to_shared_blocks(sandbox))
        return 0;

    uint64_t bytes = in_cache(sandbox);
    for (size_t i = !sandbox->facts.has_shared; i < sandbox->device_count; i++)
        bytes += written_to(sandbox->devices[i]);
    return bytes;
}
