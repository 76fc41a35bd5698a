/* On x86-64 the thread pointer leads to the record, which begins with its own address. */
#include "snapshot/thread_record.h"

uint64_t record_of_thread(struct space *space G_GNUC_UNUSED, uint64_t thread_pointer)
{
    return thread_pointer;
}

bool may_be_thread_record(struct space *space, uint64_t address)
{
    return address && space_word(space, address) == address;
}
