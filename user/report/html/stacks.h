/* The samples and their stacks, from which the page draws its graphs. */
#pragma once

#include "report/html/rows.h"

/*
 * Writes these lists, whose members refer to each other and to texts by position:
 *
 *   functions  [name, module, file, line, whether its label has the module, whether it is no code]
 *   frames     [function, file, line, its site as a caller]
 *   nodes      two numbers for each node of a tree of frames: how far back its parent is, and its
 *              frame. The first is the root
 *   tags       the texts other than frames by which a search finds a sample
 *   samples    [node, wrappers below its region, row, tags, a number for each counter...]
 *
 * As the data nears `max_size` bytes, the smallest samples lose callers to "[omitted]", and merge.
 * Returns how many did. Their counters are all kept.
 */
guint write_stacks(FILE *out, struct page_data *data, const struct selection *shown,
                   const struct page_rows *rows, size_t max_size);
