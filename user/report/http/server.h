/* --listen: serves a growing profile. It has no thread, and works only inside server_wake(). */
#pragma once

#include "profile/checkpoint.h"
#include "profile/group.h"
#include "report/feed.h"
#include "report/http/address.h"

struct server;

/* It listens from now on, so that a port in use is refused before profiling starts. */
struct server *server_new(const struct address *address, const struct view *view,
                          Checkpoints *checkpoints, GError **error);
/* Says where it listens, and adds what it waits for to `epoll`. */
void server_start(struct server *server, int epoll);
/* Never waits for a client. Returns when to call it again at the latest, in monotonic time. */
gint64 server_wake(struct server *server, struct feed feed);
void server_free(struct server *server);
