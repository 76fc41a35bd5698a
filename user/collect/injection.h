/* Under --sample: which processes get their allocators hooked, and when. */
#pragma once

#include "collect/parts.h"
#include "sampler/bell_abi.h"

/* Unless the plan samples, the other functions do nothing. */
struct injection *injection_new(const struct parts *parts);
void injection_free(struct injection *injection);
void injection_release_image(struct injection *injection, struct image *image);
/* What was kept for files that have left the cache. */
void injection_release_idle(struct injection *injection);

/* Before a command starts. False if it cannot be hooked, and needs the preloaded library. */
bool injection_takes_command(struct injection *injection);
/* For the processes that were adopted and scanned. Fails if one that -p names is refused. */
bool injection_start(struct injection *injection, GError **error);

/* During a scan: whether the image will be sampled through hooks. */
bool injection_covers(struct injection *injection, const struct image *image);
/* After a scan. */
void injection_update(struct injection *injection, struct image *image);
/* `last` as for a source's poll. */
void injection_poll(struct injection *injection, struct image *image, bool last);
/* A thread waits at a bell until injection_answer_rings(), which the image's scan must precede. */
void injection_note_ring(struct injection *injection, const struct ring_event *ring);
bool injection_has_rings(const struct injection *injection);
void injection_answer_rings(struct injection *injection);

/* Unhooks every process. Call this while the sampler's probes are still attached. */
void injection_leave(struct injection *injection);
/* Fails if a process was refused after the start, and none was hooked. */
bool injection_check_outcome(const struct injection *injection, GError **error);
