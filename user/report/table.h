/* The parts of the table that other reports share. */
#pragma once

#include "profile/group.h"
#include "report/grid.h"

/* Ends a list of rows, `count` of which were left out. */
void write_more_rows(const struct terminal *terminal, guint count);
/* The per-call and GC tables, and perhaps the summary, fitted to `width` unless that is 0. */
char *details_text(const struct selection *shown, const struct view *view, int width,
                   bool with_summary);
