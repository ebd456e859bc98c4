#include "seal.h"

#include <nettle/gcm.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <sys/random.h>

#include "base64.h"

#define HEAD_SIZE (1 + 16)
#define MAX_LATER_FORMAT 31 /* a larger number is somebody else's text */

struct secret secret_derive(const struct secret *secret, const char *purpose, struct span detail)
{
    struct hmac_sha256_ctx hash;
    struct secret derived;

    hmac_sha256_set_key(&hash, sizeof secret->bytes, secret->bytes);
    hmac_sha256_update(&hash, strlen(purpose) + 1, (const uint8_t *)purpose);
    hmac_sha256_update(&hash, detail.size, (const uint8_t *)detail.data);
    hmac_sha256_digest(&hash, sizeof derived.bytes, derived.bytes);
    return derived;
}

/* Each value has a key of its own, so the nonce can be constant. */
static void begin(struct gcm_aes256_ctx *cipher, const struct secret *secret, const char *key,
                  const char *head)
{
    auto_free char *purpose = mem_printf("seal %s", key);
    const struct secret own = secret_derive(secret, purpose, (struct span){head, HEAD_SIZE});

    gcm_aes256_set_key(cipher, own.bytes);
    gcm_aes256_set_iv(cipher, GCM_IV_SIZE, (const uint8_t[GCM_IV_SIZE]){0});
}

char *seal(const struct secret *secret, const char *key, const cJSON *value)
{
    char head[HEAD_SIZE] = {SEAL_FORMAT};
    uint8_t tag[GCM_DIGEST_SIZE];
    struct gcm_aes256_ctx cipher;
    auto_buf struct buf bytes = {0};
    struct buf text = {0};

    if (getrandom(head + 1, HEAD_SIZE - 1, 0) != HEAD_SIZE - 1)
        abort();
    buf_add(&bytes, head, sizeof head);
    json_print(&bytes, value, false);

    uint8_t *body = (uint8_t *)bytes.data + HEAD_SIZE;
    begin(&cipher, secret, key, head);
    gcm_aes256_encrypt(&cipher, bytes.size - HEAD_SIZE, body, body);
    gcm_aes256_digest(&cipher, sizeof tag, tag);
    buf_add(&bytes, tag, sizeof tag);
    base64_encode(buf_span(&bytes), &text);
    return text.data;
}

cJSON *unseal(const struct secret *secret, const char *key, const char *sealed, struct err *e)
{
    uint8_t tag[GCM_DIGEST_SIZE];
    struct gcm_aes256_ctx cipher;
    auto_buf struct buf bytes = {0};

    if (base64_decode(sealed, &bytes) == 0 && bytes.size >= HEAD_SIZE + sizeof tag) {
        const size_t size = bytes.size - HEAD_SIZE - sizeof tag;
        uint8_t *body = (uint8_t *)bytes.data + HEAD_SIZE;

        if (*bytes.data > SEAL_FORMAT && *bytes.data <= MAX_LATER_FORMAT) {
            err_set(e, EPROTO,
                    "the directory's entry %.200s has format %d, and this sandboxd reads format "
                    "%d; install the release that wrote it",
                    key, *bytes.data, SEAL_FORMAT);
            return NULL;
        }
        begin(&cipher, secret, key, bytes.data);
        gcm_aes256_decrypt(&cipher, size, body, body);
        gcm_aes256_digest(&cipher, sizeof tag, tag);
        if (memeql_sec(tag, body + size, sizeof tag))
            return json_parse((struct span){(const char *)body, size}, JSON_STRICT, e);
    }
    err_set(e, EKEYREJECTED,
            "the directory's entry %.200s was not written with this host's key; put the key that "
            "it was written with in \"key_file\"",
            key);
    return NULL;
}
