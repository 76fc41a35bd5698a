/* A snapshot's resident memory by area, with the words that explain each area. */
#pragma once

#include <jansson.h>

#include "profile/profile.h"

/* Whether the page draws the areas, in place of the summary's line about them. */
bool has_areas(const struct profile *profile);
/* {processes, areas}: data.js describes an area. Those without bytes are left out. */
json_t *encode_resident(const struct profile *profile);
