/*
 * Who may reach what. A sandbox's tokens are signed for the key that asked for them, so their
 * requests count as that key's, and they end with it.
 */
#include "../ports/proxy.h"
#include "e2b.h"
#include "fleet_requests.h"
#include "units.h"

#define SCOPE_INSIDE "inside"
#define SCOPE_PORTS "ports"

/* The SDK knows a sandbox that has gone by these words. */
char *e2b_word_error(const char *code, const char *message)
{
    return mem_printf(
        "%s%s", strcmp(code, "sandbox_gone") ? "" : "the sandbox was not found running: ", message);
}

/* It reads the status from the body. */
static void refuse(struct exchange *exchange, unsigned status, const char *code,
                   const char *message)
{
    auto_free char *text = e2b_word_error(code, message);
    cJSON *json = cJSON_CreateObject();

    if (strcmp(code, "sandbox_gone") == 0)
        status = MHD_HTTP_BAD_GATEWAY;
    else if (strcmp(code, "wrong_file_type") == 0)
        status = MHD_HTTP_BAD_REQUEST;
    json_set_count(json, "code", status);
    json_set_text(json, "message", text);
    exchange_reply(exchange, status, json);
}

int e2b_admit_key(struct exchange *exchange)
{
    const char *given = exchange_header(exchange, "X-API-KEY");
    const struct key *key = given ? tenants_find_key(exchange->services->tenants, given) : NULL;

    exchange->refuse = refuse;
    if (key)
        return exchange_identify(exchange, key);
    exchange_fail(exchange, MHD_HTTP_UNAUTHORIZED, "unauthorized",
                  "the key is %s; set E2B_API_KEY to one from `sandboxd key create`",
                  given ? "wrong" : "missing");
    return -1;
}

static char *scope_of(const char *kind, const char *sandbox)
{
    return mem_printf("e2b %s %s", kind, sandbox);
}

/* `sandbox` may be a name, as the SDK repeats whatever it was told to connect to. */
static const struct key *find_signer(const struct exchange *exchange, const char *header,
                                     const char *kind, const char *sandbox)
{
    const char *token = exchange_header(exchange, header);
    const struct key *key = token ? tenants_name_key(exchange->services->tenants, token) : NULL;

    if (!key || !sandbox)
        return NULL;

    const struct registry *registry = exchange->services->registry;
    const struct entry *entry = registry_find(registry, key_tenant(key), sandbox);
    const char *id = entry             ? entry->sandbox->id
                     : registry->fleet ? fleet_find(registry->fleet, key_tenant(key), sandbox)
                                       : NULL;
    auto_free char *scope = scope_of(kind, id ?: sandbox);
    return key_has_signed(key, token, scope) ? key : NULL;
}

int e2b_admit_token(struct exchange *exchange)
{
    const char *sandbox = exchange_header(exchange, "E2b-Sandbox-Id");
    const struct key *key = find_signer(exchange, "X-Access-Token", SCOPE_INSIDE, sandbox);

    exchange->refuse = exchange->refuse ?: refuse;
    if (!key) {
        exchange_fail(exchange, MHD_HTTP_UNAUTHORIZED, "unauthorized",
                      "the access token is missing, or wrong for this sandbox; get one with "
                      "Sandbox.connect");
        return -1;
    }
    free(exchange->subject);
    exchange->subject = mem_strdup(sandbox);
    return exchange_identify(exchange, key);
}

static void add_token(cJSON *json, const char *name, const struct key *key, const char *kind,
                      const struct entry *entry)
{
    auto_free char *scope = scope_of(kind, entry->sandbox->id);
    auto_free char *token = key ? key_sign(key, scope) : NULL;

    json_set_text(json, name, token);
}

cJSON *e2b_introduce(const struct exchange *exchange, const struct entry *entry)
{
    const struct key *key = tenants_name_key(exchange->services->tenants, exchange->caller);
    auto_free char *domain = proxy_domain(exchange);
    cJSON *json = e2b_identify(entry);

    json_set_text(json, "domain", domain);
    add_token(json, "envdAccessToken", key, SCOPE_INSIDE, entry);
    add_token(json, "trafficAccessToken", key, SCOPE_PORTS, entry);
    return json;
}

bool e2b_is_running(const struct entry *entry)
{
    return sandbox_is_live(entry->sandbox) && !entry->sandbox->facts.paused_since_ms;
}

static struct entry *refuse_as_gone(struct exchange *exchange, const char *why)
{
    exchange_fail(exchange, MHD_HTTP_BAD_GATEWAY, "sandbox_gone", "%s", why);
    return NULL;
}

/* One that another front end made keeps its own habit, which is to wake for any use. */
static struct entry *admit_use(struct exchange *exchange, struct entry *entry, bool may_wake)
{
    const char *timeout = entry ? json_get_text(entry->labels, LABEL_AUTO_RESUME) : NULL;
    uint64_t timeout_ms;

    if (!entry || sandbox_is_doomed(entry->sandbox))
        return refuse_as_gone(exchange, "it has been deleted");
    if (e2b_is_running(entry) || (may_wake && !e2b_made(entry)))
        return entry;
    if (!may_wake || !timeout || duration_parse(timeout, &timeout_ms, &(struct err){0}) < 0)
        return refuse_as_gone(exchange, "it is paused, and Sandbox.connect resumes it");
    sandbox_set_deadline(entry->sandbox, clock_wall_ms() + timeout_ms,
                         entry->sandbox->facts.at_deadline);
    return entry;
}

static struct entry *entry_of(const struct exchange *exchange)
{
    return registry_find(exchange->services->registry, exchange->tenant, exchange->subject);
}

struct sandbox *e2b_use_sandbox(struct exchange *exchange)
{
    const struct entry *entry = admit_use(exchange, entry_of(exchange), true);

    return entry ? entry->sandbox : NULL;
}

void e2b_check_health(struct exchange *exchange)
{
    if (admit_use(exchange, entry_of(exchange), false))
        exchange_reply(exchange, MHD_HTTP_NO_CONTENT, NULL);
}

bool e2b_read_port_host(const struct exchange *exchange, uint16_t *port, char id[ID_LENGTH + 1])
{
    const char *host = exchange_header(exchange, MHD_HTTP_HEADER_HOST) ?: "";
    size_t digits = strspn(host, DIGITS);

    if (host[digits] != '-' || !port_parse((struct span){host, digits}, port))
        return false;
    host += digits + 1;
    if (strcspn(host, ".") != ID_LENGTH)
        return false;
    memcpy(id, host, ID_LENGTH);
    id[ID_LENGTH] = '\0';
    return id_valid(id);
}

bool e2b_has_port_host(const struct exchange *exchange)
{
    return e2b_read_port_host(exchange, &(uint16_t){0}, (char[ID_LENGTH + 1]){0});
}

void e2b_reach_port(struct exchange *exchange)
{
    char id[ID_LENGTH + 1] = "";
    uint16_t port = 0;

    e2b_read_port_host(exchange, &port, id);
    exchange->refuse = refuse;

    struct entry *entry = registry_find(exchange->services->registry, NULL, id);
    if (entry && !json_text_is(entry->labels, LABEL_PUBLIC, "true") &&
        !find_signer(exchange, TRAFFIC_TOKEN_HEADER, SCOPE_PORTS, id))
        exchange_fail(exchange, MHD_HTTP_FORBIDDEN, "forbidden",
                      "this sandbox's ports need its trafficAccessToken, in " TRAFFIC_TOKEN_HEADER);
    else if (admit_use(exchange, entry, true))
        proxy_to_port(exchange, entry, port);
}
