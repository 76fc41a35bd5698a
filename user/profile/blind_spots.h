/* What keeps a figure from a scan of memory from being the whole truth. */
#pragma once

#include "profile/selection.h"

/* A new string that names a process which was not scanned whole, and the cause; or NULL. */
char *why_not_scanned_whole(const struct profile *profile);
/* Likewise for one that was, but in which `counter` may still be too low. */
char *why_too_low(const struct selection *shown, enum counter counter);
