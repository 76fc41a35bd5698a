/* What rows, frames and figures are called, in every format alike. */
#pragma once

#include "profile/group.h"

/* The region names that more than one function of these rows has. */
GHashTable *find_namesakes(struct group *const *groups, guint count);
/* `namesakes` may be NULL. */
char *key_label(const struct group_key *key, enum key which, GHashTable *namesakes);
/* Without what changes from one run to the next, such as a PID. */
char *lasting_key_label(const struct group_key *key, enum key which);

/* Takes over `label`. Unless the view wants whole names, vector<int>::resize is vector<>::resize.
 */
char *fit_label(const struct view *view, enum key which, char *label);

const char *frame_label(const struct function *function);
/* What stands above a stack's outermost frame. */
const char *root_label(const struct sample *sample);

/* The method, or "partly" if only some figures are estimates, or NULL. */
const char *estimate_label(const struct quality *quality);
/* An estimate starts with a tilde. */
char *amount_label(enum counter counter, int64_t value, bool estimated);
char *counter_label(const struct counters *counters, enum counter counter, bool estimated);
