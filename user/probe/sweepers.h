/*
 * If SIGKILL comes while a multi-link is made, Linux leaves the traps that it has written so far.
 * A sweeper is a link on the same sites for a process that has ended. It writes no trap, but its
 * close at our death takes out each trap that no other link wants.
 *
 * That close would take out a debugger's breakpoint too, so a sweeper lasts no longer than the
 * links on its very sites, which share it.
 */
#pragma once

#include <glib.h>

struct sweeper;

/* Before the probes are attached. At the limit on processes, the sweeper does nothing. */
struct sweeper *sweepers_cover(int program, int fd, const char *path, const GArray *probes);
void sweepers_hold(struct sweeper *sweeper, int link);
/* `links` are about to be closed. Appends the sweepers that no other link holds. */
void sweepers_release(GArray *links);
