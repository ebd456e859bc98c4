#include "http.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>

#include "base/io.h"
#include "base/text.h"
#include "protocol/fetch.h"

#define MAX_REDIRECTS 5
#define MAX_TRIES 5
#define FIRST_PAUSE_MS 250
#define LONGEST_PAUSE_SECONDS 60
#define MAX_COMPLAINT (64 * KiB)
#define MAX_AUTHORITIES (16 * MiB)
#define CONNECT_TIMEOUT_SECONDS 30L
#define STALL_SECONDS 60L
#define STALL_BYTES_PER_SECOND 100L

struct transfer {
    CURL *curl;
    struct sink *sink;
    struct http_reply *reply;
    uint64_t known; /* bytes at the start that the sink has already */
    bool overflowed;
    struct err failure;
};

static void note_status(CURL *curl, struct http_reply *reply)
{
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    reply->succeeded = reply->status == 200 || reply->status == 206;
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    struct http_reply *reply = transfer->reply;

    note_status(transfer->curl, reply);
    if (!reply->succeeded) {
        buf_add(&reply->complaint, data, size);
        transfer->overflowed = reply->complaint.size > MAX_COMPLAINT;
        return transfer->overflowed ? 0 : size;
    }

    /* A server may ignore a range, and start again. */
    size_t skipped = reply->status == 200 ? MIN(size, transfer->known) : 0;
    transfer->known -= skipped;
    return sink_add(transfer->sink, data + skipped, size - skipped, &transfer->failure) < 0 ? 0
                                                                                            : size;
}

static int is_unwanted(void *context, curl_off_t down_total, curl_off_t down, curl_off_t up_total,
                       curl_off_t up)
{
    return poll(&(struct pollfd){FETCH_FD_SOCKET, POLLRDHUP, 0}, 1, 0) > 0;
}

/* Those of the command take the place of the system's. The operator's come on top of either. */
static int choose_roots(CURL *curl, const struct buf *further, struct err *e)
{
    const char *system = curl_version_info(CURLVERSION_NOW)->cainfo;
    auto_buf struct buf roots = {0};

    if (io_read_all(FETCH_FD_AUTHORITIES, MAX_AUTHORITIES, &roots) < 0)
        return err_sys(e, "read the certificates to trust");
    if (!roots.size && !further->size)
        return 0;
    if (!roots.size && system)
        io_read_file(AT_FDCWD, system, MAX_AUTHORITIES, &roots);
    buf_printf(&roots, "\n%s\n", buf_text(further));

    struct curl_blob blob = {roots.data, roots.size, CURL_BLOB_COPY};
    curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    return 0;
}

int http_open(struct http *http, struct err *e)
{
    auto_buf struct buf trusted = {0};
    CURL *curl = http->curl = curl_easy_init();

    if (!curl)
        return err_set(e, ENOMEM, "cannot start libcurl");
    if (reach_open(curl, &http->reach, &trusted, e) < 0 || choose_roots(curl, &trusted, e) < 0)
        return -1;
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_DISALLOW_USERNAME_IN_URL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "sandboxd/" SANDBOXD_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(256 * KiB));
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, STALL_BYTES_PER_SECOND);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->reason);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_unwanted);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    return 0;
}

void http_close(struct http *http)
{
    curl_easy_cleanup(http->curl);
    reach_close(http->reach);
}

void http_reply_clear(struct http_reply *reply)
{
    buf_free(&reply->complaint);
    mem_replace(&reply->url, NULL);
}

/* "SCHEME://HOST:PORT", or NULL. Messages name only this, since a query may hold a signature. */
static char *server_of(const char *url)
{
    CURLU *parsed = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL, *server = NULL;

    if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
        curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
        curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
        curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK)
        server = mem_printf("%s://%s:%s", scheme, host, port);
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return server;
}

static char *target_of(const char *url)
{
    CURLU *parsed = curl_url();
    char *path = NULL, *query = NULL;

    curl_url_set(parsed, CURLUPART_URL, url, 0);
    curl_url_get(parsed, CURLUPART_PATH, &path, 0);
    curl_url_get(parsed, CURLUPART_QUERY, &query, 0);

    char *target = mem_printf("%s%s%s", path ?: "/", query ? "?" : "", query ?: "");
    curl_free(path);
    curl_free(query);
    curl_url_cleanup(parsed);
    return target;
}

static int check_url(struct http *http, const struct http_request *request, const char *url,
                     const char *server, struct err *e)
{
    auto_free char *target = target_of(url);

    if (!server || !(text_starts_with(server, "https:") ||
                     (http->allows_plain && text_starts_with(server, "http:"))))
        return err_set(e, EPERM, "it points to %.200s, and only https is followed",
                       server ?: "something that is no web address");
    return http->reach ? reach_check(http->reach, server, request->form ? "POST" : "GET", target, e)
                       : 0;
}

static int explain(const struct http *http, const char *server, CURLcode result, struct err *e)
{
    /* libcurl quotes a proxy's URL that it cannot use, password and all. */
    const char *reason = *http->reason && result != CURLE_COULDNT_RESOLVE_PROXY
                             ? http->reason
                             : curl_easy_strerror(result);

    if (http->reach && reach_explain(http->reach, server, e) < 0)
        return -1;
    switch (result) {
    case CURLE_PEER_FAILED_VERIFICATION:
        return err_set(e, EACCES, "%s: %s; --ca-file can name a certificate to trust", server,
                       reason);
    case CURLE_SSL_CONNECT_ERROR:
        return err_set(e, HTTP_NOT_TLS,
                       "%s: %s; if the registry has no TLS, start the reference with http://",
                       server, reason);
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_HTTP2_STREAM:
    case CURLE_OPERATION_TIMEDOUT:
        return err_set(e, HTTP_BROKEN_OFF, "%s: %s; try again", server, reason);
    default:
        return err_set(e, EIO, "%s: %s; check the address and the network", server, reason);
    }
}

static struct curl_slist *add_header(struct curl_slist *list, const char *name, const char *value)
{
    auto_free char *line = value ? mem_printf("%s: %s", name, value) : NULL;

    return line ? curl_slist_append(list, line) : list;
}

static int ask_once(struct http *http, const struct http_request *request, const char *url,
                    const char *server, struct http_reply *reply, struct err *e)
{
    struct transfer transfer = {http->curl, request->sink, reply, .known = request->sink->size};
    auto_free char *range = transfer.known ? mem_printf("%" PRIu64 "-", transfer.known) : NULL;
    struct curl_slist *headers = add_header(NULL, "Accept", request->accept);

    if (!reply->is_foreign)
        headers = add_header(headers, "Authorization", request->authorization);
    buf_free(&reply->complaint);
    curl_easy_setopt(http->curl, CURLOPT_URL, url);
    if (request->form)
        curl_easy_setopt(http->curl, CURLOPT_POSTFIELDS, request->form);
    else
        curl_easy_setopt(http->curl, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(http->curl, CURLOPT_RANGE, range);
    curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(http->curl, CURLOPT_WRITEDATA, &transfer);

    CURLcode result = curl_easy_perform(http->curl);
    curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(headers);
    note_status(http->curl, reply);
    if (transfer.failure.code) {
        *e = transfer.failure;
        return -1;
    }
    return result == CURLE_OK || transfer.overflowed ? 0 : explain(http, server, result, e);
}

static int follow(struct http *http, const struct http_request *request, struct http_reply *reply,
                  struct err *e)
{
    auto_free char *home = server_of(request->url);

    mem_replace(&reply->url, request->url);
    reply->is_foreign = false;
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        auto_free char *server = server_of(reply->url);
        char *next = NULL;

        if (check_url(http, request, reply->url, server, e) < 0)
            return -1;
        /* Once foreign, always: a stranger could aim the credentials at any registry path. */
        reply->is_foreign |= strcasecmp(server, home) != 0;
        if (ask_once(http, request, reply->url, server, reply, e) < 0)
            return -1;
        curl_easy_getinfo(http->curl, CURLINFO_REDIRECT_URL, &next);
        if (!next || request->form)
            return 0;
        mem_replace(&reply->url, next);
    }
    return err_set(e, ELOOP, "%s redirects more than %d times in a row", home, MAX_REDIRECTS);
}

/* False if trying again is of no use, or the wait would be too long. */
static bool await_turn(const struct http *http, long status, int tries)
{
    curl_off_t seconds = 0;

    curl_easy_getinfo(http->curl, CURLINFO_RETRY_AFTER, &seconds);
    if ((status != 408 && status != 429 && status != 500 && (status < 502 || status > 504)) ||
        tries == MAX_TRIES || seconds > LONGEST_PAUSE_SECONDS)
        return false;
    return poll(&(struct pollfd){FETCH_FD_SOCKET, POLLRDHUP, 0}, 1,
                seconds > 0 ? (int)seconds * 1000 : FIRST_PAUSE_MS << (tries - 1)) == 0;
}

int http_ask(struct http *http, const struct http_request *request, struct http_reply *reply,
             struct err *e)
{
    for (int tries = 1; follow(http, request, reply, e) == 0; tries++)
        if (!await_turn(http, reply->status, tries))
            return 0;
    return -1;
}

const char *http_header(const struct http *http, const char *name, size_t index)
{
    struct curl_header *header;

    return curl_easy_header(http->curl, name, index, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : NULL;
}
