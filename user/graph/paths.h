/*
 * The tree of the paths by which blocks were reached from roots. Blocks that were reached alike
 * share a path, and a path that comes back to an earlier step goes on from there.
 */
#pragma once

#include "graph/graph.h"

#define NO_PATH 0

struct path {
    uint32_t parent;
    uint32_t label;
    uint16_t kind;
    uint8_t depth;
    uint32_t root_label;
    bool is_named; /* each step is */
    bool is_own;   /* its root is the program's */
    bool is_recursive;
    uint32_t objects;
    int64_t bytes;

    /* Set by paths_name_holders(). */
    uint32_t shown;     /* itself, or the ancestor that stands for it because it is small */
    const char *holder; /* equal ones have equal addresses */
    bool is_holder;     /* the holder's name leads to this very path */
    bool has_own_holder;
};

#define RECENT_STEPS 4096

struct step {
    uint32_t from, label, kind;
    uint32_t to;
};

struct paths {
    struct graph *graph;
    GArray *all; /* each after its parent */
    GHashTable *steps;
    struct step recent[RECENT_STEPS];
};

struct paths *paths_new(struct graph *graph);
void paths_free(struct paths *paths);
/* Valid until the next paths_extend(). */
static inline struct path *paths_get(const struct paths *paths, uint32_t path)
{
    return &g_array_index(paths->all, struct path, path);
}

static inline const struct label *path_root_label(const struct paths *paths, uint32_t path)
{
    return graph_label_at(paths->graph, paths_get(paths, path)->root_label);
}

/* `from` is NO_PATH for a root. */
uint32_t paths_extend(struct paths *paths, uint32_t from, uint32_t label, uint16_t kind);

/* Once each path has its objects and bytes. */
void paths_name_holders(struct paths *paths);
