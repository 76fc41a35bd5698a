/* An ELF file, from its allocator's code to the stubs and patches for it. */
#include <sys/mman.h>
#include <unistd.h>

#include "binary/unwind/unwind_table.h"
#include "source/sampler/hooks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC);

    g_assert_true(write(fd, data, size) == (ssize_t)size);

    struct module module = {.binary = binary_open(fd)};

    if (!module.binary)
        return 0;
    g_array_unref(unwind_table_build(module.binary));

    struct hooks *hooks = hooks_plan(&module);

    /* To learn their size, it assembles them. */
    if (hooks)
        g_assert_cmpuint(hooks_stub_bytes(hooks), >, 0);
    hooks_free(hooks);
    binary_free(module.binary);
    return 0;
}
