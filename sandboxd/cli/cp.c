#include "cli.h"

int command_cp(int argc, char **argv)
{
    return EXIT_USAGE;
}
