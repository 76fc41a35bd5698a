/*
 * The way into a process. At a bell, one of its threads waits in the kernel, between two
 * instructions, until it is stopped or dismissed. A bell's trap also guards its instruction: while
 * the trap is in, no thread runs the bytes behind it.
 */
#pragma once

#include "probe/links.h"
#include "sampler/bell_abi.h"
#include "target/image.h"

extern const struct bpf_code bell_code;

/* Puts bells on all of `sites`, uint64_t addresses in the module, and appends to `links`. */
bool bell_attach(struct kernel *kernel, const struct image *image, const struct module *module,
                 const GArray *sites, GArray *links, GError **error);
/* Once armed, the next thread that comes to a bell rings, with EVENT_RING. All others pass. */
void bell_arm(struct kernel *kernel, const struct image *image, bool arms);
/* Since it was armed. Only so many threads may wait at once. */
bool bell_was_passed(struct kernel *kernel, const struct image *image);

/* `ring` is the event's value. A claim is false if the thread has given up waiting. */
bool bell_claim(struct kernel *kernel, uint64_t ring);
void bell_dismiss(struct kernel *kernel, uint64_t ring);
/* For a claimed thread that has stopped. False unless the stop came right after the bell. */
bool bell_read_ring(struct kernel *kernel, uint64_t ring, struct ring *held);
