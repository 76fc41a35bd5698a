/*
 * If SIGKILL comes while a multi-link is made, Linux leaves the traps that it has written so far.
 * A sweeper is a link on the same sites for a process that has ended. It writes no trap, but its
 * close at our death takes out each trap that no other link wants. All links on a file share them.
 */
#pragma once

#include <glib.h>

struct swept_file;

struct swept_file *sweepers_of(int fd);
/* Before probes are attached. Without a sweeper, as at the limit on processes, they still work. */
void sweepers_cover(struct swept_file *file, int program, const char *path, const GArray *probes);
void sweepers_hold(struct swept_file *file, int link);
/* `links` are about to be closed. Appends the sweepers of the files that have no other links. */
void sweepers_release(GArray *links);
