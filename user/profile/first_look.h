/*
 * What people see of a snapshot unless they choose otherwise. Formats for scripts keep the plain
 * defaults, which never depend on the figures.
 */
#pragma once

#include "profile/group.h"

/* Gives the view its default keys, if it has none. */
void first_look_keys(struct view *view, const struct profile *snapshot);
/* Ranks by resident_bytes, if live_bytes is only the default and would mislead. `old` may be NULL.
 */
void first_look_rank(struct view *view, const struct profile *profile, const struct profile *old);
/* Adds the holder to the default keys of a native process, where a type may say nothing. */
void first_look_add_holder(struct view *view);
