/*
 * The code from which a held thread makes system calls. After each, the code closes the file that
 * the thread has open for us, restores its signal mask and registers, and jumps back. A tracer that
 * lives stops the thread before that.
 */
#pragma once

#include <sys/types.h>

#include "containers.h"
#include "processor.h"

#define DETOUR_BYTES 256
#define DETOUR_NAME_BYTES 32

struct detour {
    pid_t tid;
    uint64_t address;
    uint64_t registers[TRAP_FRAME_WORDS]; /* to go back with */
    uint64_t mask;                        /* likewise */
    long file;                            /* the target's descriptor, or -1 */
};

/* `name` goes at the very start. */
void detour_assemble(const struct detour *detour, const char *name, uint8_t code[DETOUR_BYTES]);

/* These set or read the registers of the stopped thread. */

/* The result of a call that `opens` is the file from then on. */
bool detour_aim(const struct detour *detour, long call, const uint64_t arguments[6], bool opens);
bool detour_result(const struct detour *detour, long *result);
bool detour_go_back(const struct detour *detour);
