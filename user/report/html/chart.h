/* Memory over time: in all, in the regions that held the most, and as the kernel saw it. */
#pragma once

#include <jansson.h>

#include "profile/group.h"

/* Its members are those of Chart, in data.js. */
json_t *encode_chart(const struct selection *shown, const struct view *view);
