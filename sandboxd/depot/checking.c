/* Reading a stored disk back, to see that it is whole. */
#include "base/text.h"
#include "depot.h"
#include "state/layers.h"

/* A pack that is missing, cut short or another's shows in its last chunk. */
static void keep_last_of_each_pack(struct manifest *manifest)
{
    size_t kept = 0;

    for (size_t i = 0; i < manifest->count; i++)
        if (i + 1 == manifest->count || manifest->chunks[i + 1].pack != manifest->chunks[i].pack)
            manifest->chunks[kept++] = manifest->chunks[i];
    manifest->count = kept;
}

int check(struct worker *worker, struct wire_frame *request, struct buf *reply, struct err *e)
{
    auto_manifest struct manifest manifest = {0};

    if (store_enter(worker, request, e) < 0)
        return -1;

    const char *kind = wire_get_text(request), *id = wire_get_text(request);
    const char *object = wire_get_text(request);
    bool reads_all = wire_get_u32(request);
    if (request->bad || !id_valid(id) || !id_valid(object))
        return refuse_request("id", e);

    bool is_whole = manifest_fetch(worker, object, kind, id, &manifest, e) == 0;
    if (is_whole) {
        manifest_sort_by_place(&manifest);
        if (!reads_all)
            keep_last_of_each_pack(&manifest);
        is_whole = packs_read(worker, &manifest, NULL, NULL, e) == 0;
    }
    if (!is_whole && !object_is_damaged(e) && e->code != STORE_WRONG_KEY)
        return -1;

    auto_fd disk = open_local(worker, kind, id);
    wire_put_text(reply, is_whole ? "" : e->text);
    wire_put_u32(reply, disk >= 0);
    return 0;
}
