#include "../routes.h"

const struct route command_routes[] = {{0}};

void commands_supervise(struct registry *registry)
{
}
