#include "settings.h"

const struct policy *settings_choose_policy(const struct settings *settings, const char *tenant,
                                            bool is_root, const char **name, struct err *e)
{
    *name = *name ? *name : "default";
    if (!settings_policy(settings, *name))
        err_set(e, ENOENT, "no policy is named \"%s\"", *name);
    return settings_policy(settings, *name);
}
