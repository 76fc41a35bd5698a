/* The answer of `why`, with which its page opens. */
#pragma once

#include <jansson.h>

#include "profile/group.h"

/* JSON's null unless the view shows a survey. survey.js describes the rest. */
json_t *encode_survey(const struct profile *profile, const struct view *view);
