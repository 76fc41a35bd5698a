/* Names native frames anew, by build ID, from debug files that come after the frames did. */
#pragma once

#include "profile/profile.h"

/* For a growing profile. NULL unless there is a debuginfod to ask; the rest then do nothing. */
struct late_names *late_names_new(struct profile *profile);
void late_names_free(struct late_names *late);

/* Renames what it can in a new stack, and asks for the files that the rest need. Never waits. */
void late_names_apply(struct late_names *late, GPtrArray *frames);
/* Likewise for the holders that scans have found. */
void late_names_apply_to_holders(struct late_names *late);
/* Renames the samples whose files have come. Waits so long for one; returns how many are to come.
 */
guint late_names_take(struct late_names *late, gint64 wait_us);
/* Warns if files are still to come. */
void late_names_give_up(struct late_names *late);
/* Closes the files that have gone idle. With `forget_frames`, it keeps no pointer to a frame. */
void late_names_release_idle(struct late_names *late, bool forget_frames);

/* For a saved profile: with the debug files on this machine, and all that a debuginfod has. */
void name_saved_frames(struct profile *profile);
