/*
 * C++ new and delete. A C++ library's versions call malloc and free, so we forward to them. An
 * allocator's own versions do not, so we call its malloc, and call its new only if that fails. No
 * exception then unwinds between begin_call() and end_call().
 */
#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>

#include "new_forms.h"
#include "next.h"

/* No overload takes more than three arguments, and extra arguments do no harm. */
typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

enum {
    PLAIN,
    ALIGNED
};
enum {
    NOTHROW,
    THROWS
};

#define NEW_FIELD(name, aligned, throws) new_function *name;
#define DELETE_FIELD(name) delete_function *name;

static struct {
    NEWS(NEW_FIELD)
    DELETES(DELETE_FIELD)
    enum {
        UNKNOWN,
        LEFT_TO_LIBRARY,
        BY_MALLOC
    } way;
} forms;

#define FIND_NEW(name, aligned, throws) forms.name = find_optional(#name);
#define FIND_DELETE(name) forms.name = find_optional(#name);

/* Early, so as not to clear an error that the program has yet to ask dlerror() for. */
__attribute__((constructor, noinline)) static void find_forms(void)
{
    if (__atomic_load_n(&forms.way, __ATOMIC_ACQUIRE) != UNKNOWN)
        return;
    void *plain = find_optional("_Znwm");

    if (plain) {
        NEWS(FIND_NEW)
        DELETES(FIND_DELETE)
    }
    __atomic_store_n(&forms.way, !plain || is_beside_malloc(plain) ? BY_MALLOC : LEFT_TO_LIBRARY,
                     __ATOMIC_RELEASE);
}

INLINE bool is_left_to_library(void)
{
    if (!LIKELY(__atomic_load_n(&forms.way, __ATOMIC_ACQUIRE) != UNKNOWN))
        find_forms();
    return forms.way == LEFT_TO_LIBRARY;
}

/* RTLD_NEXT misses a C++ library that a C program loads later, so search from the caller's file. */
static new_function *find_for_caller(const char *name, const void *caller)
{
    Dl_info file;
    void *library = dladdr(caller, &file) ? dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *function = library ? dlsym(library, name) : NULL;
    Dl_info ours, its;

    if (library)
        dlclose(library);
    return function && dladdr(function, &its) && dladdr(&forms, &ours) &&
                   its.dli_fbase != ours.dli_fbase
               ? function
               : NULL;
}

#define DEFINE_NEW(name, aligned, throws)                                                  \
    EXPORTED void *name(size_t size, size_t second, size_t third)                          \
    {                                                                                      \
        if (is_left_to_library() && forms.name)                                            \
            return forms.name(size, second, third);                                        \
        void *block = aligned == ALIGNED ? memalign(second, size) : malloc(size);          \
                                                                                           \
        if (LIKELY(block))                                                                 \
            return block;                                                                  \
        new_function *own =                                                                \
            forms.name ? forms.name : find_for_caller(#name, __builtin_return_address(0)); \
                                                                                           \
        if (!own && throws == THROWS)                                                      \
            abort();                                                                       \
        return own ? own(size, second, third) : NULL;                                      \
    }

#define DEFINE_DELETE(name)                                      \
    EXPORTED void name(void *block, size_t second, size_t third) \
    {                                                            \
        if (is_left_to_library() && forms.name)                  \
            forms.name(block, second, third);                    \
        else                                                     \
            free(block);                                         \
    }

NEWS(DEFINE_NEW)
DELETES(DEFINE_DELETE)
