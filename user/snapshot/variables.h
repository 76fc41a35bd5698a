/* Roots with names: the variables, and the nameless parts of frames, that point to blocks. */
#pragma once

#include "snapshot/types/walk.h"

/*
 * Roots of one rank compete by nearness. Each rank gets only what the earlier ones do not reach,
 * as a function most often borrows what its pointers lead to.
 */
enum root_rank {
    RANK_OWNER, /* static data, and the locals that are known to own or to last */
    RANK_MAIN,  /* the other locals of main() */
    RANK_THREAD_LOCAL,
    RANK_OBJECT,      /* a local that is a container or another object */
    RANK_ARGUMENT,    /* likewise, but a parameter */
    RANK_MAIN_THREAD, /* any other local; and the next ranks, for frames further in */
    RANK_OTHER_THREAD = RANK_MAIN_THREAD + 4,
    RANK_LIBC = RANK_OTHER_THREAD + 4, /* its streams' buffers begin as whatever was there before */
    RANK_ARRAY,                        /* a local one, whose unused part is stale */
    RANK_LEFT_OVER,                    /* a word of a frame that debug data gives to no variable */
    RANK_COUNT
};

struct variable {
    enum root_rank rank;
    struct typed_root root; /* it has no `data` if its type is not known */
    /* What may be taken for pointers: of a local, its copy; or else the memory where it lies. */
    GArray *words;
    struct range place; /* empty for a local whose frame may be gone soon */
};

/* An array of struct variable, which frees each one's name, value and words. */
GArray *variables_new(void);
/* Claims from those of this rank: first by their types, and then from any word. */
void variables_claim_typed(struct scan *scan, const GArray *variables, enum root_rank turn);
void variables_offer(struct scan *scan, const GArray *variables, enum root_rank rank);

/* NULL for a runtime, or a file without DWARF. Otherwise its binary has `variables` too. */
struct debug_data *debug_data_of(struct scan *scan, struct loaded_file *file);
