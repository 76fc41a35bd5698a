/* Names for JIT code, from the /tmp/perf-PID.map that node, the JVM and others can write. */
#pragma once

#include "profile/profile.h"
#include "target/image.h"

/* The image's, made if need be. The file may come later, even after the process has ended. */
struct perf_map *perf_map_of(struct image *image);
/* After a scan: if the image has a compiler that we know, makes it while the process is there. */
void perf_map_prepare(struct image *image);
void perf_map_free(struct perf_map *map);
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
