/* A registry's WWW-Authenticate header, after a line with the parameter that is wanted. */
#include "sandboxd/fetch/challenge.h"

#include "fuzz.h"

static void fuzz(struct span input)
{
    auto_free char *name = take_line(&input);
    auto_free char *header = take_line(&input);
    auto_free char *value = challenge_get(header, name);

    require(!value || (strlen(value) < strlen(header) && strcasestr(header, name)));
    require(!challenge_is(header, name) || strcasestr(header, name) == header);
}
