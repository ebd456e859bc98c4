#include "routes.h"

const struct route tenant_routes[] = {{0}};
