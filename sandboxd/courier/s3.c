#include "s3.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <unistd.h>

#include "text.h"
#include "xml.h"

#define CONNECT_SECONDS 5L
#define SILENCE_SECONDS 20L
#define RETRY_US 200000U

struct call {
    const struct s3_request *request;
    CURL *easy;
    struct buf body;
    struct err refusal; /* of this side's */
};

void s3_open(struct s3 *s3, struct wire_frame *settings)
{
    const char *url = wire_get_text(settings), *region = wire_get_text(settings);
    const char *roots = wire_get_text(settings);
    const char *host = strstr(url, "//") ? strstr(url, "//") + 2 : url;
    const char *bucket = strchrnul(host, '/'),
               *rest = *bucket ? strchrnul(bucket + 1, '/') : bucket;
    auto_free char *signing = mem_printf("aws:amz:%s:s3", region);
    CURL *easy = s3->easy = curl_easy_init();

    if (!easy)
        abort();
    s3->bucket = mem_copy(url, (size_t)(rest - url));
    s3->prefix = *rest ? mem_printf("%s/", rest + 1) : mem_strdup("");
    curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, signing);
    curl_easy_setopt(easy, CURLOPT_USERNAME, wire_get_text(settings));
    curl_easy_setopt(easy, CURLOPT_PASSWORD, wire_get_text(settings));
    s3->session_token = mem_strdup(wire_get_text(settings));
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, SILENCE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)CHUNK_SIZE);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    if (*roots)
        curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB,
                         (&(struct curl_blob){(char *)roots, strlen(roots), CURL_BLOB_COPY}));
}

void s3_add_query(struct buf *query, const char *name, const char *value)
{
    char *escaped = curl_easy_escape(NULL, value, 0);

    buf_printf(query, "%s%s=%s", query->size ? "&" : "", name, escaped ?: "");
    curl_free(escaped);
}

static long status_of(CURL *easy)
{
    long status = 0;

    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    struct call *call = context;
    const struct s3_request *request = call->request;

    if (request->range && status_of(call->easy) == 206)
        return request->take(request->context, (struct span){bytes, size}, &call->refusal) < 0
                   ? 0
                   : size;
    if (call->body.size + size > COURIER_MAX_FRAME) {
        err_set(&call->refusal, OBJECT_CORRUPT, "the store's object %s is too large",
                request->name ?: "list");
        return 0;
    }
    buf_add(&call->body, bytes, size);
    return size;
}

static struct curl_slist *headers_for(const struct s3 *s3, struct span body)
{
    char digits[2 * SHA256_DIGEST_SIZE + 1] = "";
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct sha256_ctx hash;

    sha256_init(&hash);
    sha256_update(&hash, body.size, (const uint8_t *)(body.data ?: ""));
    sha256_digest(&hash, sizeof digest, digest);
    base16_encode_update(digits, sizeof digest, digest);

    auto_free char *content = mem_printf("x-amz-content-sha256: %s", digits);
    auto_free char *token = mem_printf("x-amz-security-token: %s", s3->session_token);
    struct curl_slist *headers = curl_slist_append(NULL, content);
    headers = curl_slist_append(headers, "Content-Type: application/octet-stream");
    return *s3->session_token ? curl_slist_append(headers, token) : headers;
}

static int explain(const struct s3_request *request, long status, struct span body, struct err *e)
{
    auto_free char *code = xml_text(body, "Error", "Code");
    auto_buf struct buf said = {0};

    text_add_printable(&said, span_of(code ?: ""));
    if (status == 404 && request->name && strcmp(buf_text(&said), "NoSuchBucket") != 0)
        return err_set(e, OBJECT_MISSING, "the store has no object %s", request->name);
    if (status == 416)
        return err_set(e, OBJECT_CORRUPT, "the store's object %s is cut short", request->name);
    err_set(e, STORE_UNAVAILABLE, "the store answers %s %s with %ld %.60s", request->method,
            request->name ?: "on its bucket", status, buf_text(&said));
    if (status == 403)
        return err_remedy(e, "check the AWS keys, what they may do, \"region\" and the clock");
    return status == 404 ? err_remedy(e, "make the bucket, or mend \"store.url\"") : -1;
}

static int attempt(struct call *call, struct err *e)
{
    const struct s3_request *request = call->request;
    char error[CURL_ERROR_SIZE] = "";

    buf_free(&call->body);
    curl_easy_setopt(call->easy, CURLOPT_ERRORBUFFER, error);

    CURLcode result = curl_easy_perform(call->easy);
    long status = status_of(call->easy);
    curl_easy_setopt(call->easy, CURLOPT_ERRORBUFFER, NULL);
    if (call->refusal.code)
        return *e = call->refusal, -1;
    if (result != CURLE_OK)
        return err_set(e, STORE_UNAVAILABLE, "cannot reach the store: %s",
                       *error ? error : curl_easy_strerror(result));

    /* The end of an upload can fail after its status has been sent. */
    auto_free char *late = strcmp(request->method, "POST") == 0
                               ? xml_text(buf_span(&call->body), "Error", "Code")
                               : NULL;
    if (status / 100 != 2 || late || (request->range && status != 206))
        return explain(request, status, buf_span(&call->body), e);
    return 0;
}

void s3_pause(unsigned attempt)
{
    usleep(RETRY_US * attempt);
}

int s3_call(struct s3 *s3, const struct s3_request *request, struct buf *reply, struct err *e)
{
    auto_free char *url =
        mem_printf("%s/%s%s%s%s", s3->bucket, request->name ? s3->prefix : "", request->name ?: "",
                   request->query ? "?" : "", request->query ?: "");
    struct curl_slist *headers = headers_for(s3, request->body);
    struct call call = {.request = request, .easy = s3->easy};
    int result;

    curl_easy_setopt(s3->easy, CURLOPT_URL, url);
    curl_easy_setopt(s3->easy, CURLOPT_HTTPGET, 1L);
    if (*request->method == 'P') {
        curl_easy_setopt(s3->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(s3->easy, CURLOPT_POSTFIELDS, request->body.data ?: "");
    }
    curl_easy_setopt(s3->easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(s3->easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(s3->easy, CURLOPT_RANGE, request->range);
    curl_easy_setopt(s3->easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(s3->easy, CURLOPT_WRITEDATA, &call);
    for (unsigned count = 1; (result = attempt(&call, e)) < 0; count++) {
        if (e->code != STORE_UNAVAILABLE || status_of(s3->easy) / 100 == 4 || request->range ||
            count == S3_ATTEMPTS)
            break;
        s3_pause(count);
    }
    curl_slist_free_all(headers);
    if (reply)
        *reply = buf_take(&call.body);
    buf_free(&call.body);
    return result;
}

const char *s3_etag(const struct s3 *s3)
{
    struct curl_header *header;

    return curl_easy_header(s3->easy, "ETag", 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : "";
}

int s3_misspoke(const char *name, struct err *e)
{
    return err_set(e, STORE_UNAVAILABLE,
                   "the store's answer about %s is not S3's; check \"store.url\"", name);
}
