/* What a variable's type says of the blocks that it points to. */
#pragma once

#include "binary/debug/types_store.h"

enum ownership {
    MAY_BE_UNSET, /* an array, of which a function often fills only a part */
    BORROWS,
    MAY_OWN,   /* a container, or another object */
    OWNS_ALONE /* a unique_ptr or a Box */
};

enum ownership ownership_of(Dwarf_Die type);
/* The size of what a unique_ptr points to; or 0. */
uint64_t owned_size(struct debug_data *data, Dwarf_Die type);
