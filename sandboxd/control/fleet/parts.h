/* What the files of this folder share. */
#pragma once

#include "api/ports/previews.h"
#include "base/log.h"
#include "directory/backend.h"
#include "reconciler.h"
#include "requests.h"

struct fleet {
    struct registry *registry;
    const struct services *services;
    struct fleet_settings settings;
    char *store_url;
    uint64_t cache_limit, collect_every_ms;

    char host[ID_LENGTH + 1]; /* this host's id, which lasts as long as its database */
    char area[ID_LENGTH + 1]; /* this directory's folder in the bucket */
    struct depot_link depot;
    struct directory *directory;
    struct reconcilers reconcilers;
    struct map known;
    uint64_t known_revision;
    uint64_t restored_at; /* the revision that etcd has gone back to, or 0 */

    struct membership *membership;
    struct map owned;      /* by the sandbox's id */
    struct map claims;     /* by session */
    struct map takeovers;  /* by the sandbox's id */
    struct map admissions; /* by tenant: the sandbox whose start is being admitted */
    struct map copies;     /* by the launcher's id */
    struct map uploads;    /* by layer */
    struct map placements; /* by the volume's id */
    struct map sharings;   /* by key */
    struct map tallies;    /* by host */
    struct map previewed;  /* a sandbox's id, by the hash of a token */
    struct strings touched_tenants;
    struct timer telling;
    struct cache *cache;
    struct collector *collector;
    struct removals *removals;
    struct key_change *key_change;
    struct rewrites *rewrites;
    struct checks *checks;
    struct prefetch *prefetch; /* after `store fetch`, which stops all evictions */
    uv_fs_event_t images_watch, secrets_watch;
    bool is_draining;
};

static inline bool fleet_is_lone_host(const struct fleet *fleet)
{
    return !fleet->settings.etcd.count;
}

/* known.c: what this host remembers of the directory, across restarts. */
/* A sandbox has been in this host's registry; if "arriving", its session's rows are yet to come. */
#define KNOWN_HERE "here"
#define KNOWN_WITHOUT_ROWS "arriving"
int known_open(struct fleet *fleet, struct err *e);
const char *known_get(const struct fleet *fleet, enum kind kind, const char *name);
/* NULL removes it. `saved` may be NULL. */
void known_set(struct fleet *fleet, enum kind kind, const char *name, const char *value,
               struct db_wait *saved);
void known_list(const struct fleet *fleet, enum kind kind, struct strings *names);
/* Forgets what belongs to another directory, or is missing from a restored one. */
void known_enter_area(struct fleet *fleet);
bool known_is_of_this_area(const struct fleet *fleet);
/* Whether etcd has been restored from a backup, and no host has recorded that yet. */
bool known_is_ahead(const struct fleet *fleet);

/* membership.c */
void membership_open(struct fleet *fleet);
/* Call it when this host's entry in the directory may be out of date. */
void membership_refresh(struct fleet *fleet);
bool fleet_serves(struct fleet *fleet);
/* It freezes a running sandbox while the host is cut off. */
void membership_note_sandbox(struct fleet *fleet, const struct entry *entry);

/* fleet.c. Call it when the host gets its lease, at first and after losing it. */
void fleet_resume(struct fleet *fleet);

/* hosts.c */
bool host_is_up(const struct fleet *fleet, const char *host);
/* For people: its URL, or else its id. */
const char *host_label(const struct fleet *fleet, const char *host);
/* Picks a host that takes work, by a hash of `word`. Every host picks the same. May be NULL. */
const char *hosts_choose(const struct fleet *fleet, const char *word);
/* Whether hosts_choose() picks this host, or none. */
bool hosts_choose_self(const struct fleet *fleet, const char *word);

/* tallies.c: sums over the sandboxes' records. */
struct tally {
    uint64_t sandboxes, live, awake, unsaved;
    uint64_t down_since; /* by loop_now(), once it has been seen down */
    struct map tenants;
};

void tallies_note_record(struct fleet *fleet, const char *id, const cJSON *old, const cJSON *next);
void tallies_note_host(struct fleet *fleet, const char *host);
struct tally *tally_of_host(struct fleet *fleet, const char *host);

/* fleet_record.c */
bool record_is_mine(const struct fleet *fleet, const cJSON *record);
/* Whether its sandbox is in this host's registry, or has been deleted from there. */
bool record_is_here(const struct fleet *fleet, const char *id, const cJSON *record);
/* Whether another host's record came from a backup of the directory, and so may be stale. */
bool record_is_from_a_backup(const struct fleet *fleet, const char *id);
bool record_is_live(const cJSON *record);
/* Whether a record of this host's with no sandbox was written after its start gave up. */
bool record_is_of_a_failed_start(const struct fleet *fleet, const char *id, const cJSON *record);
/* The name of its KIND_NAME entry, for the caller to free. NULL for a sandbox with none. */
char *record_name_key(const cJSON *record);
char *name_key(const char *tenant, const char *name, bool is_session);
/* A new record, with the members that come from the registry's entry. */
cJSON *record_describe(const struct fleet *fleet, const struct entry *entry, bool is_live);
bool records_say_the_same(const cJSON *a, const cJSON *b);
/* A new `save` for the sandbox as it is now, still without `object` and `packs`. */
cJSON *record_describe_save(const struct entry *entry, const struct image *image);
bool record_save_matches(const cJSON *save, const struct entry *entry);
/* Makes a stopped sandbox from the record's stored copy. It is in no registry yet. */
struct entry *record_to_entry(const struct fleet *fleet, const cJSON *record, struct err *e);
/* A copy of the record, as it should read once `host` owns the sandbox. */
cJSON *record_pass_on(const cJSON *record, const char *host);
/* Adds the steps that delete the record and its name. True if the name was still its own. */
bool record_remove(struct change *change, const char *id, const cJSON *record);
/* Whether an evicted owner keeps its local files as a snapshot. */
enum keeping {
    KEEP_NEVER,
    KEEP_UNLESS_ASLEEP,
    KEEP_ALWAYS,
};
/* Adds the step that tells the present owner to delete its local copy. */
void record_evict(struct change *change, const char *id, const cJSON *record, enum keeping keeping);
/* Adds the step that leaves a notice for its session. */
void record_leave_notice(struct change *change, const cJSON *record, const char *text,
                         bool has_gaps);

/* owned_sandbox.c */
void owned_poke(struct fleet *fleet, const char *id);
void owned_poke_all(struct fleet *fleet);
/* Whether it is on its way to or from this host. */
bool owned_is_moving(const struct fleet *fleet, const char *id);
void owned_note_loose_ends(struct fleet *fleet, const char *id, bool has_any);
/* The disk is about to change: cancels its upload, and retires that object's name. */
void owned_spoil_upload(struct fleet *fleet, const char *id);
/* Whether the store has all of it, so that the local disk can go. */
bool owned_is_stored(const struct fleet *fleet, const struct entry *entry);

/* takeover.c: taking a sandbox from a host that is down. The directory then shows the outcome. */
void take_over(struct fleet *fleet, const char *id, const cJSON *record, enum salvage salvage);
/* For a session whose record may be older than its workspace was. */
void takeover_note_backup(struct change *change, const cJSON *record);
/* Takes this host's part of the stored sandboxes whose hosts have long been down. */
void take_over_orphans(struct fleet *fleet);

/* claims.c */
void claims_poke_all(struct fleet *fleet);
bool claim_exists(const struct fleet *fleet, const char *session);
/* Ready: the session's workspace is on this host. Granted: its calls may run, too. */
bool claim_is_ready(const struct fleet *fleet, const char *session);
bool claim_is_granted(const struct fleet *fleet, const char *session);

/* copies.c: the local copies of stored disks and layers. */
bool copy_is_needed(const struct fleet *fleet, const char *id);
uint64_t copy_last_used(const struct fleet *fleet, const char *id);
void copy_note_presence(struct fleet *fleet, const char *id, bool is_present);
/* The keys of `present` are the ids of all the local copies. */
void copies_note_survey(struct fleet *fleet, const struct map *present);
void copy_evict(struct fleet *fleet, const char *id);
bool copies_are_being_evicted(const struct fleet *fleet);
/* Adds the snapshots' and images' top layers that are known to be here. */
void copies_list_layers(const struct fleet *fleet, struct strings *layers);

/* cache.c */
void cache_open(struct fleet *fleet);
void cache_trim_soon(struct fleet *fleet);

/* layers.c. These take a JSON array of ids. */
bool layers_are_stored(const struct fleet *fleet, const cJSON *layers);
bool layers_are_failing(const struct fleet *fleet, const cJSON *layers);
/* Uploads those that the store lacks. */
void layers_store(struct fleet *fleet, const cJSON *layers, bool is_awaited);
/* "" unless it is stored. */
const char *layer_object(const struct fleet *fleet, const char *layer);
/* Whether it is stored, with no damage known, and its entry would outlast this host. */
bool layer_is_safe(const struct fleet *fleet, const char *layer);
/* The entry of one that this host is about to upload. */
cJSON *layer_describe_upload(const struct fleet *fleet, const char *object);
/* Takes up the upload that such an entry announces. */
void layer_resume_upload(struct fleet *fleet, const char *layer);
void layers_poke_all(struct fleet *fleet);
/* For a change that begins to use layers: makes it conflict with their deletion. */
void layers_anchor(struct change *change);
const char *layers_top(const cJSON *layers);

/* upload_base.c: a stored layer whose chunks an upload need not send. It is empty for none. */
struct upload_base {
    char layer[ID_LENGTH + 1], object[ID_LENGTH + 1];
};

struct upload_base upload_base_of_layer(const struct fleet *fleet, const char *layer);
/* Whether it is on its way to the store, and so worth waiting for. */
bool upload_base_is_coming(const struct fleet *fleet, const char *layer);
/* For a depot request: "a base". */
void upload_base_put(const struct upload_base *base, struct buf *request);
bool upload_base_holds(const struct fleet *fleet, const struct upload_base *base);
void upload_base_expect(const struct upload_base *base, struct change *change);

/* placement.c. `id` is a volume's. */
void placement_poke(struct fleet *fleet, const char *id);
/* For one that has a disk here before other hosts know of it. They would take it for empty. */
void placement_claim(const struct fleet *fleet, const struct volume *volume, struct change *change);
/* Brings it to this host, though nothing is about to mount it. */
void placement_fetch(struct fleet *fleet, const struct volume *volume);
bool placement_is_fetching(const struct fleet *fleet, const struct volume *volume);

/* volumes.c. The first adds to a JSON array, and the second gives a new one. */
void volumes_add_id(const struct fleet *fleet, const char *tenant, const char *name, cJSON *ids);
cJSON *volumes_list_ids(const struct fleet *fleet, const char *tenant, const struct policy *policy);
/* Where a sandbox with those volumes belongs. NULL if it has none, or no host takes work. */
const char *volumes_choose_host(const struct fleet *fleet, const cJSON *ids);
void volumes_note_sandbox(struct fleet *fleet, const struct entry *entry);
void volumes_poke_all(struct fleet *fleet);
/* Whether the store has all the files of those that are here. */
bool volumes_are_stored(const struct fleet *fleet);

/* shares.c: keys, secrets, snapshots, volumes and images. */
int shares_open(struct fleet *fleet, struct err *e);
void shares_note_change(struct fleet *fleet, enum kind kind, const char *name);
void shares_poke_all(struct fleet *fleet);

/* images.c */
/* The name of this host's entry for an image, for the caller to free. */
char *image_entry_name(const char *host, const char *tenant, const char *name);
/* The newest entry for a tenant's own image, on any host; or NULL. */
const cJSON *image_find_entry(const struct fleet *fleet, const char *tenant, const char *name);
bool image_is_own(const struct fleet *fleet, const char *tenant, const struct image *image);

/* collector.c */
void collector_open(struct fleet *fleet);
/* Calls back after a whole pass that begins later than this call. */
void collector_run(struct fleet *fleet, fleet_done *done, void *owner);
/* Puts each layer that the directory refers to into the map, with a JSON array that has it. */
void collector_find_layers(const struct fleet *fleet, struct map *layers);

/* stored.c. Each `id` is a sandbox's or a layer's. */
enum kind stored_kind(const struct fleet *fleet, const char *id);
const cJSON *stored_entry(const struct fleet *fleet, const char *id);
/* The stored copy that a record or a layer's entry describes, or NULL. */
cJSON *stored_in(const cJSON *entry);
const cJSON *stored_get(const struct fleet *fleet, const char *id);
/* NULL if none is known. */
const char *stored_damage(const struct fleet *fleet, const char *id);
/* Whether another host has found it damaged, and its owner has yet to look for a local copy. */
bool stored_awaits_its_host(const struct fleet *fleet, const char *id);
/* Whether it is not encrypted with the key in use, though it could be: it is not damaged. */
bool stored_is_outdated(const struct fleet *fleet, const char *id);
/* Whether this host owns it, or has been picked to look after it while its owner is down. */
bool stored_is_in_our_care(const struct fleet *fleet, const char *id);
/* `is_wanted` may be NULL. */
void stored_list(const struct fleet *fleet,
                 bool (*is_wanted)(const struct fleet *fleet, const char *id), struct strings *ids);
/* For a depot request: "a place" (see protocol/depot.h); the second adds kind, id and object. */
void stored_put_place(const struct fleet *fleet, struct buf *request);
void stored_put_subject(const struct fleet *fleet, const char *id, struct buf *request);
/* Adds the steps that replace its whole entry, which they take over. */
void stored_replace(const struct fleet *fleet, struct change *change, const char *id, cJSON *entry);

/* key_change.c */
void key_change_open(struct fleet *fleet);
/* Of the key in use. */
const char *fleet_key_id(const struct fleet *fleet);
void key_change_poke(struct fleet *fleet);
/* The key file may have changed. */
void key_change_reload(struct fleet *fleet);
void key_change_describe(struct fleet *fleet, cJSON *json);

/* rewrites.c */
void rewrites_open(struct fleet *fleet);
void rewrites_poke(struct fleet *fleet);
/* Whether objects that it has replaced have yet to be deleted. */
bool rewrites_are_clearing_up(const struct fleet *fleet);

/* checks.c */
void checks_open(struct fleet *fleet);
/* With `reads_all`, reads every stored copy. Otherwise checks those in this host's care briefly. */
void checks_begin(struct fleet *fleet, bool reads_all);
void checks_read_all_of(struct fleet *fleet, const char *id);
/* Call it when stored_awaits_its_host() is true. */
void checks_note_damage(struct fleet *fleet, const char *id);
/* Whether it was found whole a moment ago. If not, it is checked, and the cache is then trimmed. */
bool checks_have_passed(struct fleet *fleet, const char *id);
size_t checks_left(const struct fleet *fleet);
/* Why the last could not be made, or NULL. */
const char *checks_trouble(const struct fleet *fleet);

/* prefetch.c */
/* The keys of `present` are the launcher's directories that are whole. */
void prefetch_note_survey(struct fleet *fleet, const struct map *present);
void prefetch_describe(const struct fleet *fleet, cJSON *json);

/* removals.c */
void removals_open(struct fleet *fleet);
void removals_poke(struct fleet *fleet);
