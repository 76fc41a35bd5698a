#include "binary/debug/types_store.h"

#include <sys/stat.h>

#include "binary/debug/debug_file.h"
#include "binary/debug/types_index.h"

struct type_store {
    GHashTable *files; /* struct debug_data or NULL, by device and inode */
    GPtrArray *all;
};

static void free_data(void *pointer)
{
    struct debug_data *data = pointer;

    type_index_free(data->index);
    dwarf_file_free(data->file);
    g_array_unref(data->units);
    g_free(data);
}

struct type_store *type_store_new(void)
{
    return NEW(struct type_store, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
               g_ptr_array_new_with_free_func(free_data));
}

void type_store_free(struct type_store *store)
{
    g_hash_table_unref(store->files);
    g_ptr_array_unref(store->all);
    g_free(store);
}

static struct debug_data *read_data(struct type_store *store, struct binary *holder)
{
    struct dwarf_file *file =
        binary_has_dwarf(holder) ? dwarf_file_open(holder, DWARF_VARIABLES) : NULL;
    Dwarf_Die unit;
    uint8_t type;

    if (!file)
        return NULL;
    struct debug_data *data = NEW(struct debug_data, file, ARRAY_OF(Dwarf_Die),
                                  .index = type_index_new(), .all = store->all);

    for (Dwarf_CU *at = NULL; dwarf_get_units(file->dwarf, at, &at, NULL, &type, &unit, NULL) == 0;)
        if (unit.cu && (type != DW_UT_skeleton || dwarf_file_join_split(file, holder, &unit)))
            g_array_append_val(data->units, unit);
    FOR_EACH (Dwarf_Die, each, data->units)
        data->has_rust |= dwarf_srclang(each) == DW_LANG_Rust;
    g_ptr_array_add(store->all, data);
    return data;
}

struct debug_data *type_store_open(struct type_store *store, struct binary *binary)
{
    struct binary *holder = binary->debug ? binary->debug : binary;
    struct stat status;

    if (fstat(holder->fd, &status))
        return NULL;
    g_autofree char *key = g_strdup_printf("%lx:%lx", status.st_dev, status.st_ino);

    if (!g_hash_table_contains(store->files, key))
        g_hash_table_insert(store->files, g_strdup(key), read_data(store, holder));
    return g_hash_table_lookup(store->files, key);
}
