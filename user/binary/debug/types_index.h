/* What libdw cannot look up: a type's scopes, and a type by its name. Each index is made when
 * needed. */
#pragma once

#include "binary/debug/types.h"

struct type_index *type_index_new(void);
void type_index_free(struct type_index *index);

/* For g_free(). */
char *type_qualified_name(struct type type, bool has_arguments);
/* The struct or class with that short name. Unknown if there are several, of different sizes. */
struct type type_store_find(struct debug_data *first, const char *name);
/* The type behind a Rust trait object, whose vtable has that address in the file. */
struct type type_of_vtable(struct debug_data *data, uint64_t address);
