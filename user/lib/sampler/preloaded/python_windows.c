/* allocprof does not write to a process that preloads the sampler, so its one window never ends. */
#include <dlfcn.h>
#include <errno.h>

#include "lib/sampler/python.h"

#define RAW_DOMAIN 0 /* a PyMemAllocatorDomain; those of enum python_domain follow */

typedef void access_function(int domain, struct python_allocator *allocator);

struct turn begin_turn(void)
{
    /* Only now, as Python replaces the hooks as it starts if it is told to use another allocator.
     */
    SAMPLER_PYTHON_HOOK = &SAMPLER_PYTHON_LINK;
    return (struct turn){.phase = WINDOW_OPEN, .stretch = 1};
}

void end_turn(__attribute__((unused)) const struct turn *turn)
{
}

void report_python_pick(void *block, size_t size, uint32_t mean,
                        __attribute__((unused)) uint32_t stretch)
{
    report_pick(SAMPLER_PYTHON_PICKED, block, size, mean);
}

void report_freed(void *block)
{
    SAMPLER_FREED(block);
}

void python_rest(void)
{
}

static void *find_global(const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);

    while (!symbol && dlerror())
        continue;
    return symbol;
}

static void hook_python(void)
{
    const unsigned long *version = find_global("Py_Version");
    struct python_setup *setup = &SAMPLER_PYTHON_LINK.setup;
    struct python_allocator raw;

    if (!version || *version < OLDEST_SAMPLED_PYTHON || find_global(FREE_THREADED_MARK))
        return;
    access_function *get = find_global("PyMem_GetAllocator");
    access_function *set = find_global("PyMem_SetAllocator");

    if (!get || !set)
        return;
    get(RAW_DOMAIN, &raw);
    get(RAW_DOMAIN + 1 + DOMAIN_OBJECTS, &setup->pymalloc);
    if (setup->pymalloc.context || setup->pymalloc.malloc == raw.malloc)
        return;
#define FIND(name) setup->symbols.name = find_global(#name);
    PYTHON_SYMBOLS(FIND)
    for (enum python_domain domain = 0; domain < DOMAIN_COUNT; domain++) {
        struct python_allocator hooks = python_hooks(domain);

        set(RAW_DOMAIN + 1 + (int)domain, &hooks);
    }
}

__attribute__((constructor)) static void hook_at_start(void)
{
    int saved = errno;

    hook_python();
    errno = saved;
}
