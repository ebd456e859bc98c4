#include "cli.h"

int command_tenant(int argc, char **argv)
{
    return EXIT_USAGE;
}

int command_usage(int argc, char **argv)
{
    return EXIT_USAGE;
}
