#include "../routes.h"

const struct route port_routes[] = {{0}};

const char preview_tables[] = "";
