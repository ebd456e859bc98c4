#include "cli.h"

int command_exec(int argc, char **argv)
{
    return EXIT_USAGE;
}

int command_attach(int argc, char **argv)
{
    return EXIT_USAGE;
}

int command_ps(int argc, char **argv)
{
    return EXIT_USAGE;
}

int command_kill(int argc, char **argv)
{
    return EXIT_USAGE;
}
