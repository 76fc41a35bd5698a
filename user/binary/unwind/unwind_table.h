/* A file's .eh_frame, reduced to the rules that bpf/core/unwind.h follows. */
#pragma once

#include "binary/elf/binary.h"
#include "core/abi.h"

/* Returns struct unwind_row by file offset, and fills in binary->functions. */
GArray *unwind_table_build(struct binary *binary);
