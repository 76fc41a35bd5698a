/* What a function may have done between its entry and each of its instructions. */
#pragma once

#include "arch/x86_64/binary/graph.h"
#include "binary/code/hook_sites.h"

#define WORD 8
#define MAX_WRITTEN_DEPTH (64 * WORD)

enum past {
    HAS_ACTED = 1,    /* by a call, or a store outside its frame */
    HAS_RELEASED = 2, /* it has so acted on the block that it may free */
    HAS_SET_FP = 4,
    /*
     * Its frame cannot be moved, a hooked function has seen the call, other code comes here, or it
     * has stored through a pointer and so may have begun a restartable sequence.
     */
    IS_BARRED = 8,
    HAS_LOADED = 16, /* through a pointer: another call of the allocator may make the value stale */
};

struct prefix {
    unsigned past;
    uint64_t written; /* as in struct hook_site */
    unsigned changed; /* registers */
    /* The registers and stack words whose values depend on the block's address. */
    unsigned tainted;
    uint64_t tainted_words;
};

/* Returns a struct prefix for each node, whose index it leaves in the node's marks. */
GArray *follow_prefixes(struct binary *binary, const struct hooked_function *function,
                        const GPtrArray *nodes);
struct prefix prefix_after(struct binary *binary, const struct hooked_function *function,
                           const struct node *node, struct prefix prefix);
bool calls_hooked(const struct hooked_function *function, const struct node *node);
