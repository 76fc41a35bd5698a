/* The answer of `why`, for people. */
#pragma once

#include "profile/group.h"
#include "report/grid.h"

void write_survey(const struct terminal *terminal, const struct profile *profile,
                  const struct view *view);
/* A new string: "shop (803) and 4 workers use 704 MiB, and grew by 62 MiB in 30 s." */
char *survey_headline(const struct profile *profile);
/* What to say if there is no verdict. */
const char *survey_all_clear(const struct profile *profile);
