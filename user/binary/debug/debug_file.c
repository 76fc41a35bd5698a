#include "binary/debug/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "binary/debug/debug_dirs.h"
#include "binary/elf/mini_debug.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

/* What proves a candidate right: the build ID or, without one, a checksum. */
struct wanted {
    const char *id;
    GElf_Word checksum;
    const char *name; /* that the debug link gives; or NULL */
};

enum {
    WORTH_NOTHING,
    WORTH_SYMBOLS,
    WORTH_DWARF
};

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

static char *id_text(const uint8_t *id, ssize_t length)
{
    GString *text = length > 1 && length <= 64 ? g_string_new(NULL) : NULL;

    for (ssize_t i = 0; text && i < length; i++)
        g_string_append_printf(text, "%02x", id[i]);
    return text ? g_string_free(text, FALSE) : NULL;
}

char *binary_build_id(const struct binary *binary)
{
    const uint8_t *id = NULL;
    ssize_t length = dwelf_elf_gnu_build_id(binary->elf, (const void **)&id);

    return id_text(id, length);
}

bool binary_has_dwarf(const struct binary *binary)
{
    return binary_section(binary, ".debug_info", NULL) ||
           binary_section(binary, ".zdebug_info", NULL);
}

static struct binary *open_if_wanted(int fd, const struct wanted *wanted)
{
    struct binary *candidate = binary_open(fd);

    if (!candidate)
        return NULL;
    g_autofree char *id = binary_build_id(candidate);

    if (wanted->id
            ? g_strcmp0(id, wanted->id) == 0
            : candidate->size <= MAX_TABLE_BYTES && checksum_of(candidate) == wanted->checksum)
        return candidate;
    binary_free(candidate);
    return NULL;
}

struct binary *binary_open_with_id(int fd, const char *build_id)
{
    return open_if_wanted(fd, &(struct wanted){.id = build_id});
}

/* A stripped copy has the build ID too. dwz's supplement may have only strings. */
static int worth_of(const struct binary *candidate)
{
    if (!candidate)
        return WORTH_NOTHING;
    return binary_has_dwarf(candidate) || binary_section(candidate, ".debug_str", NULL)
               ? WORTH_DWARF
           : binary_section(candidate, ".symtab", NULL) ? WORTH_SYMBOLS
                                                        : WORTH_NOTHING;
}

static void keep_better(struct binary **best, struct binary *candidate)
{
    if (worth_of(candidate) <= worth_of(*best)) {
        binary_free(candidate);
        return;
    }
    binary_free(*best);
    *best = candidate;
}

/* Tries the build ID's path and `paths` in the target's root, then our own places. */
static struct binary *search(int root, const struct wanted *wanted, GPtrArray *paths)
{
    g_autoptr(GPtrArray) ours = g_ptr_array_new_with_free_func(g_free);
    struct binary *best = NULL;

    if (wanted->id) {
        g_autofree char *below =
            g_strdup_printf(".build-id/%.2s/%s.debug", wanted->id, wanted->id + 2);

        g_ptr_array_insert(paths, 0, g_build_filename(DEBUG_DIRECTORY, below, NULL));
        debug_dirs_find(wanted->id, ours);
        debug_dirs_guess(below, ours);
        g_ptr_array_add(ours, g_strdup(paths->pdata[0]));
    } else if (wanted->name) {
        debug_dirs_find(wanted->name, ours);
    }
    for (guint i = 0; i < paths->len && worth_of(best) < WORTH_DWARF; i++)
        keep_better(&best, open_if_wanted(open_regular_in(root, paths->pdata[i]), wanted));
    for (guint i = 0; i < ours->len && worth_of(best) < WORTH_DWARF; i++)
        keep_better(&best, open_if_wanted(open_regular(ours->pdata[i]), wanted));
    return best;
}

static struct binary *find_separate(const struct binary *binary, int root, const char *directory)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *id = binary_build_id(binary);
    struct wanted wanted = {.id = id};
    const char *link = wanted.name = dwelf_elf_gnu_debuglink(binary->elf, &wanted.checksum);

    if (link) {
        g_ptr_array_add(paths, g_build_filename(directory, link, NULL));
        g_ptr_array_add(paths, g_build_filename(directory, ".debug", link, NULL));
        g_ptr_array_add(paths, g_build_filename(DEBUG_DIRECTORY, directory, link, NULL));
    }
    return search(root, &wanted, paths);
}

/* Sets `*path` to the one that the link names. */
static char *read_supplement_link(const struct binary *binary, const char **path)
{
    Elf_Data *data = elf_getdata(binary_section(binary, ".gnu_debugaltlink", NULL), NULL);
    const char *link = *path = data ? data->d_buf : NULL;
    size_t length = link ? strnlen(link, data->d_size) + 1 : 0;

    return link && length < data->d_size
               ? id_text((const uint8_t *)link + length, (ssize_t)(data->d_size - length))
               : NULL;
}

char *binary_supplement_id(const struct binary *binary)
{
    return read_supplement_link(binary, &(const char *){NULL});
}

/* Finds or notes what the DWARF of `holder` refers to. */
static void complete(struct binary *holder, int root, const char *directory)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    const char *link;
    g_autofree char *id = read_supplement_link(holder, &link);

    if (id) {
        g_ptr_array_add(paths, g_build_filename(link[0] == '/' ? "/" : directory, link, NULL));
        holder->supplement = search(root, &(struct wanted){.id = id}, paths);
    }
    /* Split DWARF has this table. Its files are opened when needed, perhaps after the target. */
    if (binary_section(holder, ".debug_addr", NULL)) {
        holder->root = fcntl(root, F_DUPFD_CLOEXEC, 0);
        holder->directory = g_strdup(directory);
    }
}

void binary_find_debug_files(struct binary *binary, int root, const char *path)
{
    g_autofree char *directory = g_path_get_dirname(path);

    if (!binary_has_dwarf(binary))
        binary->debug = find_separate(binary, root, directory);
    complete(binary->debug ? binary->debug : binary, root, directory);
    if (!binary->debug && !binary_has_dwarf(binary) && !binary_section(binary, ".symtab", NULL))
        binary->debug = binary_open_mini_debug(binary);
}

struct binary *debug_file_find(const char *build_id, const char *path)
{
    g_autoptr(GPtrArray) none = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *directory = g_path_get_dirname(path);
    int root = open("/", O_PATH | O_CLOEXEC);
    struct binary *found = search(-1, &(struct wanted){.id = build_id}, none);
    struct binary *program = binary_open_with_id(open_regular(path), build_id);

    if (program)
        keep_better(&found, find_separate(program, root, directory));
    keep_better(&found, program);
    if (found)
        complete(found, root, directory);
    close(root);
    return found;
}

GPtrArray *binary_open_split_files(const struct binary *holder, const char *built_in,
                                   const char *name)
{
    g_autoptr(GPtrArray) ours = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    GPtrArray *files = g_ptr_array_new_with_free_func((GDestroyNotify)binary_free);
    g_autofree char *base = g_path_get_basename(name);

    if (holder->directory) {
        g_ptr_array_add(paths,
                        g_build_filename(*name == '/' || !built_in ? "/" : built_in, name, NULL));
        g_ptr_array_add(paths, g_build_filename(holder->directory, name, NULL));
        g_ptr_array_add(paths, g_build_filename(holder->directory, base, NULL));
    }
    debug_dirs_find(base, ours);
    for (guint i = 0; i < paths->len + ours->len; i++) {
        struct binary *file =
            binary_open(i < paths->len ? open_regular_in(holder->root, paths->pdata[i])
                                       : open_regular(ours->pdata[i - paths->len]));

        if (file)
            g_ptr_array_add(files, file);
    }
    return files;
}
