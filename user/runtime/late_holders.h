/* Names the holders that a scan knew only by their addresses in a stripped file. */
#pragma once

#include "binary/elf/binary.h"
#include "profile/profile.h"

/* NULL if there is no such file. */
typedef struct binary *debug_file_finder(void *data, const char *build_id, const char *path);

void rename_holders(struct profile *profile, debug_file_finder *find, void *data);
