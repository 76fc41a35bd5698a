/*
 * In older builds and in JIT code, an object that goes to a free list passes no site. Blocks that
 * went back to the allocator are off the ledger, so those on it whose object has no references are
 * just these.
 */
#include <string.h>

#include "runtime/python/process.h"
#include "target/procfs.h"

#define PAGE_BYTES 4096

static const char *const block_maps[] = {"blocks", "more_blocks"};

struct object_row {
    struct row row;
    unsigned header;
    bool changed;
};

struct object {
    uint64_t address;
    uint64_t block;
    uint64_t size;
    int map;
    struct object_row *row;
};

struct sweep {
    const struct names *names;
    const struct image *image;
    unsigned padding;
    GHashTable *rows; /* key -> struct object_row */
    GArray *objects;
    int map; /* of blocks, the one being read */
};

static void note_row(void *data, const void *key, const void *value)
{
    struct sweep *sweep = data;
    const struct row *row = value;
    const struct type_name *type = names_type(sweep->names, row->type);

    if (row->image != sweep->image->id || row->origin != ORIGIN_PYTHON || !type)
        return;
    struct object_row copy = {*row, type->header + sweep->padding, false};

    g_hash_table_insert(sweep->rows, GSIZE_TO_POINTER(*(const uint64_t *)key),
                        g_memdup2(&copy, sizeof(copy)));
}

static void note_block(void *data, const void *key, const void *value)
{
    struct sweep *sweep = data;
    const struct block *block = value;
    uint64_t start = ((const struct block_key *)key)->address;
    struct object_row *row = g_hash_table_lookup(sweep->rows, GSIZE_TO_POINTER(block->row));

    if (row && block->size <= MAX_SMALL_SIZE) {
        struct object object = {start + row->header, start, block->size, sweep->map, row};

        g_array_append_val(sweep->objects, object);
    }
}

/* From 3.14, a free list is linked through the word that held the count of references. */
static bool is_unreferenced(uint64_t first_word)
{
    return first_word == 0 || (uint16_t)(first_word >> 32) != 0;
}

static bool free_unreferenced(const struct sweep *sweep)
{
    const struct image *image = sweep->image;
    uint64_t page[PAGE_BYTES / 8], page_start = 0;

    for (guint i = 0; i < sweep->objects->len; i++) {
        const struct object *object = &g_array_index(sweep->objects, struct object, i);
        struct block_key key = {object->block, image->id, image->pid};
        uint64_t into = object->address % PAGE_BYTES;

        if (object->address - into != page_start) {
            page_start = object->address - into;
            if (!image_read(image, page_start, page, sizeof(page)))
                return false;
        }
        if (!is_unreferenced(page[into / 8]) || bpf_map_delete_elem(object->map, &key))
            continue;
        object->row->row.tally[TALLY_FREES]++;
        object->row->row.tally[TALLY_LIVE_BYTES] -= (int64_t)object->size;
        object->row->changed = true;
    }
    return true;
}

bool sweep_free_lists(const struct runtime_host *host, const struct names *names,
                      const struct image *image, unsigned padding)
{
    g_autoptr(GHashTable) rows = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GArray) objects = g_array_new(FALSE, FALSE, sizeof(struct object));
    struct sweep sweep = {names, image, padding, rows, objects, -1};
    GHashTableIter each;
    void *key, *value;

    kernel_read_map(host->kernel, "rows", sizeof(uint64_t), sizeof(struct row), note_row, &sweep);
    for (size_t i = 0; i < G_N_ELEMENTS(block_maps) && g_hash_table_size(rows); i++) {
        sweep.map = kernel_map(host->kernel, block_maps[i]);
        kernel_read_map(host->kernel, block_maps[i], sizeof(struct block_key), sizeof(struct block),
                        note_block, &sweep);
    }
    g_array_sort(objects, compare_starts);

    bool is_whole = free_unreferenced(&sweep);

    for (g_hash_table_iter_init(&each, rows); g_hash_table_iter_next(&each, &key, &value);) {
        struct object_row *row = value;
        uint64_t row_key = GPOINTER_TO_SIZE(key);

        if (row->changed)
            is_whole &= bpf_map_update_elem(kernel_map(host->kernel, "rows"), &row_key, &row->row,
                                            BPF_EXIST) == 0;
    }
    return is_whole;
}

bool any_thread_runs(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);

    for (const char *tid; threads && (tid = g_dir_read_name(threads));) {
        g_autofree char *name = g_strdup_printf("task/%s/status", tid);
        g_autofree char *status = proc_read(pid, name);

        if (status && strstr(status, "\nState:\tR"))
            return true;
    }
    return false;
}
