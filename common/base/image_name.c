#include "base/image_name.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"

#define LATEST ":latest"

static bool is_well_formed(const char *text)
{
    for (const char *at = text; *at; at++) {
        bool starts_part = at == text || strchr("/@", at[-1]);

        if (!isalnum((unsigned char)*at) && (starts_part || !strchr("._-/:@", *at)))
            return false;
        if ((strchr("/:", *at) && !at[1]) || (*at == '@' && !text_starts_with(at, "@sha256:")))
            return false;
    }
    return *text;
}

static const char *without_defaults(const char *text)
{
    static const char *const hubs[] = {"docker.io/", "index.docker.io/", "registry-1.docker.io/"};
    const char *rest = text;

    for (size_t i = 0; i < sizeof hubs / sizeof *hubs; i++)
        if (text_starts_with(text, hubs[i]))
            rest = text + strlen(hubs[i]);
    return text_starts_with(rest, "library/") && !strchr(rest + strlen("library/"), '/')
               ? rest + strlen("library/")
               : rest;
}

int image_name_parse(const char *text, struct image_name *name, struct err *e)
{
    const char *start = without_defaults(text), *tag = strrchr(start, ':');
    size_t length = tag && strcmp(tag, LATEST) == 0 ? (size_t)(tag - start) : strlen(start);

    if (!is_well_formed(start) || length > IMAGE_NAME_MAX_LENGTH)
        return err_set(e, EINVAL,
                       "\"%.100s\" cannot be an image's name; use up to %d letters, digits, '.', "
                       "'_' or '-', starting with a letter or digit, or a form like team/app:1.4",
                       text, IMAGE_NAME_MAX_LENGTH);
    snprintf(name->text, sizeof name->text, "%.*s", (int)length, start);
    return 0;
}

struct image_name image_name_shorten(const char *name)
{
    const char *slash = strrchr(name, '/');
    struct image_name result;

    snprintf(result.text, NAME_MAX_LENGTH + 1, "%s", slash ? slash + 1 : name);
    *strchrnul(result.text, '@') = '\0';

    char *tag = strchrnul(result.text, ':');
    *tag = *tag && strcmp(tag, LATEST) != 0 ? '-' : '\0';
    return result;
}
