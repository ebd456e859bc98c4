/*
 * An upload draws on the packs of a base, which the collector keeps only while the base's entry
 * names them. So the upload counts only if that entry is still the same when its own is written.
 */
#include <stdio.h>

#include "parts.h"

struct upload_base upload_base_of_layer(const struct fleet *fleet, const char *layer)
{
    struct upload_base base = {0};

    if (*layer && *layer_object(fleet, layer) && !stored_damage(fleet, layer)) {
        snprintf(base.layer, sizeof base.layer, "%s", layer);
        snprintf(base.object, sizeof base.object, "%s", layer_object(fleet, layer));
    }
    return base;
}

bool upload_base_is_coming(const struct fleet *fleet, const char *layer)
{
    auto_json cJSON *layers = cJSON_CreateStringArray(&layer, 1);

    return map_get(&fleet->uploads, layer) && !layers_are_failing(fleet, layers);
}

void upload_base_put(const struct upload_base *base, struct buf *request)
{
    wire_put_text(request, STORED_LAYER);
    wire_put_text(request, base->layer);
    wire_put_text(request, base->object);
}

bool upload_base_holds(const struct fleet *fleet, const struct upload_base *base)
{
    return !*base->layer || strcmp(layer_object(fleet, base->layer), base->object) == 0;
}

void upload_base_expect(const struct upload_base *base, struct change *change)
{
    if (*base->layer)
        change_expect(change, KIND_LAYER, base->layer);
}
