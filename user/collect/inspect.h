/* Looks at processes as a run would, but plants nothing in them. */
#pragma once

#include "error.h"

struct file_findings {
    const char *name;
    guint probes;
    guint stepped;
    bool has_unwind_data;
    bool has_symbols;
    bool has_lines;
};

typedef void file_visitor(const struct file_findings *file);

/* Fails as a run would, if there is nothing to probe. */
bool inspect(GArray *pids, file_visitor *visit, GError **error);
