/* The relocatable object file that Julia keeps, for its own backtraces, of all that it compiles. */
#pragma once

#include "binary/elf/binary.h"

/* Where the code lies in the binary's debug data. Its symbols count from 0. */
#define JIT_CODE_BASE 0x1000

/* `code_size` picks the section. NULL if `file` is no such object. */
struct binary *jit_object_open(const GByteArray *file, uint64_t code_size);
