/* Brings one image up to date: reads its mappings, has their probes planned, and attaches them. */
#pragma once

#include "collect/parts.h"

void scan_image(const struct parts *parts, struct image *image);
