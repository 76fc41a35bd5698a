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

struct stand_in_rule {
    const char *name, *stand_in;
    struct arguments arguments; /* as in struct stand_in */
};

/* Each table ends with an entry without a name. */
extern const struct heap_function standard_functions[];
extern const struct stand_in_rule operator_stand_ins[];

/* Adds those of the table that the file has. `skipped` arguments come before the table's. */
void finder_add(const struct function_finder *finder, const struct heap_function *table,
                const char *prefix, const char *suffix, int skipped);
/*
 * For functions that have been added. A program may define an operator new of its own, so unless
 * the name `is_proven` to be the allocator's, the function must share data with its stand-in.
 */
void finder_add_stand_ins(const struct function_finder *finder, const struct stand_in_rule *rules,
                          const char *prefix, bool is_proven);
/* The default find_functions(): adds the standard functions under the allocator's usual prefixes.
 */
void find_under_usual_prefixes(const struct allocator *allocator, struct function_finder *finder);
/*
 * A new array of what comes before `ending` in the names of functions. Only an ending that belongs
 * to one allocator will do: a program's own pool_malloc may take any arguments.
 */
GPtrArray *finder_prefixes(const struct function_finder *finder, const char *ending);
