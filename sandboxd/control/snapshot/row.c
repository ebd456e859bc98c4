#include "row.h"

const char *const snapshot_kind_names[] = {"manual", "checkpoint", "backup", "fork", NULL};

cJSON *snapshot_export_row(const struct snapshot *snapshot)
{
    const struct strings *layers = &snapshot->image.layers;
    const struct layer_pins *known = &catalog_of(snapshot)->pins;
    auto_json cJSON *manifest = image_to_json(&snapshot->image);
    auto_json cJSON *resolved = snapshot->policy ? policy_to_stored(snapshot->policy) : NULL;
    auto_free char *image = json_to_text(manifest);
    auto_free char *policy = json_to_text(resolved);
    cJSON *row = cJSON_CreateObject(), *pins = cJSON_AddObjectToObject(row, "holders");

    json_set_text(row, "id", snapshot->id);
    json_set_text(row, "tenant", snapshot->tenant);
    json_set_text(row, "name", snapshot->name);
    json_set_count(row, "created_us", snapshot->created_us);
    json_set_text(row, "image", image);
    json_set_text(row, "sandbox", snapshot->sandbox);
    json_set_text(row, "policy_name", snapshot->policy_name);
    json_set_text(row, "policy", policy);
    json_set_text(row, "kind", snapshot_kind_names[snapshot->kind]);
    json_set_text(row, "call", snapshot->call);
    json_set_text(row, "previous", snapshot->previous);
    json_set_text(row, "base", layer_pin_base(known, image_top(&snapshot->image)));
    json_set_count(row, "added", layer_pin_charge(known, image_top(&snapshot->image)));
    for (size_t i = layers->count - snapshot->image.snapshot_layers; i < layers->count; i++)
        json_set_count(pins, layers->items[i], layer_pin_bytes(known, layers->items[i]));
    return row;
}

void snapshot_row_write(const struct snapshot *snapshot, struct db_wait *wait)
{
    auto_json cJSON *row = snapshot_export_row(snapshot);

    db_run(catalog_of(snapshot)->registry->db, wait, wait ? DB_POWER_SAFE : DB_PROCESS_SAFE,
           "INSERT INTO snapshots VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", "tttnttttttt",
           snapshot->id, snapshot->tenant, snapshot->name, snapshot->created_us,
           json_get_text(row, "image"), snapshot->sandbox, snapshot->policy_name,
           json_get_text(row, "policy"), json_get_text(row, "kind"), snapshot->call,
           snapshot->previous);
}

int snapshot_row_read(const cJSON *row, struct snapshot *snapshot, struct err *e)
{
    const char *policy = json_get_text(row, "policy");
    auto_json cJSON *manifest = json_parse(span_of(json_get_text(row, "image")), JSON_STRICT, e);
    auto_json cJSON *resolved = policy ? json_parse(span_of(policy), JSON_STRICT, e) : NULL;

    for (enum snapshot_kind kind = 0; snapshot_kind_names[kind]; kind++)
        if (json_text_is(row, "kind", snapshot_kind_names[kind]))
            snapshot->kind = kind;
    snapshot->call = json_copy_text(row, "call");
    snapshot->previous = json_copy_text(row, "previous");
    snapshot->sandbox = json_copy_text(row, "sandbox");
    snapshot->policy_name = json_copy_text(row, "policy_name");
    snapshot->policy = resolved ? policy_from_stored(resolved, e) : NULL;
    if (image_from_json(manifest, &snapshot->image) && (!policy || snapshot->policy))
        return 0;
    snapshot->image.snapshot_layers = 0;
    return err_set(e, EUCLEAN, "the database's row for snapshot %s is damaged", snapshot->id);
}

void snapshot_row_learn_layer_pins(struct layer_pins *pins, const cJSON *row)
{
    const cJSON *layer;

    cJSON_ArrayForEach (layer, json_get(row, "holders"))
        layer_pins_learn(
            pins, layer->string, json_get_text(row, "tenant"), (uint64_t)layer->valuedouble,
            layer->next ? "" : json_text_or(row, "base", ""), json_get_count(row, "added", 0));
}
