#include "snapshot/types/walk.h"

struct typed_walk {
    struct scan *scan;
    struct type_store *store;
};

struct typed_walk *typed_walk_new(struct scan *scan, struct type_store *store)
{
    return NEW(struct typed_walk, scan, store);
}

void typed_walk_free(struct typed_walk *walk)
{
    g_free(walk);
}

void typed_walk_add_root(struct typed_walk *walk, const struct typed_root *root)
{
    (void)walk, (void)root;
}

void typed_walk_run(struct typed_walk *walk)
{
    (void)walk;
}

void typed_walk_name_rest(struct typed_walk *walk)
{
    (void)walk;
}
