/* Follows typed pointers from variables, and so gives blocks their types, members and holders. */
#pragma once

#include "binary/debug/types_store.h"
#include "snapshot/scan.h"

/* Of two roots that are as near to a block, the earlier sort gets it. */
enum root_sort {
    ROOT_STATIC,
    ROOT_THREAD_LOCAL,
    ROOT_LOCAL,    /* it may not have been set yet */
    ROOT_PARAMETER /* most often borrowed from a caller */
};

struct typed_root {
    const char *name; /* the holder: "shop:g_service", "shop:main (local server)" */
    enum root_sort sort;
    struct debug_data *data;
    Dwarf_Die type;
    uint64_t address;  /* of the variable, unless it has `value` */
    const void *value; /* its bytes, with zeros for the pieces that are unknown; or NULL */
    size_t value_size;
};

struct typed_walk *typed_walk_new(struct scan *scan);
void typed_walk_free(struct typed_walk *walk);

/* Also of a type that its unit only declares. 0 if it is not known. */
uint64_t typed_size(struct debug_data *data, Dwarf_Die type);

/* Copies what it needs. Among roots that tie in all else, the first wins. */
void typed_walk_add_root(struct typed_walk *walk, const struct typed_root *root);
/* Claims what the typed pointers of the roots added since the last run lead to, the nearest first.
 */
void typed_walk_run(struct typed_walk *walk);
/* Then claims by the pointers whose types tell nothing. The next trace_spread() goes on from there.
 */
void typed_walk_finish(struct typed_walk *walk);
/*
 * Once every block is claimed: gives types, but no holders, to the blocks that have a class by
 * their vtable and no type yet, and to those that they lead to.
 */
void typed_walk_name_rest(struct typed_walk *walk);
