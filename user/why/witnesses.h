/*
 * Blocks that outlived a window, each with its maker's row. Their frees go unseen, and an address
 * is soon used again, so a later block counts as the same one only if it has the same first bytes.
 * Those bytes never leave our memory.
 */
#pragma once

#include "collect/steer.h"
#include "snapshot/scan.h"

struct witnesses *witnesses_new(void);
void witnesses_free(struct witnesses *all);

/* While the window is open: reads at most so many of `blocks`, which are struct live_block. */
void witnesses_read(struct witnesses *all, pid_t pid, const GArray *blocks, guint most);
/* Once it is closed: keeps those that were just read if `rows` still has them. */
void witnesses_confirm(struct witnesses *all, GHashTable *rows);

/* Each is 1 at best. */
struct credibility {
    double lasting; /* lower as the maker's other blocks were seen to go again */
    double same;    /* lower as the block may be another maker's, with the same bytes */
};

/* `node` is NO_NODE in a heap that cannot be listed. `bytes` are what the block stands for. */
typedef void witness_visitor(void *data, const struct sample *maker, uint32_t node, int64_t bytes,
                             struct credibility credibility);
/* Visits those that the scan finds unchanged or grown, and forgets the other small ones. */
void witnesses_visit(struct witnesses *all, const struct run *run, const struct scan *scan,
                     witness_visitor *visit, void *data);
