/* Tells the user, once, that an exact profile has taken over half of a running target's speed. */
#pragma once

#include "collect/parts.h"

struct slowdown *slowdown_new(const struct parts *parts);
void slowdown_free(struct slowdown *slowdown);
/* Call it at each wake-up; it looks a few times a second. */
void slowdown_watch(struct slowdown *slowdown);
