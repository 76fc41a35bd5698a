/* What heap.bpf.c shares with user/source/heap.c. */
#pragma once

/* Operands, in order, are in the comments. */
enum heap_op {
    HEAP_MALLOC,         /* size */
    HEAP_CALLOC,         /* size, count */
    HEAP_REALLOC,        /* size, old */
    HEAP_REALLOCARRAY,   /* size, old, count */
    HEAP_POSIX_MEMALIGN, /* size, where to put the result */
    HEAP_RESIZE,         /* size, block: in place, returns the size reached */
    HEAP_NEW,            /* size; may throw, so its exits are probed instead of its return */
    HEAP_FREE,           /* block */
};

/* In cookie.flags: the function may jump to another probed one. */
#define HEAP_TAIL_CALLS 1
