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

uint64_t thread_pointer_of(uint64_t record)
{
    return record;
}

/* They end below the record, and begin as far into a unit of alignment as they do in the file. */
int64_t offset_of_program_tls(const Elf64_Phdr *segment)
{
    uint64_t padding = -(segment->p_vaddr + segment->p_memsz) & (MAX(segment->p_align, 1) - 1);

    return (int64_t) - (segment->p_memsz + padding);
}

int64_t offset_of_static_tls(int64_t loaders_offset)
{
    return -loaders_offset;
}
