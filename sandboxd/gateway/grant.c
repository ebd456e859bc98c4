#include "grant.h"

#include <fnmatch.h>
#include <strings.h>

static int read_grant(const cJSON *json, struct grant *grant, struct err *e)
{
    const char *url = json_get_text(json, "url") ?: "", *authority = strstr(url, "://");

    if (!authority)
        return err_set(e, EINVAL, "the API's URL has no scheme");
    authority += strlen("://");

    size_t size = strcspn(authority, "/");
    grant->is_tls = strncasecmp(url, "http:", strlen("http:")) != 0;
    grant->port = grant->is_tls ? 443 : 80;
    grant->base_path = mem_strdup(authority + size);
    grant->replies = cJSON_Duplicate(json_get(json, "replies"), true);
    if (host_parse_authority((struct span){authority, size}, &grant->host, &grant->port, e) < 0)
        return err_wrap(e, "the API's URL");
    return network_amend(&grant->network, json_get(json, "network"), e);
}

struct grant *grant_parse(const char *text, struct err *e)
{
    auto_json cJSON *json = json_parse(span_of(text), JSON_STRICT, e);
    struct grant *grant = mem_new(struct grant);

    if (json && read_grant(json, grant, e) == 0)
        return grant;
    grant_free(grant);
    return NULL;
}

const char *grant_reply(const struct grant *grant, const char *method, const char *target)
{
    auto_free char *path = mem_copy(target, strcspn(target, "?"));
    const cJSON *reply;

    cJSON_ArrayForEach (reply, grant->replies)
        if (strcmp(method, "POST") == 0 && fnmatch(reply->string, path, FNM_PATHNAME) == 0)
            return cJSON_GetStringValue(reply);
    return NULL;
}

void grant_free(struct grant *grant)
{
    if (!grant)
        return;
    free(grant->base_path);
    network_free(&grant->network);
    cJSON_Delete(grant->replies);
    free(grant);
}
