/* jemalloc's own functions. A program that looks for them finds ours even without jemalloc. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "next.h"

#define ALIGNMENT(flags) ((size_t)1 << ((flags)&63))
#define ZEROED 64

static struct {
    void *(*mallocx)(size_t, int);
    void *(*rallocx)(void *, size_t, int);
    size_t (*xallocx)(void *, size_t, size_t, int);
    void (*dallocx)(void *, int);
    void (*sdallocx)(void *, size_t, int);
    bool found;
} jemalloc;

/* Early, so as not to clear an error that the program has yet to ask dlerror() for. */
__attribute__((constructor)) static void find_jemalloc(void)
{
    if (LIKELY(__atomic_load_n(&jemalloc.found, __ATOMIC_ACQUIRE)))
        return;
    /* tcmalloc has sdallocx but none of the others. */
    jemalloc.sdallocx = find_optional("sdallocx");
    if ((jemalloc.mallocx = find_optional("mallocx"))) {
        jemalloc.rallocx = find_optional("rallocx");
        jemalloc.xallocx = find_optional("xallocx");
        jemalloc.dallocx = find_optional("dallocx");
    }
    __atomic_store_n(&jemalloc.found, true, __ATOMIC_RELEASE);
}

EXPORTED void *mallocx(size_t size, int flags)
{
    struct call call;

    find_jemalloc();
    if (jemalloc.mallocx)
        return begin_next(&call, size) ? end_call(&call, jemalloc.mallocx(size, flags)) : NULL;
    void *block = ALIGNMENT(flags) > 1 ? memalign(ALIGNMENT(flags), size) : malloc(size);

    return block && flags & ZEROED ? memset(block, 0, malloc_usable_size(block)) : block;
}

static void *move(void *old, size_t size, int flags)
{
    size_t old_size = malloc_usable_size(old);
    void *block = mallocx(size, flags);

    if (block) {
        memcpy(block, old, size < old_size ? size : old_size);
        free(old);
    }
    return block;
}

EXPORTED void *rallocx(void *old, size_t size, int flags)
{
    struct call call;

    find_jemalloc();
    if (!jemalloc.rallocx)
        return move(old, size, flags);
    if (!begin_next(&call, size))
        return NULL;
    bool was_picked = note_free(old);
    void *block = jemalloc.rallocx(old, size, flags);

    if (was_picked && !block)
        report_kept(old);
    return end_call(&call, block);
}

EXPORTED size_t xallocx(void *block, size_t size, size_t extra, int flags)
{
    struct call call;

    find_jemalloc();
    if (!jemalloc.xallocx || !begin_next(&call, size))
        return malloc_usable_size(block);
    size_t reached = jemalloc.xallocx(block, size, extra, flags);

    if (reached >= size)
        note_free(block);
    end_call(&call, reached >= size ? block : NULL);
    return reached;
}

EXPORTED void dallocx(void *block, int flags)
{
    find_jemalloc();
    if (!jemalloc.dallocx) {
        free(block);
        return;
    }
    note_free(block);
    jemalloc.dallocx(block, flags);
}

EXPORTED void sdallocx(void *block, size_t size, int flags)
{
    find_jemalloc();
    if (!jemalloc.sdallocx) {
        free(block);
        return;
    }
    note_free(block);
    jemalloc.sdallocx(block, size, flags);
}
