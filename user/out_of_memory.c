#include "out_of_memory.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "error.h"

static char message[512];

/* Past stdio, where stderr may be a stream that allocates. */
static void print_message(void)
{
    G_GNUC_UNUSED ssize_t written = write(STDERR_FILENO, message, strlen(message));
}

static G_GNUC_NORETURN void give_up(const char *lack, const char *detail)
{
    /* Another thread must not exit before this one has undone everything. */
    static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

    pthread_mutex_lock(&lock);
    snprintf(message, sizeof(message), "allocprof: out of %s; %s\n", lack, detail);
    quick_exit(STATUS_FAILURE);
}

/* GLib's fatal errors: no room for a thread's stack, or for a block beyond the usual sizes. */
static GLogWriterOutput write_log(GLogLevelFlags level, const GLogField *fields, gsize count,
                                  void *data)
{
    for (gsize i = 0; level & G_LOG_LEVEL_ERROR && i < count; i++)
        if (g_str_equal(fields[i].key, "MESSAGE"))
            give_up("memory or threads", fields[i].value);
    return g_log_writer_default(level, fields, count, data);
}

void out_of_memory_init(void)
{
    at_quick_exit(print_message);
    g_log_set_writer_func(write_log, NULL, NULL);
}

/* AddressSanitizer needs these functions to be its own. */
#ifndef __SANITIZE_ADDRESS__

/* The definition that ours hides: libc's, or that of an allocator in LD_PRELOAD. */
#define NEXT(name)                          \
    ({                                      \
        static void *_Atomic next;          \
        if (!next)                          \
            next = dlsym(RTLD_NEXT, #name); \
        (__typeof__(&name))next;            \
    })

/* A larger size may come from a target's damaged file, whose reader expects the refusal. */
#define LARGEST_USUAL_BLOCK ((size_t)1 << 30)

static void check(bool is_allocated, size_t count, size_t size)
{
    if (!is_allocated && count && size && size <= LARGEST_USUAL_BLOCK / count)
        give_up("memory", "free some, or raise allocprof's memory limit");
}

void *malloc(size_t size)
{
    void *block = NEXT(malloc)(size);

    check(block, 1, size);
    return block;
}

void *calloc(size_t count, size_t size)
{
    void *block = NEXT(calloc)(count, size);

    check(block, count, size);
    return block;
}

void *realloc(void *old, size_t size)
{
    void *block = NEXT(realloc)(old, size);

    check(block, 1, size);
    return block;
}

/* GLib's slices come from here. */
int posix_memalign(void **block, size_t alignment, size_t size)
{
    int cause = NEXT(posix_memalign)(block, alignment, size);

    check(cause != ENOMEM, 1, size);
    return cause;
}

#endif
