/* The page's table, and what ties each of its rows to its stacks. */
#pragma once

#include "profile/group.h"
#include "report/html/page_data.h"

/*
 * A row's key has a part that comes from a frame, its site, and a part that comes from the sample,
 * its scope. Under --cumulative, a sample also counts in the rows that have the scope of its own
 * row and the site of one of its callers.
 */
struct page_rows {
    GHashTable *charges;      /* sample -> struct charge */
    GHashTable *caller_sites; /* frame -> site + 1 */
    guint omitted;
};

struct charge {
    int row;      /* or NO_POSITION */
    guint region; /* the position of the frame that puts it there */
};

/*
 * Writes "rows": each is [scope, site, [a text for each key], [a number or null for each counter]].
 * The number of tables (tables.h) comes as one more counter, here and in the samples.
 * Once the data has `max_size` bytes, the smallest rows become one.
 */
void write_rows(FILE *out, struct page_rows *rows, struct page_data *data,
                const struct selection *shown, const struct view *view, size_t max_size);
void page_rows_release(struct page_rows *rows);

struct charge charge_of(const struct page_rows *rows, const struct sample *sample);
/* NO_POSITION if it puts no sample in a row as a caller. */
int caller_site(const struct page_rows *rows, const struct frame *frame);
