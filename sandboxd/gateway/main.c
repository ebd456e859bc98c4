/* The gateway: the only way out of a sandbox. */
#include <stdio.h>
#include <stdlib.h>

#include "programs.h"

int main(void)
{
    fputs(PROGRAM_GATEWAY " is started by sandboxd, not by hand\n", stderr);
    return EXIT_FAILURE;
}
