/*
 * One file's probes under --max-overhead. Patching code has a price of its own, so only the hot
 * sites are attached for each burst; the cold ones stay attached, and count nothing in a pause.
 */
#pragma once

#include "binary/elf/binary.h"
#include "budget/abi.h"
#include "probe/links.h"

struct hot_sites {
    bool is_hot[SITE_SLOTS];
    bool is_timed[SITE_SLOTS];
};

/* What is attached, in every file. */
struct switch_state {
    struct kernel *kernel;
    bool is_attached[SITE_GROUPS];
    uint32_t generation[SITE_GROUPS];
    struct hot_sites sites;
};

/* It keeps the file open, as the module may be dropped before it is. */
struct switched *switched_new(const struct switch_state *state, int fd);
void switched_free(struct switched *file);

bool switched_add(struct switched *file, struct binary *binary, const GArray *probes,
                  struct scope scope, GError **error);
/* Detaches one group of sites, and attaches it again if the state says so. */
bool switched_renew(struct switched *file, enum site_group group, struct scope scope,
                    GError **error);
/* How many links are slow to close. */
guint switched_slow_links(const struct switched *file, struct scope scope);
