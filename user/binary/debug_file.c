#include "binary/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_DIRECTORY "/usr/lib/debug"

/* What proves a candidate right: the build ID or, without one, a checksum. */
struct wanted {
    const uint8_t *id;
    ssize_t id_length;
    GElf_Word checksum;
};

/* Opening a FIFO would block, and opening a device may do anything, so look before opening. */
static int reopen_if_regular(int handle)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", handle);
    struct stat status;
    int fd = -1;

    if (handle < 0)
        return -1;
    if (fstat(handle, &status) == 0 && S_ISREG(status.st_mode))
        fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    close(handle);
    return fd;
}

int open_regular(const char *path)
{
    return reopen_if_regular(open(path, O_PATH | O_CLOEXEC));
}

static int open_resolving(int root, const char *path, uint64_t resolve)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = resolve};

    return reopen_if_regular((int)syscall(SYS_openat2, root, path, &how, sizeof(how)));
}

int open_regular_in(int root, const char *path)
{
    return open_resolving(root, path, RESOLVE_IN_ROOT);
}

int open_plain_in(int root, const char *path)
{
    return open_resolving(root, path, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
}

static GElf_Word checksum_of(const struct binary *binary)
{
    uint8_t buffer[65536];
    uLong sum = 0;
    ssize_t length;

    for (off_t at = 0; (uint64_t)at < binary->size; at += length) {
        length = pread(binary->fd, buffer, sizeof(buffer), at);
        if (length <= 0)
            break;
        sum = crc32(sum, buffer, (uInt)length);
    }
    return (GElf_Word)sum;
}

static struct binary *open_if_wanted(int fd, const struct wanted *wanted)
{
    struct binary *candidate = fd < 0 ? NULL : binary_open(fd);
    const void *id;

    if (!candidate)
        return NULL;
    if (wanted->id_length > 0
            ? dwelf_elf_gnu_build_id(candidate->elf, &id) == wanted->id_length &&
                  memcmp(id, wanted->id, wanted->id_length) == 0
            : candidate->size <= MAX_TABLE_BYTES && checksum_of(candidate) == wanted->checksum)
        return candidate;
    binary_free(candidate);
    return NULL;
}

static char *id_text(const uint8_t *id, ssize_t length)
{
    GString *text = length > 0 && length <= 64 ? g_string_new(NULL) : NULL;

    for (ssize_t i = 0; text && i < length; i++)
        g_string_append_printf(text, "%02x", id[i]);
    return text ? g_string_free(text, FALSE) : NULL;
}

/* Tries the build ID's path, then `paths`, which it frees. */
static struct binary *search(int root, const struct wanted *wanted, GPtrArray *paths)
{
    g_autofree char *id = id_text(wanted->id, wanted->id_length);
    struct binary *found = NULL;

    if (id && wanted->id_length > 1)
        g_ptr_array_insert(paths, 0,
                           g_strdup_printf(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", id, id + 2));
    for (guint i = 0; i < paths->len && !found; i++)
        found = open_if_wanted(open_regular_in(root, paths->pdata[i]), wanted);
    g_ptr_array_unref(paths);
    return found;
}

static struct binary *find_separate(struct binary *binary, int root, const char *directory)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    struct wanted wanted = {0};
    const char *link = dwelf_elf_gnu_debuglink(binary->elf, &wanted.checksum);

    wanted.id_length = dwelf_elf_gnu_build_id(binary->elf, (const void **)&wanted.id);
    if (link) {
        g_ptr_array_add(paths, g_build_filename(directory, link, NULL));
        g_ptr_array_add(paths, g_build_filename(directory, ".debug", link, NULL));
        g_ptr_array_add(paths, g_build_filename(DEBUG_DIRECTORY, directory, link, NULL));
    }
    return search(root, &wanted, paths);
}

static struct binary *find_supplement(struct binary *binary, int root, const char *directory)
{
    Elf_Data *data = elf_getdata(binary_section(binary, ".gnu_debugaltlink", NULL), NULL);
    const char *link = data ? data->d_buf : NULL;
    size_t length = link ? strnlen(link, data->d_size) + 1 : 0;

    if (!link || length >= data->d_size)
        return NULL;
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    struct wanted wanted = {(const uint8_t *)link + length, (ssize_t)(data->d_size - length), 0};

    g_ptr_array_add(paths, g_build_filename(link[0] == '/' ? "/" : directory, link, NULL));
    return search(root, &wanted, paths);
}

void binary_find_debug_files(struct binary *binary, int root, const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);

    if (!binary_section(binary, ".debug_info", NULL))
        binary->debug = find_separate(binary, root, directory);
    if (binary->debug)
        binary = binary->debug;
    binary->supplement = find_supplement(binary, root, directory);
}

char *binary_build_id(const struct binary *binary)
{
    const uint8_t *id = NULL;
    ssize_t length = dwelf_elf_gnu_build_id(binary->elf, (const void **)&id);

    return id_text(id, length);
}
