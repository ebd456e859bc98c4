#include "http.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>

#include "base/io.h"
#include "protocol/fetch.h"

#define MAX_REDIRECTS 5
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

/* Each address is judged as it is dialled, so a name cannot give another in between. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *to)
{
    struct http *http = context;
    struct address address;

    if (!address_from_socket(&to->addr, &address))
        return CURL_SOCKET_BAD;

    const struct verdict verdict =
        network_judge_address(http->network, &http->host, http->port, &address,
                              address_is_own(&address) ? ADDRESS_OWN : ADDRESS_FOREIGN);
    if (verdict.allowed)
        return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
    http->verdict = verdict;
    return CURL_SOCKET_BAD;
}

int http_open(struct http *http, struct err *e)
{
    auto_buf struct buf roots = {0};
    CURL *curl = http->curl = curl_easy_init();

    if (!curl)
        return err_set(e, ENOMEM, "cannot start libcurl");
    if (io_read_all(FETCH_FD_AUTHORITIES, MAX_AUTHORITIES, &roots) < 0)
        return err_sys(e, "read the file of --ca-file");

    struct curl_blob blob = {roots.data, roots.size, CURL_BLOB_COPY};
    if (roots.size) {
        curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (http->network) {
        curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
        curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, http);
    }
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

static int refuse(const struct http *http, const char *server, struct err *e)
{
    return err_set(e, EPERM, "%.200s is refused: %s; a policy's \"network\" can allow it", server,
                   http->verdict.rule);
}

static int check_server(struct http *http, const char *server, struct err *e)
{
    if (!server || !(strncmp(server, "https:", 6) == 0 ||
                     (http->allows_plain && strncmp(server, "http:", 5) == 0)))
        return err_set(e, EPERM, "the %s points to %.200s, and only https is followed",
                       http->network ? "URL" : "registry",
                       server ? server : "something that is no web address");
    if (!http->network)
        return 0;
    if (host_parse_authority(span_of(strstr(server, "://") + 3), &http->host, &http->port, e) < 0)
        return -1;
    http->verdict = network_judge_connection(http->network, &http->host, http->port);
    return http->verdict.allowed ? 0 : refuse(http, server, e);
}

static int explain(const struct http *http, const char *server, CURLcode result, struct err *e)
{
    const char *reason = *http->reason ? http->reason : curl_easy_strerror(result);

    if (http->network && !http->verdict.allowed)
        return refuse(http, server, e);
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

static int get_once(struct http *http, const struct http_request *request, const char *url,
                    const char *server, struct http_reply *reply, struct err *e)
{
    struct transfer transfer = {http->curl, request->sink, reply, .known = request->sink->size};
    auto_free char *range = transfer.known ? mem_printf("%" PRIu64 "-", transfer.known) : NULL;
    struct curl_slist *headers = add_header(NULL, "Accept", request->accept);

    if (!reply->is_foreign)
        headers = add_header(headers, "Authorization", request->authorization);
    buf_free(&reply->complaint);
    curl_easy_setopt(http->curl, CURLOPT_URL, url);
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

int http_get(struct http *http, const struct http_request *request, struct http_reply *reply,
             struct err *e)
{
    auto_free char *home = server_of(request->url);
    auto_free char *url = mem_strdup(request->url);

    reply->is_foreign = false;
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        auto_free char *server = server_of(url);
        char *next = NULL;

        if (check_server(http, server, e) < 0)
            return -1;
        /* Once foreign, always: a stranger could aim the credentials at any registry path. */
        reply->is_foreign |= strcasecmp(server, home) != 0;
        if (get_once(http, request, url, server, reply, e) < 0)
            return -1;
        curl_easy_getinfo(http->curl, CURLINFO_REDIRECT_URL, &next);
        if (!next)
            return 0;
        mem_replace(&url, next);
    }
    return err_set(e, ELOOP, "%s redirects more than %d times in a row", home, MAX_REDIRECTS);
}

const char *http_header(const struct http *http, const char *name, size_t index)
{
    struct curl_header *header;

    return curl_easy_header(http->curl, name, index, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : NULL;
}
