#include "report/http/exposition.h"

#include <glib.h>
#include <inttypes.h>

void write_family(FILE *out, const char *name, const char *help)
{
    fprintf(out, "# HELP allocprof_%s %s.\n# TYPE allocprof_%s %s\n", name, help, name,
            g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

void write_single(FILE *out, const char *name, const char *help, int64_t value)
{
    write_family(out, name, help);
    fprintf(out, "allocprof_%s %" PRId64 "\n", name, value);
}
