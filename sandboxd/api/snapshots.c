#include "routes.h"

const struct route snapshot_routes[] = {{0}};
