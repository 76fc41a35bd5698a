/* Whatever follows a run while it lasts: the progress line, the live view and the server. */
#pragma once

#include "cli/options.h"

struct watch {
    struct live *live;
    struct server *server;
    Checkpoints *checkpoints;
    int epoll;
    int timer;
    bool started;
};

/* Makes it the observer of the request. Call watch_release() whatever it returns. */
bool watch_init(struct watch *watch, struct options *options, GError **error);
void watch_release(struct watch *watch);
