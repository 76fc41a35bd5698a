/* A profile that is still growing. */
#pragma once

#include "profile/profile.h"

struct feed {
    /* Brings it up to date. It is always the same profile, and changes only between wake-ups. */
    const struct profile *(*current)(void *data);
    void *data;
};
