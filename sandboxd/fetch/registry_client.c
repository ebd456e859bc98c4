#include "registry_client.h"

#include "base/text.h"
#include "challenge.h"
#include "http.h"
#include "protocol/fetch.h"

#define MAX_TOKEN_REPLY (256 * KiB)
#define MAX_BREAKS 3
#define MANIFEST_TYPES                                                                      \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " \
    "application/vnd.docker.distribution.manifest.list.v2+json, "                           \
    "application/vnd.docker.distribution.manifest.v2+json"

struct client {
    struct origin origin;
    struct http http;
    char *host, *repository;
    bool may_lack_tls;
    char *basic;         /* the user's credentials as a header's value, or NULL */
    char *identity;      /* a token that stands for them, or NULL */
    char *authorization; /* what the registry has asked for, or NULL */
};

static char *make_authorization(const char *scheme, const char *secret)
{
    for (const char *at = secret; *at; at++)
        if (*at <= ' ' || *at > '~')
            return NULL;
    return *secret ? mem_printf("%s %s", scheme, secret) : NULL;
}

static int explain(const struct client *client, const struct http_reply *reply, struct err *e)
{
    auto_json cJSON *body = json_parse(buf_span(&reply->complaint), JSON_STRICT, &(struct err){0});
    const char *message = json_get_text(cJSON_GetArrayItem(json_get(body, "errors"), 0), "message");

    err_set(e, EIO, "%s answers %ld%s%.200s%s",
            reply->is_foreign ? "the server that the registry points to" : "the registry",
            reply->status, message ? " (" : "", message ? message : "", message ? ")" : "");
    if (reply->status == 429 || reply->status >= 500)
        return err_remedy(e, "try again later");
    if (reply->is_foreign)
        return -1;
    if (reply->status == 404)
        return err_remedy(e, "check the repository and the tag");
    if (reply->status != 401 && reply->status != 403)
        return -1;
    if (client->basic || client->identity)
        return err_remedy(e, "check the repository, and the user and password for %s",
                          client->host);
    return err_remedy(e,
                      "check the repository, or give --username and a password on standard input");
}

static void add_parameter(struct buf *query, const char *name, const char *value)
{
    buf_printf(query, "%s%s=", query->size ? "&" : "", name);
    text_add_escaped(query, value, URL_PLAIN);
}

static int read_token(const struct buf *body, char **authorization, struct err *e)
{
    auto_json cJSON *json = json_parse(buf_span(body), JSON_STRICT, &(struct err){0});
    const char *token = json_get_text(json, "token");

    if (!token || !*token)
        token = json_get_text(json, "access_token");
    *authorization = make_authorization("Bearer", token ? token : "");
    return *authorization ? 0 : err_set(e, EBADMSG, "the answer holds no usable token");
}

/* A proxy in front of a registry may know the repository by another name. */
static void add_scopes(const struct client *client, const char *challenge, bool is_form,
                       struct buf *query)
{
    auto_free char *named = challenge_get(challenge, "scope");
    auto_strings struct strings scopes = {0};
    auto_buf struct buf joined = {0};

    strings_take(&scopes, mem_printf("repository:%s:pull", client->repository));
    for (char *rest = named, *scope; (scope = strsep(&rest, " "));)
        if (*scope)
            strings_add_once(&scopes, scope);
    for (size_t i = 0; i < scopes.count; i++) {
        buf_printf(&joined, "%s%s", i ? " " : "", scopes.items[i]);
        if (!is_form)
            add_parameter(query, "scope", scopes.items[i]);
    }
    if (is_form)
        add_parameter(query, "scope", joined.data);
}

/* A server that the registry has only pointed to gets nothing of the user's. */
static int get_token(struct client *client, const char *challenge, bool is_foreign,
                     char **authorization, struct err *e)
{
    auto_free char *realm = challenge_get(challenge, "realm");
    auto_free char *service = challenge_get(challenge, "service");
    bool is_form = client->identity && !is_foreign;
    auto_buf struct buf query = {0};
    auto_buf struct buf url = {0};
    auto_buf struct buf body = {0};
    struct sink sink = {.limit = MAX_TOKEN_REPLY, .memory = &body};
    struct http_reply reply = {0};

    buf_add_text(&url, realm ?: "");
    if (service)
        add_parameter(&query, "service", service);
    add_scopes(client, challenge, is_form, &query);
    if (is_form) {
        add_parameter(&query, "client_id", "sandboxd");
        add_parameter(&query, "grant_type", "refresh_token");
        add_parameter(&query, "refresh_token", client->identity);
    } else {
        buf_printf(&url, "%c%s", strchr(buf_text(&url), '?') ? '&' : '?', query.data);
    }
    hasher_start(&sink.hash);

    const struct http_request request = {buf_text(&url),
                                         is_form || is_foreign ? NULL : client->basic,
                                         .sink = &sink, .form = is_form ? query.data : NULL};
    int result = http_ask(&client->http, &request, &reply, e);
    reply.is_foreign |= is_foreign;
    if (result == 0)
        result = reply.succeeded ? read_token(&body, authorization, e) : explain(client, &reply, e);
    http_reply_clear(&reply);
    return result < 0 ? err_wrap(e, "get a token") : 0;
}

/* Answers the challenge in the last reply. `authorization` stays NULL if there is no way to. */
static int authenticate(struct client *client, bool is_foreign, char **authorization, struct err *e)
{
    const char *challenge;
    bool takes_basic = false;

    mem_replace(authorization, NULL);
    for (size_t i = 0; (challenge = http_header(&client->http, "WWW-Authenticate", i)); i++) {
        if (challenge_is(challenge, "Bearer"))
            return get_token(client, challenge, is_foreign, authorization, e);
        takes_basic |= challenge_is(challenge, "Basic");
    }
    if (takes_basic && !is_foreign)
        mem_replace(authorization, client->basic);
    return 0;
}

static int ask_at(struct client *client, const char *url, const char *authorization,
                  const struct part *part, struct sink *sink, struct http_reply *reply,
                  struct err *e)
{
    const struct http_request request = {
        url, authorization, part->kind == PART_MANIFEST ? MANIFEST_TYPES : NULL, .sink = sink};

    return http_ask(&client->http, &request, reply, e);
}

/* A registry may only lead to another one, which has tokens of its own. */
static int ask(struct client *client, const struct part *part, struct sink *sink,
               struct http_reply *reply, struct err *e)
{
    auto_free char *url = mem_printf(
        "%s://%s/v2/%s/%s/%s", client->http.allows_plain ? "http" : "https", client->host,
        client->repository, part->kind == PART_MANIFEST ? "manifests" : "blobs", part->name);
    auto_free char *foreign = NULL;

    if (ask_at(client, url, client->authorization, part, sink, reply, e) < 0 ||
        (reply->status == 401 && reply->is_foreign && authenticate(client, true, &foreign, e) < 0))
        return -1;
    if (!foreign)
        return 0;
    mem_replace(&url, reply->url);

    int result = ask_at(client, url, foreign, part, sink, reply, e);
    reply->is_foreign = true;
    return result;
}

/* Any request may be challenged, since a token can expire between two layers. */
static int ask_with_credentials(struct client *client, const struct part *part, struct sink *sink,
                                struct http_reply *reply, struct err *e)
{
    int result = ask(client, part, sink, reply, e);

    if (result < 0 && e->code == HTTP_NOT_TLS && client->may_lack_tls) {
        client->http.allows_plain = true;
        result = ask(client, part, sink, reply, e);
    }
    client->may_lack_tls = false;
    if (result < 0 || reply->status != 401 || reply->is_foreign)
        return result;
    if (authenticate(client, false, &client->authorization, e) < 0)
        return -1;
    return client->authorization ? ask(client, part, sink, reply, e) : 0;
}

static int get(struct origin *origin, struct part *part, struct sink *sink, struct err *e)
{
    struct client *client = CONTAINER_OF(origin, struct client, origin);
    struct http_reply reply = {0};
    int result, breaks = 0;

    do
        result = ask_with_credentials(client, part, sink, &reply, e);
    while (result < 0 && e->code == HTTP_BROKEN_OFF && ++breaks <= MAX_BREAKS);
    if (result == 0 && !reply.succeeded)
        result = explain(client, &reply, e);
    http_reply_clear(&reply);

    const char *promised = http_header(&client->http, "Docker-Content-Digest", 0);
    if (!*part->digest.text && digest_valid(promised))
        memcpy(part->digest.text, promised, sizeof part->digest.text);
    return result;
}

static void close_client(struct origin *origin)
{
    struct client *client = CONTAINER_OF(origin, struct client, origin);

    http_close(&client->http);
    free(client->host);
    free(client->repository);
    free(client->basic);
    free(client->identity);
    free(client->authorization);
    free(client);
}

int registry_client_open(struct wire_frame *request, struct origin **origin, struct plan *plan,
                         struct err *e)
{
    struct client *client = mem_new(struct client);

    client->origin = (struct origin){get, close_client};
    *origin = &client->origin;
    client->host = mem_strdup(wire_get_text(request));
    client->repository = mem_strdup(wire_get_text(request));

    auto_free char *version = mem_strdup(wire_get_text(request));
    uint32_t transport = wire_get_u32(request);
    client->basic = make_authorization("Basic", wire_get_text(request));

    const char *identity = wire_get_text(request);
    client->identity = *identity ? mem_strdup(identity) : NULL;
    client->may_lack_tls = transport == TRANSPORT_LOOPBACK;
    client->http.allows_plain = transport == TRANSPORT_PLAIN;
    if (http_open(&client->http, e) < 0)
        return -1;

    struct part top = {.kind = PART_MANIFEST, .name = version, .size = UINT64_MAX};
    if (digest_valid(version))
        memcpy(top.digest.text, version, sizeof top.digest.text);

    auto_json cJSON *document = origin_read_json(*origin, &top, e);
    return document ? plan_from_document(plan, *origin, document, e) : err_wrap(e, "the manifest");
}
