/* The hosts: which are up, which gets a sandbox, and how they show each other who they are. */
#include <inttypes.h>

#include "parts.h"

/* How far two hosts' clocks may differ, and so for how long a request could be sent again. */
#define TOKEN_LIFE_MS 60000

struct choice {
    const struct fleet *fleet;
    const char *word, *tenant;
    const struct image *image;
    bool needs_room;
    const char *host;
    uint64_t rank[3]; /* the highest wins */
};

bool host_is_up(const struct fleet *fleet, const char *host)
{
    return directory_get(fleet->directory, KIND_HOST, host) != NULL;
}

bool fleet_has_peer(struct fleet *fleet, const char *host)
{
    return fleet_serves(fleet) && host_is_up(fleet, host);
}

const char *host_label(const struct fleet *fleet, const char *host)
{
    return json_get_text(directory_get(fleet->directory, KIND_MEMBER, host), "url") ?: host;
}

static bool has_layers(const struct choice *choice, const char *host, const cJSON *entry)
{
    const struct image *image = choice->image;
    const struct directory *directory = choice->fleet->directory;
    auto_free char *own = image_entry_name(host, choice->tenant, image->name);
    auto_free char *shared = image_entry_name(host, NULL, image->name);
    const char *top = image_top(image);
    const cJSON *layer;

    if (!image->snapshot_layers &&
        (directory_get(directory, KIND_IMAGE, own) || directory_get(directory, KIND_IMAGE, shared)))
        return true;
    if (strcmp(host, choice->fleet->host) == 0 &&
        fleet_has_layers(choice->fleet, choice->tenant, image))
        return true;
    cJSON_ArrayForEach (layer, json_get(entry, "layers"))
        if (strcmp(layer->valuestring, top) == 0)
            return true;

    /* It is new, and its maker has not said so yet. */
    const cJSON *upload = directory_get(directory, KIND_LAYER, top);
    return !json_is_true(upload, "stored") && json_text_is(upload, "host", host);
}

/* The same on every host, and no host's coming or going moves the others' words. */
static uint64_t lot_of(const struct fleet *fleet, const char *word, const char *host)
{
    const struct secret hash =
        secret_derive(&directory_secret(fleet->directory)->secret, host, span_of(word));
    uint64_t lot;

    memcpy(&lot, hash.bytes, sizeof lot);
    return lot;
}

static uint64_t room_on(const struct fleet *fleet, const char *host, const cJSON *entry)
{
    const struct tally *tally = map_get(&fleet->tallies, host);
    uint64_t slots = json_get_count(entry, "slots", 0), awake = tally ? tally->awake : 0;

    if (strcmp(host, fleet->host) == 0)
        return registry_room(fleet->registry);
    return slots > awake ? slots - awake : 0;
}

static void consider(const char *host, const cJSON *entry, void *context)
{
    struct choice *choice = context;
    const struct fleet *fleet = choice->fleet;
    bool is_self = strcmp(host, fleet->host) == 0;
    uint64_t room = choice->needs_room ? room_on(fleet, host, entry) : 1;

    if (!room || (is_self ? fleet->is_draining : json_is_true(entry, "draining")))
        return;

    const uint64_t rank[] = {choice->image && has_layers(choice, host, entry),
                             choice->word ? lot_of(fleet, choice->word, host) : is_self, room};
    size_t place = 0;
    while (place + 1 < COUNT(rank) && rank[place] == choice->rank[place])
        place++;
    if (rank[place] > choice->rank[place]) {
        choice->host = host;
        memcpy(choice->rank, rank, sizeof rank);
    }
}

const char *hosts_choose(const struct fleet *fleet, const char *word)
{
    struct choice choice = {.fleet = fleet, .word = word};

    directory_each(fleet->directory, KIND_HOST, consider, &choice);
    return choice.host;
}

bool hosts_choose_self(const struct fleet *fleet, const char *word)
{
    return strcmp(hosts_choose(fleet, word) ?: fleet->host, fleet->host) == 0;
}

bool fleet_place(const struct fleet *fleet, const char *tenant, const struct sandbox_needs *needs,
                 const char *name, struct peer *peer)
{
    auto_json cJSON *volumes = cJSON_CreateArray();
    struct choice choice = {fleet, name, tenant, needs->image.layers.count ? &needs->image : NULL,
                            .needs_room = true};

    for (size_t i = 0; i < needs->volumes.count; i++)
        volumes_add_id(fleet, tenant, needs->volumes.items[i], volumes);
    choice.host = volumes_choose_host(fleet, volumes);
    if (!choice.host)
        directory_each(fleet->directory, KIND_HOST, consider, &choice);
    if (!choice.host || strcmp(choice.host, fleet->host) == 0)
        return false;
    *peer = (struct peer){choice.host, host_label(fleet, choice.host)};
    return true;
}

static char *token_for(const struct keyring_key *key, const char *host, uint64_t time,
                       const char *request)
{
    auto_free char *text = mem_printf("%s %" PRIu64 " %s", host, time, request);
    const struct secret mac = secret_derive(&key->secret, "request", span_of(text));

    return mem_printf("%" PRIu64 ".%s", time, secret_hex(mac).hex);
}

char *fleet_vouch(const struct fleet *fleet, const char *host, const char *request)
{
    return token_for(directory_secret(fleet->directory), host, clock_wall_ms(), request);
}

bool fleet_is_vouched_for(const struct fleet *fleet, const char *token, const char *request)
{
    const uint64_t time = strtoull(token, NULL, 10), now = clock_wall_ms();
    const struct keyring *ring = &fleet->directory->keys;

    if (fleet_is_lone_host(fleet) || (time > now ? time - now : now - time) >= TOKEN_LIFE_MS)
        return false;
    for (size_t i = 0; i < ring->count; i++) {
        auto_free char *expected = token_for(&ring->keys[i], fleet->host, time, request);

        if (strlen(token) == strlen(expected) && crypto_equal(token, expected, strlen(token)))
            return true;
    }
    return false;
}

static struct secret tls_secret(const struct keyring_key *key, const char *host)
{
    return secret_derive(&key->secret, "tls", span_of(host));
}

struct keyring_key fleet_secret_for(const struct fleet *fleet, const char *host)
{
    struct keyring_key key = *directory_secret(fleet->directory);

    key.secret = tls_secret(&key, host);
    return key;
}

bool fleet_own_secret(const struct fleet *fleet, const char *name, struct secret *secret)
{
    const struct keyring_key *key = keyring_find(&fleet->directory->keys, name);

    if (key)
        *secret = tls_secret(key, fleet->host);
    return key != NULL;
}

const char *fleet_own_url(const struct fleet *fleet)
{
    return fleet->settings.advertise;
}

const char *fleet_roots(const struct fleet *fleet)
{
    return fleet->settings.trusted;
}
