/* The types that vtables stand for. */
#include "binary/debug/types_index.h"
#include "binary/demangle/type_name.h"
#include "snapshot/types/state.h"
#include "snapshot/variables.h"

static struct layout *find_class(struct typed_walk *walk, uint64_t vtable, bool is_trait)
{
    void *key = GSIZE_TO_POINTER(vtable), *layout;

    if (g_hash_table_lookup_extended(walk->classes, key, NULL, &layout))
        return layout;
    struct loaded_file *file = file_at(walk->scan->files, vtable);
    struct debug_data *data = file ? debug_data_of(walk->scan, file) : NULL;
    g_autofree char *name =
        data && !is_trait ? short_type_name(rtti_class_of(walk->scan->rtti, vtable)->name) : NULL;
    struct type type = name   ? type_store_find(data, name)
                       : data ? type_of_vtable(data, vtable - file->bias)
                              : (struct type){0};

    layout = layout_ready(walk->layouts, layout_of(walk->layouts, type, 0));
    if (file)
        g_hash_table_insert(walk->classes, key, layout);
    return layout;
}

struct layout *layout_of_class(struct typed_walk *walk, uint64_t vtable)
{
    return rtti_class_of(walk->scan->rtti, vtable) ? find_class(walk, vtable, false) : NULL;
}

struct layout *layout_of_trait(struct typed_walk *walk, uint64_t vtable)
{
    return find_class(walk, vtable, true);
}
