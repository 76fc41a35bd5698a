#include "binary/mini_debug.h"

#include <lzma.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_UNPACKED_BYTES (256 << 20)

struct binary *binary_open_mini_debug(const struct binary *binary)
{
    GElf_Shdr header;

    if (!binary_section(binary, ".gnu_debugdata", &header) || header.sh_size > MAX_UNPACKED_BYTES)
        return NULL;
    g_autofree uint8_t *packed = g_malloc(header.sh_size);
    /* Only what is written takes memory. */
    g_autofree uint8_t *unpacked = g_try_malloc(MAX_UNPACKED_BYTES);
    uint64_t decoder_limit = MAX_UNPACKED_BYTES;
    size_t used = 0, size = 0;

    if (!unpacked ||
        pread(binary->fd, packed, header.sh_size, (off_t)header.sh_offset) !=
            (ssize_t)header.sh_size ||
        lzma_stream_buffer_decode(&decoder_limit, 0, NULL, packed, &used, header.sh_size, unpacked,
                                  &size, MAX_UNPACKED_BYTES) != LZMA_OK)
        return NULL;
    int fd = memfd_create("mini-debug", MFD_CLOEXEC);

    if (fd >= 0 && write(fd, unpacked, size) == (ssize_t)size)
        return binary_open(fd);
    if (fd >= 0)
        close(fd);
    return NULL;
}
