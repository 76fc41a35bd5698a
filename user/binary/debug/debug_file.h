/* Finding the files that hold a binary's debug data. */
#pragma once

#include "binary/elf/binary.h"
#include "binary/elf/regular_file.h"

/*
 * Sets binary->debug and ->supplement. Paths that the file names are followed only under the
 * target's `root` (or -1); in ours, only the build ID and --debug-dir count. libdwfl's search would
 * follow a link out of that root, and open any kind of file.
 */
void binary_find_debug_files(struct binary *binary, int root, const char *path);
/* The best on this machine for a file that was once at `path`; or NULL. */
struct binary *debug_file_find(const char *build_id, const char *path);
/* Each struct binary that may be the .dwo file `name` of a unit compiled in `built_in` (or NULL).
 */
GPtrArray *binary_open_split_files(const struct binary *holder, const char *built_in,
                                   const char *name);

bool binary_has_dwarf(const struct binary *binary);
/* In hexadecimal, or NULL. */
char *binary_build_id(const struct binary *binary);
char *binary_supplement_id(const struct binary *binary);
/* As binary_open(), but NULL if it has another build ID. */
struct binary *binary_open_with_id(int fd, const char *build_id);
