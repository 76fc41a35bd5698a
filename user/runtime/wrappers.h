/* Functions that allocate only on behalf of their callers. */
#pragma once

#include <stdbool.h>

/* `name` is demangled. */
bool is_allocator_wrapper(const char *module, const char *name, const char *file);
