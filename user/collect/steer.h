/*
 * A run whose caller decides when each instrument is on, and reads the signals itself. It prints
 * nothing. Its uprobes are out, but for a window on one process at a time.
 */
#pragma once

#include "collect/collect.h"

/* The request's plan must be steered. NULL on failure. */
struct run *steer_begin(const struct request *request, GError **error);
/* Probes may still be closing when this returns: call links_finish() before exit. */
void steer_end(struct run *run);
/* Scans new code and polls, as far as either is due. That may take long, so not in a window. */
void steer_keep_up(struct run *run);

/* `origins` has a bit for each enum origin. A process that is not followed has no probes. */
struct window_size steer_size_window(struct run *run, pid_t pid, unsigned origins);
bool steer_load_window(struct run *run, pid_t pid, unsigned origins, GError **error);
/* Call steer_close_window() whatever it returns. */
bool steer_open_window(struct run *run, pid_t pid, unsigned origins, GError **error);
/* What all hits of uprobes have cost so far. In a long window, call it now and then. */
int64_t steer_cost_ns(struct run *run);
/* A new array of struct live_block: what the open window has seen made, and not freed. */
GArray *steer_list_blocks(struct run *run, pid_t pid);
/* Waits until the probes are out. Returns a new table of the blocks left: address -> row. */
GHashTable *steer_close_window(struct run *run);

/* A new array of struct live_block: the pages that were first touched since their source began. */
GArray *steer_list_pages(struct run *run, pid_t pid);
/* As of the last poll; NULL once the row's process has ended. */
const struct sample *steer_sample(const struct run *run, uint64_t row);
