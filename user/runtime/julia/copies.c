/* The user-space side of bpf/julia/copies.h. */
#include "runtime/julia/julia.h"

#define MAX_BATCH_OBJECTS 4096

bool julia_open_root(struct julia_process *process, enum julia_root_kind kind, uint64_t value,
                     struct julia_root *root)
{
    struct julia_key key = {value, process->image->id, kind};
    struct julia_copy copy;

    if (!map_lookup(JULIA_MAP(process, julia_roots), &key, root) || !root->is_whole)
        return false;
    process->batch = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    key = (struct julia_key){root->last, process->image->id, root->batch};
    for (int i = 0; key.value && i < MAX_BATCH_OBJECTS; i++, key.value = copy.previous) {
        if (!map_take(JULIA_MAP(process, julia_copies), &key, &copy))
            break;
        g_hash_table_insert(process->batch, GSIZE_TO_POINTER(key.value),
                            g_memdup2(&copy.object, sizeof(copy.object)));
    }
    return true;
}

void julia_close_root(struct julia_process *process)
{
    g_clear_pointer(&process->batch, g_hash_table_unref);
}

bool julia_read_copy(const struct julia_process *process, uint64_t address,
                     struct julia_object *object)
{
    if (!process->batch)
        return false;
    const struct julia_object *own = g_hash_table_lookup(process->batch, GSIZE_TO_POINTER(address));
    struct julia_key key = {address, process->image->id, JULIA_PERMANENT_BATCH};
    struct julia_copy copy;

    if (!own && !map_lookup(JULIA_MAP(process, julia_copies), &key, &copy))
        return false;
    *object = own ? *own : copy.object;
    return true;
}

static bool is_of_image(void *image, const void *key)
{
    return ((const struct julia_key *)key)->image == ((const struct image *)image)->id;
}

void julia_drop_copies(const struct julia_process *process)
{
    map_delete_if(JULIA_MAP(process, julia_roots), is_of_image, process->image);
    map_delete_if(JULIA_MAP(process, julia_copies), is_of_image, process->image);
}
