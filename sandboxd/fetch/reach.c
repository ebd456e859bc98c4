#include "reach.h"

#include <netdb.h>

#include "base/io.h"
#include "base/text.h"
#include "protocol/fetch.h"
#include "rules/inject.h"
#include "settings/gateway.h"

struct reach {
    struct network network;
    struct gateway_settings gateway;
    CURL *curl;
    struct curl_slist *fixed; /* the address that the operator has given for `host`, if any */
    struct address fixed_address;
    /* Of the request that is under way. */
    struct host host;
    uint16_t port;
    struct verdict verdict;
};

static bool may_dial(struct reach *reach, const struct sockaddr *to)
{
    struct address address;

    if (!address_from_socket(to, &address))
        return false;

    bool is_fixed = reach->fixed && address_in_range(&address, &reach->fixed_address, 128);
    const struct verdict verdict =
        network_judge_address(&reach->network, &reach->host, reach->port, &address,
                              is_fixed                   ? ADDRESS_FIXED
                              : address_is_own(&address) ? ADDRESS_OWN
                                                         : ADDRESS_FOREIGN);
    if (!verdict.allowed)
        reach->verdict = verdict;
    return verdict.allowed;
}

/* Each address is judged as it is dialled, so a name cannot give another in between. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *to)
{
    struct reach *reach = context;

    return reach->gateway.proxy || may_dial(reach, &to->addr)
               ? socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol)
               : CURL_SOCKET_BAD;
}

int reach_open(CURL *curl, struct reach **opened, struct buf *trusted, struct err *e)
{
    auto_buf struct buf text = {0};

    if (io_read_all(FETCH_FD_REACH, 2 * GATEWAY_MAX_SETTINGS, &text) < 0)
        return err_sys(e, "read the policy");
    if (!text.size)
        return 0;

    auto_json cJSON *json = json_parse(buf_span(&text), JSON_STRICT, e);
    struct reach *reach = *opened = mem_new(struct reach);
    if (!json || network_amend(&reach->network, json_get(json, "network"), e) < 0)
        return -1;
    gateway_settings_from_json(json_get(json, "gateway"), &reach->gateway);
    buf_add_text(trusted, reach->gateway.trusted ?: "");
    reach->curl = curl;
    curl_easy_setopt(curl, CURLOPT_PROXY, reach->gateway.proxy ?: "");
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
    curl_easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, reach);
    return 0;
}

void reach_close(struct reach *reach)
{
    if (!reach)
        return;
    network_free(&reach->network);
    gateway_settings_free(&reach->gateway);
    curl_slist_free_all(reach->fixed);
    free(reach);
}

static void judge_request(struct reach *reach, const char *server, const char *method,
                          const char *target)
{
    auto_free char *head =
        mem_printf("%s %s HTTP/1.1\r\nHost: %s\r\n\r\n", method, target, strstr(server, "://") + 3);
    struct http_request request = {0};

    if (!network_next_rule(&reach->network, NULL, &reach->host, NULL, reach->port))
        return;
    if (http_request_parse(span_of(head), &request, &(struct err){0}) <= 0)
        reach->verdict = verdict_of(false, "its rules cannot judge such a URL");
    else
        reach->verdict = inject_judge(
            &(struct outbound){&request, &reach->network, &reach->host, .port = reach->port,
                               .is_tls = text_starts_with(server, "https:")});
    http_request_free(&request);
}

static void judge_fixed_address(struct reach *reach)
{
    const struct strings *hosts = &reach->gateway.hosts;
    struct host known;

    for (size_t i = 0; i + 1 < hosts->count && !reach->fixed; i += 2) {
        if (strcmp(hosts->items[i], reach->host.text) != 0 ||
            host_parse(span_of(hosts->items[i + 1]), &known, &(struct err){0}) < 0)
            continue;

        auto_free char *address = host_authority(&known, 0);
        auto_free char *entry = mem_printf("%s:%u:%s", reach->host.text, reach->port, address);
        reach->fixed_address = known.address;
        reach->fixed = curl_slist_append(NULL, entry);
        reach->verdict = network_judge_address(&reach->network, &reach->host, reach->port,
                                               &known.address, ADDRESS_FIXED);
    }
}

/* A proxy is given the name and may choose any address, or know one that this host does not. */
static void judge_all_addresses(struct reach *reach)
{
    struct addrinfo *found = NULL;

    if (getaddrinfo(reach->host.text, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found))
        return;
    for (const struct addrinfo *it = found; it; it = it->ai_next)
        may_dial(reach, it->ai_addr);
    freeaddrinfo(found);
}

int reach_check(struct reach *reach, const char *server, const char *method, const char *target,
                struct err *e)
{
    if (host_parse_authority(span_of(strstr(server, "://") + 3), &reach->host, &reach->port, e) < 0)
        return -1;
    curl_slist_free_all(reach->fixed);
    reach->fixed = NULL;
    reach->verdict = network_judge_connection(&reach->network, &reach->host, reach->port);
    if (reach->verdict.allowed)
        judge_request(reach, server, method, target);
    if (reach->verdict.allowed)
        judge_fixed_address(reach);
    if (reach->verdict.allowed && reach->gateway.proxy && !reach->fixed)
        judge_all_addresses(reach);
    curl_easy_setopt(reach->curl, CURLOPT_RESOLVE, reach->fixed);
    return reach_explain(reach, server, e);
}

int reach_explain(const struct reach *reach, const char *server, struct err *e)
{
    return reach->verdict.allowed
               ? 0
               : err_set(e, EPERM, "%.200s is refused: %s; a policy's \"network\" can allow it",
                         server, reach->verdict.rule);
}
