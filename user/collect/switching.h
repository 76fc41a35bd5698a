/*
 * Probes that go in and out under --max-overhead. Patching code has a price of its own, so only
 * the hot sites are switched for each burst; the cold ones stay in, and count nothing in a pause.
 */
#pragma once

#include "binary/binary.h"
#include "probe/links.h"

/* What holds for every file. */
struct switchboard {
    struct kernel *kernel;
    bool is_in[HEAT_COUNT];
    bool is_hot[SITE_SLOTS];
    bool has_echo[SITE_SLOTS];
};

/* Makes the busiest cold sites hot, until the others cost at most so much since last time. */
bool switchboard_promote(struct switchboard *board, double allowed_ns);

/* The probes of one file. It keeps the file open, as the module may be dropped before it is. */
struct switched *switched_new(const struct switchboard *board, int fd);
void switched_free(struct switched *file);

bool switched_add(struct switched *file, struct binary *binary, const GArray *probes,
                  struct scope scope, GError **error);
/* Takes out the probes of one heat, and puts them in anew if the board says so. */
bool switched_renew(struct switched *file, enum heat heat, struct scope scope, GError **error);
/* How many are slow to take out. */
guint switched_slow_links(const struct switched *file, struct scope scope);
