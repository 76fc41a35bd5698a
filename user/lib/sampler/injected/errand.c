/*
 * Loads the library. This runs before any relocation, so it may use nothing but its argument: no
 * global, no string constant and no function of another file.
 */
#include "errand.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "../sampler.h"

#define CALL(function, ...) ((long (*)(long, ...))errand->function)(__VA_ARGS__)

INLINE long open_library(struct errand *errand, const char *path)
{
    long library = CALL(dlopen, (long)path, RTLD_NOW);
    const char *message = library ? NULL : (const char *)CALL(dlerror, 0);

    for (size_t i = 0; message && i + 1 < sizeof(errand->loader_error); i++)
        if (!(errand->loader_error[i] = message[i]))
            break;
    return library;
}

INLINE void append_number(char *text, long number)
{
    long unit = 1;

    while (*text)
        text++;
    while (number / unit >= 10)
        unit *= 10;
    for (; unit; unit /= 10)
        *text++ = (char)('0' + number / unit % 10);
}

/* For a process that cannot see or read the file, and may have nowhere to write one. */
INLINE long open_from_memory(struct errand *errand, const int *error)
{
    long fd = CALL(syscall, SYS_memfd_create, errand->memfd_name, MFD_CLOEXEC), library = 0;

    if (fd >= 0 &&
        CALL(syscall, SYS_write, fd, errand->file, errand->file_size) == (long)errand->file_size) {
        append_number(errand->descriptor_path, fd);
        library = open_library(errand, errand->descriptor_path);
    } else {
        errand->memfd_errno = *error;
    }
    if (fd >= 0)
        CALL(syscall, SYS_close, fd);
    return library;
}

SITE void SAMPLER_RUN_ERRAND(struct errand *errand)
{
    int *error = (int *)CALL(errno_location, 0), saved = *error;
    long library = !errand->hook && errand->path[0] ? open_library(errand, errand->path) : 0;

    if (!errand->hook && !library && errand->file_size)
        library = open_from_memory(errand, error);
    if (library)
        errand->hook = CALL(dlsym, library, errand->hook_name);
    if (errand->hook)
        CALL(hook, 0);
    *error = saved;
}
