/* A profile that is still growing. */
#pragma once

#include "profile/group.h"

struct feed {
    /* Brings it up to date. It is always the same profile, and changes only between wake-ups. */
    const struct profile *(*current)(void *data);
    void *data;
    /* Writes it to a file, and returns a new line that says how that went. */
    char *(*save)(const struct profile *profile, const struct view *view);
};
