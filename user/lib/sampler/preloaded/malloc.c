/* The C library's allocation functions. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "next.h"

__attribute__((noinline)) static void *malloc_slowly(size_t size)
{
    struct call call;

    return begin_next(&call, size) ? end_call(&call, next.malloc(size)) : NULL;
}

/* No allocator's malloc calls its other functions, so this call needs no recursion guard. */
EXPORTED void *malloc(size_t size)
{
    return passes(this_thread(), size) ? next.malloc(size) : malloc_slowly(size);
}

__attribute__((noinline)) static void free_slowly(void *block)
{
    report_free(block);
    next.free(block);
}

EXPORTED void free(void *block)
{
    if (may_be_picked(block))
        free_slowly(block);
    else
        next.free(block);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    struct call call;

    /* If the product overflows, the call fails and nothing is reported. */
    return begin_next(&call, count * size) ? end_call(&call, next.calloc(count, size)) : NULL;
}

EXPORTED void *realloc(void *old, size_t size)
{
    struct call call;

    if (!begin_next(&call, size))
        return NULL;
    bool was_picked = note_free(old);
    void *block = next.realloc(old, size);

    if (was_picked && !block && size)
        report_kept(old);
    return end_call(&call, block);
}

EXPORTED int posix_memalign(void **result, size_t alignment, size_t size)
{
    struct call call;

    if (!begin_next(&call, size))
        return ENOMEM;
    int error = next.posix_memalign(result, alignment, size);

    end_call(&call, error ? NULL : *result);
    return error;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    struct call call;

    return begin_next(&call, size) ? end_call(&call, next.aligned_alloc(alignment, size)) : NULL;
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
    struct call call;

    return begin_next(&call, size) ? end_call(&call, next.memalign(alignment, size)) : NULL;
}

/* Some allocators implement the functions below without calling those above. */

EXPORTED void *valloc(size_t size)
{
    return memalign(getauxval(AT_PAGESZ), size);
}

EXPORTED void *pvalloc(size_t size)
{
    size_t page = getauxval(AT_PAGESZ), pages = size / page + (size % page || !size);
    size_t rounded = pages > SIZE_MAX / page ? SIZE_MAX : pages * page;
    struct call call;

    return begin_next(&call, size) ? end_call(&call, next.memalign(page, rounded)) : NULL;
}

EXPORTED void *reallocarray(void *old, size_t count, size_t size)
{
    if (!__builtin_mul_overflow(count, size, &size))
        return realloc(old, size);
    errno = ENOMEM;
    return NULL;
}

EXPORTED char *strndup(const char *text, size_t most)
{
    size_t length = strnlen(text, most);
    char *copy = malloc(length + 1);

    if (copy)
        *(char *)mempcpy(copy, text, length) = 0;
    return copy;
}

EXPORTED char *strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = malloc(size);

    return copy ? memcpy(copy, text, size) : NULL;
}

EXPORTED void free_sized(void *block, __attribute__((unused)) size_t size)
{
    free(block);
}

EXPORTED void free_aligned_sized(void *block, __attribute__((unused)) size_t alignment,
                                 __attribute__((unused)) size_t size)
{
    free(block);
}
