#include "snapshot/known_files.h"

struct known_files *known_files_ref(struct known_files *known)
{
    if (known)
        return g_rc_box_acquire(known);
    known = g_rc_box_new(struct known_files);
    known->binaries =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)binary_free);
    known->types = type_store_new();
    return known;
}

static void release(void *data)
{
    struct known_files *known = data;

    g_hash_table_unref(known->binaries);
    type_store_free(known->types);
}

void known_files_unref(struct known_files *known)
{
    g_rc_box_release_full(known, release);
}
