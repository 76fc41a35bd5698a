#include "binary/elf/mini_debug.h"

#include <lzma.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_UNPACKED_BYTES (64 << 20)
#define MAX_COMPRESSION 20 /* symbols pack about six to one */
#define DECODER_BYTES (128 << 20)

static bool unpack(const struct binary *binary, const GElf_Shdr *header, int to)
{
    size_t room = CLAMP(MAX_COMPRESSION * header->sh_size, 1 << 20, MAX_UNPACKED_BYTES);
    uint8_t *packed = g_malloc(header->sh_size), *unpacked = g_malloc(room);
    uint64_t decoder_limit = DECODER_BYTES;
    size_t used = 0, size = 0;
    bool done = pread(binary->fd, packed, header->sh_size, (off_t)header->sh_offset) ==
                    (ssize_t)header->sh_size &&
                lzma_stream_buffer_decode(&decoder_limit, 0, NULL, packed, &used, header->sh_size,
                                          unpacked, &size, room) == LZMA_OK &&
                write(to, unpacked, size) == (ssize_t)size;

    g_free(packed);
    g_free(unpacked);
    return done;
}

struct binary *binary_open_mini_debug(const struct binary *binary)
{
    GElf_Shdr header;

    if (!binary_section(binary, ".gnu_debugdata", &header) || header.sh_size > MAX_UNPACKED_BYTES)
        return NULL;
    int fd = memfd_create("mini-debug", MFD_CLOEXEC);

    if (fd < 0 || unpack(binary, &header, fd))
        return binary_open(fd);
    close(fd);
    return NULL;
}
