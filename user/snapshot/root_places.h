/* Where in a process's memory native roots can be. */
#pragma once

#include "probe/thread_list.h"
#include "target/memory/files.h"
#include "target/memory/ranges.h"

/* Visits the parts of the range that the process may have written pointers to. */
void visit_written(const struct space *space, struct range range, range_visitor *visit, void *data);
/* The part that is in use. Empty if the thread runs on a stack that the program made for itself. */
struct range stack_of(const GArray *stacks, const struct thread_state *thread);
/* The thread's thread-local variables, unless they are on its stack. */
struct range locals_of(const struct space *space, const GArray *stacks,
                       const struct thread_state *thread);
bool file_is_only_allocator(const struct loaded_file *file);
/* The C library, the loader, a language's standard library or an allocator. */
bool file_is_runtime(const struct loaded_file *file);
/* The sampler's variables are no roots: they keep the address of each block that it picked. */
bool file_is_sampler(const struct space *space, struct loaded_file *file);
bool may_be_on_heap(const struct space *space, uint64_t word);
