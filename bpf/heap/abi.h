/* What heap.bpf.c shares with user/source/heap. */
#pragma once

#include "core/abi.h"

/* Operands, in order, are in the comments. */
enum heap_op {
    HEAP_MALLOC,         /* size */
    HEAP_CALLOC,         /* size, count */
    HEAP_STRDUP,         /* string, and perhaps a limit on its length */
    HEAP_POSIX_MEMALIGN, /* size, where to put the result */
    HEAP_FREE,           /* block */
    HEAP_REALLOC,        /* size, old, and perhaps a count */
    HEAP_REALLOCF,       /* size, old: it frees the old block if it fails */
    HEAP_RESIZE,         /* size, block: in place, returns the size reached */
};

#define HEAP_HAS_OLD_BLOCK(op) ((op) >= HEAP_REALLOC)

/* In cookie.flags of a request: the function may jump to another probed one. */
#define HEAP_TAIL_CALLS 1
/* Of a start: the branch condition under which it counts. */
#define HEAP_CONDITION 31
/* Of an exit, as in struct call_exit. */
#define HEAP_HAS_SIZE 1
#define HEAP_IS_STATUS 2
#define HEAP_ELSE_FAILS 4
#define HEAP_HAS_RETURNED 8 /* it is a return probe */
