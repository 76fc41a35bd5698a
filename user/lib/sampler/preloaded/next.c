/* Finding the allocator that comes after us. */
#include <dlfcn.h>
#include <errno.h>

#include "next.h"

static void *find_original(const char *name)
{
    /* Not a tail call: dlsym() looks at where it was called from. */
    void *volatile function = dlsym(RTLD_NEXT, name);

    return function;
}

static void first_free(void *block)
{
    if (block && find_next())
        next.free(block);
}

struct next next = {.free = first_free};

bool find_next(void)
{
    /* Older C libraries allocate in dlsym, but cope if the allocation fails. */
    static __thread bool finding;
    static bool found;

    if (LIKELY(__atomic_load_n(&found, __ATOMIC_ACQUIRE)))
        return true;
    if (finding)
        return false;
    int saved = errno;

    finding = true;
    next.malloc = find_original("malloc");
    next.calloc = find_original("calloc");
    next.realloc = find_original("realloc");
    next.posix_memalign = find_original("posix_memalign");
    next.aligned_alloc = find_original("aligned_alloc");
    next.memalign = find_original("memalign");
    next.free = find_original("free");
    finding = false;
    errno = saved;
    __atomic_store_n(&found, true, __ATOMIC_RELEASE);
    return true;
}

void *find_optional(const char *name)
{
    int saved = errno;
    void *function = find_next() ? find_original(name) : NULL;

    /* The first call takes the message, and the second frees it. */
    while (!function && dlerror())
        continue;
    errno = saved;
    return function;
}

bool is_beside_malloc(const void *function)
{
    Dl_info its, mallocs;

    return dladdr(function, &its) && dladdr(next.malloc, &mallocs) &&
           its.dli_fbase == mallocs.dli_fbase;
}
