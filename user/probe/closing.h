/* Closes links, off the calling thread and out of reach of SIGKILL. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Comes before the first link is made. */
void closing_prepare(void);
bool closing_uses(int fd);
/* A link that waits for a closing thread still takes a descriptor. */
void closing_wait_for_room(void);

/* Closing a link takes up to a tenth of a second, so other threads do it. Frees `links`. */
void links_close(GArray *links);
/* For a link that is no multi-link. Of those that wait, the most urgent is closed next. */
void link_close_in_turn(int link, uint64_t urgency);
/* Empties `links`. They belong to a process that has ended, so our exit need not wait for them. */
void links_close_after_exit(GArray *links);
bool links_are_closed(void);
void links_wait_until_closed(void);
/* The last call before we exit. */
void links_finish(void);
