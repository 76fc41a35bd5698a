#include "graph/column.h"

#include <errno.h>
#include <sys/mman.h>

#define LEAST_BYTES (1 << 16)
#define HUGE_FROM (4 << 20)

void column_free(struct column *column)
{
    if (column->mapped)
        munmap(column->data, column->mapped);
    g_free(column);
}

void column_grow(struct column *column, size_t bytes)
{
    size_t size = MAX(1ULL << g_bit_storage(bytes - 1), LEAST_BYTES);
    void *data = column->mapped
                     ? mremap(column->data, column->mapped, size, MREMAP_MAYMOVE)
                     : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (data == MAP_FAILED)
        g_error("cannot map %zu bytes: %s", size, g_strerror(errno));
    /* References lead anywhere, and a miss in the TLB would cost as much as the read. */
    if (size >= HUGE_FROM)
        madvise(data, size, MADV_HUGEPAGE);
    column->data = data;
    column->mapped = size;
}
