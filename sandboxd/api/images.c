#include "routes.h"

const struct route image_routes[] = {{0}};
