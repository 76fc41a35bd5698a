/* Static probes, as a file lists them in SystemTap's notes. */
#pragma once

#include "binary/elf/binary.h"

/* The strings live as long as the file. */
struct static_probe {
    uint64_t address;
    uint64_t semaphore; /* its address, or 0 */
    const char *name;
    const char *arguments; /* such as "8@%rdi 8@%rsi" */
};

/* Those of `provider`, as struct static_probe. Nothing says that their addresses are sound. */
GArray *binary_static_probes(const struct binary *binary, const char *provider);
