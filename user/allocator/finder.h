/* What an allocator's find_functions() works with. */
#pragma once

#include "allocator/allocator.h"
#include "allocator/functions.h"

#define THROWS true

struct function_finder {
    struct binary *binary;
    bool replaces_malloc; /* the file has functions under the standard names */
    bool has_own_heap;    /* set for a file that may look like an interposer, but is none */
    struct heap_functions found;
};

/* Each table ends with an entry without a name. */
extern const struct heap_function standard_functions[];

/* Adds those of the table that the file has. `skipped` arguments come before the table's. */
void finder_add(const struct function_finder *finder, const struct heap_function *table,
                const char *prefix, const char *suffix, int skipped);
/* The default find_functions(): adds the standard functions under the allocator's usual prefixes.
 */
void find_under_usual_prefixes(const struct allocator *allocator, struct function_finder *finder);
/*
 * A new array of what comes before `ending` in the names of functions. Only an ending that belongs
 * to one allocator will do: a program's own pool_malloc may take any arguments.
 */
GPtrArray *finder_prefixes(const struct function_finder *finder, const char *ending);
