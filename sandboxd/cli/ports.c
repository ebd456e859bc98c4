#include "cli.h"

int command_forward(int argc, char **argv)
{
    return EXIT_USAGE;
}

int command_preview(int argc, char **argv)
{
    return EXIT_USAGE;
}
