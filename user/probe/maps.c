#include "probe/maps.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <glib.h>

#define BATCH 1024
#define UPDATE_TRIES 100

/* The kernel refills its pool of map elements in the background, and we can outrun it. */
bool map_update_sized(const struct bpf_map *map, const void *key, size_t key_size,
                      const void *value, size_t value_size)
{
    for (int i = 0; map && i < UPDATE_TRIES; i++) {
        int error = bpf_map__update_elem(map, key, key_size, value, value_size, BPF_ANY);

        if (error != -ENOMEM)
            return error == 0;
        g_usleep(100);
    }
    return false;
}

bool map_delete_sized(const struct bpf_map *map, const void *key, size_t key_size)
{
    return map && bpf_map__delete_elem(map, key, key_size, 0) == 0;
}

static void visit_entries(const struct bpf_map *map, __typeof__(bpf_map_lookup_batch) *read_batch,
                          entry_visitor *visit, void *data)
{
    if (!map)
        return;
    size_t key_size = bpf_map__key_size(map), value_size = bpf_map__value_size(map);
    char *keys = g_malloc(BATCH * (key_size + value_size)), *values = keys + BATCH * key_size;
    uint64_t position = 0;
    int error = 0;

    for (void *from = NULL; !error; from = &position) {
        uint32_t count = BATCH;

        error = read_batch(bpf_map__fd(map), from, &position, keys, values, &count, NULL);
        for (uint32_t i = 0; i < count && (!error || error == -ENOENT); i++)
            visit(data, keys + i * key_size, values + i * value_size);
    }
    g_free(keys);
}

void map_read(const struct bpf_map *map, entry_visitor *visit, void *data)
{
    visit_entries(map, bpf_map_lookup_batch, visit, data);
}

void map_drain(const struct bpf_map *map, entry_visitor *visit, void *data)
{
    visit_entries(map, bpf_map_lookup_and_delete_batch, visit, data);
}

struct deletion {
    const struct bpf_map *map;
    key_test *test;
    void *data;
};

static void delete_if(void *data, const void *key, const void *value G_GNUC_UNUSED)
{
    const struct deletion *deletion = data;

    if (deletion->test(deletion->data, key))
        bpf_map_delete_elem(bpf_map__fd(deletion->map), key);
}

void map_delete_if(const struct bpf_map *map, key_test *test, void *data)
{
    map_read(map, delete_if, &(struct deletion){map, test, data});
}
