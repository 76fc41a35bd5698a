/* Opening a regular file, and nothing else, by a path that others control. -1 and errno on failure.
 */
#pragma once

#define MAX_LINKS 40 /* in one path, as in the kernel */

/* With `root` as the root directory, which neither a link nor ".." can leave. */
int open_regular_in(int root, const char *path);
/* As above, following no link at all. */
int open_plain_in(int root, const char *path);
/* Without a root, following the magic links of /proc. */
int open_regular(const char *path);
