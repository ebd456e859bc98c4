/*
 * What a tenant's images and build cache take of the host's disk. Each layer that was made for it
 * has an empty file, images/charges/TENANT/LAYER.BYTES, for as long as anything uses that layer.
 */
#pragma once

#include <stdint.h>

#include "base/err.h"

/* `images` is the directory STATE_IMAGES. */
uint64_t charges_sum(int images, const char *tenant);

/* These two need root. */
int charges_add(int state, const char *tenant, const char *layer, uint64_t bytes, struct err *e);
/* Drops those whose layers went in a power cut. */
void charges_sweep(int images, int layers);
