/* An ELF file, from its .eh_frame, its Go table and its code to the table that the kernel searches.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "binary/unwind/unwind_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC);

    g_assert_true(write(fd, data, size) == (ssize_t)size);

    struct binary *binary = binary_open(fd);

    if (binary)
        g_array_unref(unwind_table_build(binary));
    binary_free(binary);
    return 0;
}
