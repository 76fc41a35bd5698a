/* Unwind rules for code that has no unwind data, from what it does on its way to a return. */
#pragma once

#include "binary/elf/binary.h"

/* Appends a struct cfi_rule pair around each call in `code`, and each write that may cause a page
 fault, whose frame can be worked out. */
void derive_rules(struct binary *binary, struct range code, GArray *rules);
