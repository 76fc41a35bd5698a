/* glibc exports the layout of its records for debuggers. */
#pragma once

#include "target/memory/files.h"

/* The offset of a field such as "pthread_dtvp", or the size of one such as "sizeof_pthread". */
bool thread_db_number(struct space *space, const GArray *files, const char *name, uint32_t *number);
/* The address of one of the C library's variables, or 0. */
uint64_t libc_variable(struct space *space, const GArray *files, const char *name);
