#include "cli.h"

int command_snapshot(int argc, char **argv)
{
    return EXIT_USAGE;
}

int command_fork(int argc, char **argv)
{
    return EXIT_USAGE;
}

int command_migrate(int argc, char **argv)
{
    return EXIT_USAGE;
}
