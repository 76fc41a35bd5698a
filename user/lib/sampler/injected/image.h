/* The parts of the injected image. */
#pragma once

#define INJECTED 1 /* as the build does, for tools that read one file */

#include "heap/moved_frame.h"
#include "lib/sampler/sampler.h"

#pragma GCC visibility push(hidden)

extern struct sampler_control control;

/* The processor's folder has these. */
uintptr_t thread_pointer(void);
/* Returns 0 or a negative errno. */
long advise(uint64_t address, uint64_t length, int advice);

/* threads.c */
uint32_t *undoing_threads(void);

/* calls.c. The entries call these. */
struct open_call;

void begin_hooked_call(const struct hooked_call *hooked, struct open_call *open);
void end_hooked_call(struct open_call *open, uint64_t result);
/* Leaves the block in OPERAND_POINTER, or else 0: the hooked function must then go on. */
void stand_in_for_new(struct hooked_call *hooked);

/* undo.c: takes the hooks out of one file, where allocprof has left without doing so. */
void consider_undoing(struct thread *thread, const struct patched_page *pages);

#pragma GCC visibility pop
