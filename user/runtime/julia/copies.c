/* The other half of bpf/julia_copies.h. */
#include "runtime/julia/julia.h"

#define MAX_SHELF_OBJECTS 4096

static int map_of(const struct julia_process *process, const char *name)
{
    return kernel_map(process->julia->host->kernel, name);
}

bool julia_open_root(struct julia_process *process, enum julia_root_kind kind, uint64_t value,
                     struct julia_root *root)
{
    struct julia_key key = {value, process->image->id, kind};
    int roots = map_of(process, "julia_roots"), copies = map_of(process, "julia_copies");
    struct julia_copy copy;

    if (roots < 0 || bpf_map_lookup_elem(roots, &key, root) || !root->is_whole)
        return false;
    process->shelf = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    key = (struct julia_key){root->last, process->image->id, root->shelf};
    for (int i = 0; key.value && i < MAX_SHELF_OBJECTS; i++, key.value = copy.previous) {
        if (bpf_map_lookup_and_delete_elem(copies, &key, &copy))
            break;
        g_hash_table_insert(process->shelf, GSIZE_TO_POINTER(key.value),
                            g_memdup2(&copy.object, sizeof(copy.object)));
    }
    return true;
}

void julia_close_root(struct julia_process *process)
{
    g_clear_pointer(&process->shelf, g_hash_table_unref);
}

bool julia_read_copy(const struct julia_process *process, uint64_t address,
                     struct julia_object *object)
{
    if (!process->shelf)
        return false;
    const struct julia_object *own = g_hash_table_lookup(process->shelf, GSIZE_TO_POINTER(address));
    struct julia_key key = {address, process->image->id, JULIA_LASTING_SHELF};
    struct julia_copy copy;

    if (!own && bpf_map_lookup_elem(map_of(process, "julia_copies"), &key, &copy))
        return false;
    *object = own ? *own : copy.object;
    return true;
}

struct sweep {
    uint32_t image;
    GArray *keys;
};

static void note_key(void *data, const void *key, const void *value G_GNUC_UNUSED)
{
    struct sweep *sweep = data;

    if (((const struct julia_key *)key)->image == sweep->image)
        g_array_append_vals(sweep->keys, key, 1);
}

static void drop_from(const struct julia_process *process, const char *map, size_t value_size)
{
    g_autoptr(GArray) keys = g_array_new(FALSE, FALSE, sizeof(struct julia_key));

    kernel_read_map(process->julia->host->kernel, map, sizeof(struct julia_key), value_size,
                    note_key, &(struct sweep){process->image->id, keys});
    for (guint i = 0; i < keys->len; i++)
        bpf_map_delete_elem(map_of(process, map), &g_array_index(keys, struct julia_key, i));
}

void julia_drop_copies(const struct julia_process *process)
{
    drop_from(process, "julia_roots", sizeof(struct julia_root));
    drop_from(process, "julia_copies", sizeof(struct julia_copy));
}
