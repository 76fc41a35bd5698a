/* The line of code to look at first when a limit is exceeded. */
#pragma once

#include "profile/calls.h"
#include "profile/group.h"

/* Each returns a new sentence, or NULL if the profile has nothing to point to. */

/* `samples` is the part of the profile that the limit is on. */
char *culprit_among(const struct selection *shown, GPtrArray *samples, const struct view *view,
                    enum counter counter);
char *culprit_of_calls(const struct selection *shown, const struct calls *calls,
                       const struct view *view, enum counter counter);
