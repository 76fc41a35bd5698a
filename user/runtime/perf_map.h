/* Names for JIT code, from the /tmp/perf-PID.map that node, the JVM and others can write. */
#pragma once

#include "profile/profile.h"
#include "target/image.h"

/* An image table (target/image_table.h) of struct perf_map. */
typedef GHashTable PerfMaps;

PerfMaps *perf_maps_new(void);
/* NULL until a stack of the image has had code that no file backs. */
struct perf_map *perf_map_find(PerfMaps *maps, const struct image *image);
/* The image's map, made if need be. The file may come later, even after the process has ended. */
struct perf_map *perf_map_of(PerfMaps *maps, const struct image *image);
/* After a scan: if the image has a compiler that we know, makes the map while /proc has it. */
void perf_map_prepare(PerfMaps *maps, const struct image *image);
/* Reads what the file has gained, or a part if that is much. Returns whether it has caught up. */
bool perf_map_update(struct perf_map *map);
bool perf_map_has_names(const struct perf_map *map);
/* Appends the frame for `address`, if it should have one. False if the map has no name for it. */
bool perf_map_name_frame(struct perf_map *map, struct profile *profile, uint64_t address,
                         GPtrArray *frames);
/* If the process runs a compiler that we know and has no such file, says how to make one. */
void perf_map_advise(struct perf_map *map, const struct image *image, struct quality *quality);
/* Drops its pointers to frames, which it makes again when it is asked. */
void perf_map_forget_frames(struct perf_map *map);
