/* BPF maps. Sizes are checked against the map's own. A NULL map, one not loaded yet, is empty. */
#pragma once

#include <bpf/libbpf.h>

/* These return whether they succeeded. */
#define map_lookup(map, key, value) \
    ((map) && bpf_map__lookup_elem(map, key, sizeof(*(key)), value, sizeof(*(value)), 0) == 0)
#define map_take(map, key, value) \
    ((map) &&                     \
     bpf_map__lookup_and_delete_elem(map, key, sizeof(*(key)), value, sizeof(*(value)), 0) == 0)
#define map_update(map, key, value) \
    map_update_sized(map, key, sizeof(*(key)), value, sizeof(*(value)))
#define map_delete(map, key) map_delete_sized(map, key, sizeof(*(key)))

bool map_update_sized(const struct bpf_map *map, const void *key, size_t key_size,
                      const void *value, size_t value_size);
bool map_delete_sized(const struct bpf_map *map, const void *key, size_t key_size);

typedef void entry_visitor(void *data, const void *key, const void *value);
typedef bool key_test(void *data, const void *key);

/* Each goes through a whole hash map, in batches. map_drain() also empties it. */
void map_read(const struct bpf_map *map, entry_visitor *visit, void *data);
void map_drain(const struct bpf_map *map, entry_visitor *visit, void *data);
void map_delete_if(const struct bpf_map *map, key_test *test, void *data);
