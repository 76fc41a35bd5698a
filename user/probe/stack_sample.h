/* The registers and stack of a thread that runs, as one timer interrupt found them. */
#pragma once

#include <sys/types.h>

#include "binary/debug/expression.h"

/*
 * False if the thread waits, or does not run by the deadline, or we may not sample it. The copy
 * ends after 64 KiB, or before a page that is not resident; its bytes are for g_free().
 */
bool stack_sample_take(pid_t thread, gint64 deadline, struct registers *registers,
                       struct copied_memory *stack);
