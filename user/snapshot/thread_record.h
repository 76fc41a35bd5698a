/* Where the C library keeps its record of a thread, which depends on the processor. */
#pragma once

#include "target/memory/space.h"

uint64_t record_of_thread(struct space *space, uint64_t thread_pointer);
/* A cheap first test. */
bool may_be_thread_record(struct space *space, uint64_t address);
