#include <errno.h>

#include "files.h"

int files_main(int count, char **words)
{
    return ENOSYS;
}
