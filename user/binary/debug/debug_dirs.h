/* The files below the folders that --debug-dir names, which hold for the whole of our process. */
#pragma once

#include "error.h"

/* Reads each of these folders, at any depth. */
bool debug_dirs_read(const GPtrArray *folders, GError **error);
/* Appends new strings: the paths of the ELF files with this build ID, or with this file name. */
void debug_dirs_find(const char *id_or_name, GPtrArray *paths);
/* Likewise, where a debug package would put that build ID: it may have come since. */
void debug_dirs_guess(const char *below, GPtrArray *paths);
