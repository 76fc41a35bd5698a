/* The full-screen view of a profile while it grows. */
#pragma once

#include "profile/checkpoint.h"
#include "profile/group.h"
#include "report/feed.h"

#define LIVE_QUIT (-1)

struct live;

/*
 * For when stdout is our terminal; NULL if it gives no keys. Call it before any thread starts.
 * The user's choice of keys and metric is left in `view`.
 */
struct live *live_new(struct view *view, Checkpoints *checkpoints);
/* Takes over the screen, and adds what it waits for to `epoll`. False if curses cannot. */
bool live_start(struct live *live, int epoll);
/* Never blocks. Returns when to call it again at the latest, in monotonic time; or LIVE_QUIT. */
gint64 live_wake(struct live *live, struct feed feed);
/* Gives the terminal back as it was. */
void live_free(struct live *live);
