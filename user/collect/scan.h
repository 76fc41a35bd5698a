/* Brings one image up to date: reads its mappings, has their probes planned, and attaches them. */
#pragma once

#include "collect/parts.h"

void scan_image(const struct parts *parts, struct image *image);
/* A scan that stops early could overlook one file that took the place of another. */
void scan_again_if_partial(const struct parts *parts, struct image *image);
