/* `diff`: the paths in which two trees differ. */
#include <stdio.h>
#include <string.h>

#include "differences.h"
#include "snapshot_words.h"

static int print(char kind, const struct change *change, struct err *e)
{
    return printf("%c%s%c", kind, change->path + strlen("."), '\0') < 0 ? err_sys(e, "write") : 0;
}

static int print_changed(void *context, const struct change *change, struct err *e)
{
    return print(change->old_type ? 'C' : 'A', change, e);
}

static int print_removed(void *context, const struct change *change, struct err *e)
{
    return print('D', change, e);
}

int word_diff(int root, struct err *e)
{
    static const struct change_visitor visitor = {print_changed, .removed = print_removed};

    if (differences_walk(root, &visitor, e) < 0)
        return -1;
    return fflush(stdout) == 0 ? 0 : err_sys(e, "write");
}
