/* Where the C library keeps its record of a thread, which depends on the processor. */
#pragma once

#include "target/memory/space.h"

uint64_t record_of_thread(struct space *space, uint64_t thread_pointer);
/* A cheap first test. */
bool may_be_thread_record(struct space *space, uint64_t address);
uint64_t thread_pointer_of(uint64_t record);

/* Each gives the offset of a file's thread-local variables from the thread pointer. */
int64_t offset_of_program_tls(const Elf64_Phdr *segment);
int64_t offset_of_static_tls(int64_t loaders_offset);
