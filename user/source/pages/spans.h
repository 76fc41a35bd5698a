/* The kernel's map of who owns each page: mending what its programs could not see. */
#pragma once

#include "source/source.h"

/* Has the programs find allocprof, and a way to read page tables if there is one. */
void spans_set_up(struct kernel *kernel);
/*
 * Asks /proc which owned pages are gone, and takes them off their rows. Those that were written
 * after MADV_FREE go back to theirs. `images` is id -> struct image, and `spared` the ids to pass
 * over. Unless this check `is_last`, spans that changed just now are left for the next time.
 */
void spans_check(struct kernel *kernel, GHashTable *images, GHashTable *spared, bool is_last);
/* Appends struct live_block for each run of the image's pages that one row owns. */
void spans_list_pages(struct kernel *kernel, const struct image *image, GArray *runs);
/* Drops those of images that have ended. */
void spans_sweep(struct kernel *kernel);
