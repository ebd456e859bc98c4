#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runner.h"

int main(void)
{
    if (getpid() != 1)
        fputs("sandboxd-runner runs inside sandboxes; start one with `sandboxd run`\n", stderr);
    else if (runner_serve() < 0)
        perror("sandboxd-runner: start");
    return EXIT_FAILURE;
}
