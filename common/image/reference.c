/* References to images in registries, as Docker reads them. What passes is safe in a URL. */
#include "reference.h"

#include <arpa/inet.h>
#include <regex.h>
#include <stdio.h>

#include "crypto/digest.h"
#include "image/making.h"

#define DEFAULT_REGISTRY "docker.io"
#define DEFAULT_HOST "registry-1." DEFAULT_REGISTRY
#define DEFAULT_NAMESPACE "library/"
#define DEFAULT_TAG "latest"
#define MAX_REFERENCE 1024

#define LABEL "[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?"
#define HOST "^(" LABEL "(\\." LABEL ")*|\\[[0-9A-Fa-f:]+\\])(:[0-9]{1,5})?$"
#define COMPONENT "[a-z0-9]+((\\.|_|__|-+)[a-z0-9]+)*"
#define REPOSITORY "^" COMPONENT "(/" COMPONENT ")*$"
#define TAG "^[A-Za-z0-9_][A-Za-z0-9_.-]*$"

static bool matches(const char *pattern, const char *text)
{
    regex_t compiled;

    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        abort();

    bool matched = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return matched;
}

const char *registry_host(const char *name)
{
    return strcmp(name, DEFAULT_REGISTRY) == 0 || strcmp(name, "index." DEFAULT_REGISTRY) == 0
               ? DEFAULT_HOST
               : name;
}

bool registry_is_loopback(const char *host)
{
    auto_free char *name = mem_copy(host, strcspn(host, ":"));
    struct in_addr address;

    if (inet_pton(AF_INET, name, &address) == 1)
        return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
    return strcmp(name, "localhost") == 0 || text_starts_with(host, "[::1]");
}

static bool skip(const char **text, const char *prefix)
{
    bool found = text_starts_with(*text, prefix);

    *text += found ? strlen(prefix) : 0;
    return found;
}

/* Ends the text at `mark`, which may be NULL, and gives what came after. */
static char *cut(char *mark)
{
    if (!mark)
        return NULL;
    *mark = '\0';
    return mark + 1;
}

static bool starts_with_host(const char *text)
{
    size_t length = strcspn(text, "/");

    return text[length] && (strcspn(text, ".:") < length || skip(&text, "localhost/"));
}

static bool fill(char *field, size_t size, const char *prefix, const char *text)
{
    return (size_t)snprintf(field, size, "%s%s", prefix, text) < size;
}

static void suggest_name(struct reference *reference, const char *tag)
{
    auto_free char *suffix = mem_printf("%s%s", tag ? "-" : "", tag ? tag : "");

    fill(reference->name, sizeof reference->name, basename(reference->repository), suffix);
}

static const char *first_fault(char *text, bool has_scheme, struct reference *reference)
{
    const char *digest = cut(strchr(text, '@'));
    bool has_host = has_scheme || starts_with_host(text);
    char *path = has_host ? cut(strchr(text, '/')) : text;
    const char *tag = path ? cut(strrchr(path, ':')) : NULL;
    const char *host = registry_host(has_host ? text : DEFAULT_REGISTRY);

    if (digest && !digest_valid(digest))
        return "after an @ comes sha256: and 64 hex digits, and credentials have no place in it";
    if (!matches(HOST, host) || !fill(reference->host, sizeof reference->host, "", host))
        return "its host is malformed";

    bool is_official = path && strcmp(host, DEFAULT_HOST) == 0 && !strchr(path, '/');
    if (!path || !matches(REPOSITORY, path) ||
        !fill(reference->repository, sizeof reference->repository,
              is_official ? DEFAULT_NAMESPACE : "", path))
        return "a repository has up to 255 lower-case letters and digits, with . _ - or / between "
               "them";
    if (tag && (!matches(TAG, tag) || strlen(tag) >= sizeof reference->version))
        return "a tag has up to 128 letters, digits, . _ or -";
    fill(reference->version, sizeof reference->version, "",
         digest ? digest
         : tag  ? tag
                : DEFAULT_TAG);
    suggest_name(reference, tag && strcmp(tag, DEFAULT_TAG) != 0 ? tag : NULL);
    return NULL;
}

int reference_parse(const char *text, struct reference *reference, struct err *e)
{
    bool is_plain = skip(&text, "http://");
    bool has_scheme = is_plain || skip(&text, "https://");

    if (!has_scheme)
        skip(&text, "docker://");

    auto_free char *copy = mem_strdup(text);
    const char *fault =
        strlen(text) > MAX_REFERENCE ? "it is too long" : first_fault(copy, has_scheme, reference);
    /* The text is not repeated, in case it does hold a password. */
    if (fault)
        return err_set(
            e, EINVAL,
            "that is no reference to an image: %s; write [HOST/]REPOSITORY[:TAG][@DIGEST]", fault);
    if (image_name_parse(text, &reference->full, &(struct err){0}) < 0)
        *reference->full.text = 0;
    reference->transport = is_plain ? TRANSPORT_PLAIN
                           : !has_scheme && registry_is_loopback(reference->host)
                               ? TRANSPORT_LOOPBACK
                               : TRANSPORT_TLS;
    return 0;
}
