/* What each path answers. */
#pragma once

#include <microhttpd.h>

#include "profile/checkpoint.h"
#include "report/feed.h"
#include "report/http/metrics.h"
#include "report/http/stack_series.h"

struct site {
    struct feed feed;
    Checkpoints *checkpoints;
    struct metrics *metrics;
    struct stack_series *allocations, *pages;
    guint windows; /* how many requests wait for their seconds to pass */
};

/* ?seconds=N */
struct window {
    struct checkpoint *start; /* NULL unless it is open */
    gint64 length_us;
};

struct answer {
    unsigned status;
    struct MHD_Response *response;
    size_t size; /* of its body */
};

void site_init(struct site *site, const struct view *view, Checkpoints *checkpoints);
void site_release(struct site *site);

/* A status of 0 means that it opened `window`: ask again once that has passed. */
struct answer route(struct site *site, struct MHD_Connection *connection, const char *method,
                    const char *path, struct window *window);
void window_close(struct site *site, struct window *window);
