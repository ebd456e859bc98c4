#include "transfers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "tenant/tenant.h"

#define FORMAT 1
#define MEMBER "sandboxd-snapshot.json"
#define MAX_TRANSFERS 8
#define PIPE_SIZE MiB

/* The fields of a ustar header. */
enum {
    TAR_MODE = 100,
    TAR_UID = 108,
    TAR_GID = 116,
    TAR_SIZE = 124,
    TAR_TIME = 136,
    TAR_CHECKSUM = 148,
    TAR_TYPE = 156,
    TAR_MAGIC = 257,
    TAR_VERSION = 263,
    TAR_BLOCK = 512,
};

static void write_header(char header[TAR_BLOCK])
{
    unsigned sum = 0;

    memset(header, 0, TAR_BLOCK);
    memcpy(header, MEMBER, sizeof MEMBER);
    snprintf(header + TAR_MODE, 8, "%07o", 0644);
    snprintf(header + TAR_UID, 8, "%07o", 0);
    snprintf(header + TAR_GID, 8, "%07o", 0);
    snprintf(header + TAR_SIZE, 12, "%011o", PREAMBLE_SIZE - TAR_BLOCK);
    snprintf(header + TAR_TIME, 12, "%011o", 0);
    memset(header + TAR_CHECKSUM, ' ', 8);
    header[TAR_TYPE] = '0';
    memcpy(header + TAR_MAGIC, "ustar", sizeof "ustar");
    memset(header + TAR_VERSION, '0', 2);
    for (size_t i = 0; i < TAR_BLOCK; i++)
        sum += (unsigned char)header[i];
    snprintf(header + TAR_CHECKSUM, 7, "%06o", sum & 0777777);
}

/* An image with no digest is known to be the same only on the host that made it. */
static const char *identity_of(const struct image *image)
{
    return image->digest ? image->digest : image->id;
}

void preamble_write(const struct image *image, char preamble[PREAMBLE_SIZE])
{
    auto_json cJSON *json = cJSON_CreateObject();

    json_set_count(json, "format", FORMAT);
    json_set_text(json, "image", image->name);
    json_set_text(json, "image_digest", identity_of(image));

    auto_free char *text = json_to_text(json);
    write_header(preamble);
    snprintf(preamble + TAR_BLOCK, PREAMBLE_SIZE - TAR_BLOCK, "%-*s", PREAMBLE_SIZE - TAR_BLOCK - 1,
             text);
    preamble[PREAMBLE_SIZE - 1] = '\n';
}

static cJSON *parse_preamble(struct span preamble)
{
    char header[TAR_BLOCK];

    write_header(header);
    if (preamble.size < PREAMBLE_SIZE || memcmp(preamble.data, header, TAR_BLOCK) != 0)
        return NULL;
    return json_parse((struct span){preamble.data + TAR_BLOCK, PREAMBLE_SIZE - TAR_BLOCK},
                      JSON_STRICT, &(struct err){0});
}

int preamble_find_image(struct span preamble, const struct snapshots *snapshots, const char *tenant,
                        bool is_root, const char *name, struct image *image, struct err *e)
{
    auto_json cJSON *json = parse_preamble(preamble);
    const char *made_on = json_get_text(json, "image");
    const char *digest = json_get_text(json, "image_digest");
    uint64_t format = json_get_count(json, "format", 0);

    if (format > FORMAT)
        return err_set(e, EINVAL,
                       "the archive has format %" PRIu64 ", and this sandboxd knows only format "
                       "%d; upgrade sandboxd",
                       format, FORMAT);
    if (format != FORMAT || !made_on || !digest)
        return err_set(e, EINVAL,
                       "this is no snapshot; give what `sandboxd snapshot export` wrote, "
                       "decompressed if it has been compressed since");
    if (snapshots->registry->hooks->load_image(tenant, name ? name : made_on, image, e) < 0 ||
        (!is_root && tenants_check_image(snapshots->pins.tenants, tenant, image, e) < 0)) {
        image_free(image);
        return err_wrap(e, "the snapshot needs the image \"%.63s\" (%.100s)", made_on, digest);
    }
    if (strcmp(identity_of(image), digest) == 0)
        return 0;
    err_set(e, EBUSY,
            "the snapshot needs the image \"%.63s\" (%.100s), and \"%s\" here is a different one "
            "(%s); add the right one, and name it with --image",
            made_on, digest, image->name, identity_of(image));
    image_free(image);
    return -1;
}

int transfer_admit(struct snapshots *snapshots, const char *tenant, struct err *e)
{
    unsigned *count = map_get(&snapshots->transfers, tenant);

    if (!count) {
        count = mem_new(unsigned);
        map_put(&snapshots->transfers, tenant, count);
    }
    if (*count == MAX_TRANSFERS)
        return err_set(e, TENANT_FULL,
                       "a tenant may have %d exports, diffs, imports and migrations under way; "
                       "wait for one to end",
                       MAX_TRANSFERS);
    ++*count;
    return 0;
}

void transfer_leave(struct snapshots *snapshots, const char *tenant)
{
    unsigned *count = map_get(&snapshots->transfers, tenant);

    if (--*count == 0)
        free(map_remove(&snapshots->transfers, tenant));
}

int transfer_pipe(int ends[2], int ours, struct err *e)
{
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(e, "make a pipe");
    fcntl(ends[ours], F_SETFL, O_NONBLOCK);
    /* Where that is refused, it is only slower. */
    fcntl(ends[ours], F_SETPIPE_SZ, (int)PIPE_SIZE);
    return 0;
}
