/* What a page says of the profile as a whole. */
#pragma once

#include <jansson.h>

#include "profile/group.h"

/* Its members are those of Overview, in data.js. */
json_t *encode_overview(const struct selection *shown, const struct view *view);
