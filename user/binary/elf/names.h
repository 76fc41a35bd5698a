/* The names that people gave to functions and variables, by a file's symbols. */
#pragma once

#include "binary/elf/binary.h"

#define THREAD_LOCAL_PREFIX "tls+" /* before the offset of a variable that has no symbol */

/* A new string, or NULL. `type` is STT_FUNC, STT_OBJECT, or STT_TLS for an offset. */
char *binary_name_at(struct binary *binary, int type, uint64_t address);
