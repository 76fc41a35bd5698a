#include "target/memory/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include "binary/debug/debug_file.h"
#include "binary/elf/names.h"
#include "binary/elf/regular_file.h"
#include "target/procfs.h"

#define MAX_SEGMENTS 64
#define DELETED " (deleted)"

static void release_file(void *data)
{
    struct loaded_file *file = data;

    g_free(file->name);
    g_free(file->path);
    g_array_unref(file->arrays);
    if (file->shared)
        g_hash_table_unref(file->shared);
    else
        binary_free(file->binary);
}

/* From the headers that the file's first mapping holds. */
static bool find_data(struct space *space, uint64_t start, struct loaded_file *file)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    bool has_bias = false;

    if (!space_read(space, start, &header, sizeof(header)) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    for (unsigned i = 0; i < MIN(header.e_phnum, MAX_SEGMENTS); i++) {
        space_read(space, start + header.e_phoff + i * sizeof(segment), &segment, sizeof(segment));
        if (segment.p_type == PT_TLS)
            file->tls = segment;
        if (segment.p_type != PT_LOAD)
            continue;
        if (!has_bias)
            file->bias = start - (segment.p_vaddr - segment.p_offset);
        has_bias = true;
        if (segment.p_flags & PF_W && !file->data.start)
            file->data.start = file->bias + segment.p_vaddr;
        if (segment.p_flags & PF_W)
            file->data.end = file->bias + segment.p_vaddr + segment.p_memsz;
    }
    return file->data.start < file->data.end;
}

/* As opposed to a file that the process only reads. */
static bool runs_code_of(const GArray *mappings, guint first)
{
    const struct vma *all = (const struct vma *)mappings->data;

    for (guint i = first; i < mappings->len && i < first + MAX_SEGMENTS; i++)
        if (all[i].path == all[first].path && (i == first || all[i].offset || i == first + 1) &&
            all[i].is_executable)
            return true;
    return false;
}

/* As in a profile, redis-server goes by that name, and not as the file that it is a link to. */
static char *invoked_name(pid_t thread, const char *path, const char *link)
{
    g_autofree char *comm = proc_comm((pid_t)proc_status(thread, "Tgid"));
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *alias = g_build_filename(directory, comm, NULL);
    int root = proc_open_root(thread), fd = comm && root >= 0 ? open_regular_in(root, alias) : -1;
    struct stat own, other;
    bool is_alias = fd >= 0 && fstat(fd, &other) == 0 && stat(link, &own) == 0 &&
                    own.st_ino == other.st_ino && own.st_dev == other.st_dev;

    if (fd >= 0)
        close(fd);
    if (root >= 0)
        close(root);
    return g_path_get_basename(is_alias ? alias : path);
}

GArray *files_list(struct space *space)
{
    const GArray *mappings = space_mappings(space);
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", space_thread(space));
    g_autofree char *program = g_file_read_link(link, NULL);
    GArray *files = ARRAY_OF(struct loaded_file);
    uint64_t end = 0;

    g_array_set_clear_func(files, release_file);
    FOR_EACH (const struct vma, mapping, mappings) {
        struct loaded_file file = {.code = mapping->range.start,
                                   .is_program = g_strcmp0(program, mapping->path) == 0};

        /* The segments of a small file may all begin in its first page. */
        if (mapping->offset || *mapping->path != '/' || mapping->is_shared || file.code < end ||
            !runs_code_of(mappings, INDEX_OF(mapping)) || !find_data(space, file.code, &file) ||
            !space_mapping_at(space, file.data.end - 1))
            continue;
        file.path = g_strdup(mapping->path);
        if (g_str_has_suffix(file.path, DELETED))
            file.path[strlen(file.path) - strlen(DELETED)] = '\0';
        file.name = file.is_program ? invoked_name(space_thread(space), file.path, link)
                                    : g_path_get_basename(file.path);
        file.is_libc =
            g_regex_match_simple("^libc(\\.so|-|_malloc_debug)", file.name, G_REGEX_RAW, 0);
        file.arrays = ARRAY_OF(struct range);
        end = file.data.end;
        g_array_append_val(files, file);
    }
    g_array_sort(files, compare_starts);
    return files;
}

void files_share_binaries(GArray *files, GHashTable *binaries)
{
    FOR_EACH (struct loaded_file, file, files)
        file->shared = g_hash_table_ref(binaries);
}

/* Takes over `fd`. */
static struct binary *open_with_debug_files(const struct space *space, int fd, const char *path)
{
    struct binary *binary = binary_open(fd);
    int root = binary ? proc_open_root(space_thread(space)) : -1;

    if (binary)
        binary_find_debug_files(binary, root, path);
    if (root >= 0)
        close(root);
    return binary;
}

struct binary *file_binary(const struct space *space, struct loaded_file *file)
{
    const struct vma *mapping = file->is_tried ? NULL : space_mapping_at(space, file->code);
    int fd = mapping ? space_open_file(space, mapping) : -1;
    struct stat status;

    file->is_tried = true;
    if (fd < 0)
        return file->binary;
    if (!file->shared)
        return file->binary = open_with_debug_files(space, fd, file->path);
    /* An inode keeps its number while we have it open. */
    g_autofree char *key =
        fstat(fd, &status) ? NULL : g_strdup_printf("%lx:%lx", status.st_dev, status.st_ino);

    if (!key || (file->binary = g_hash_table_lookup(file->shared, key)))
        close(fd);
    else if ((file->binary = open_with_debug_files(space, fd, file->path)))
        g_hash_table_insert(file->shared, g_steal_pointer(&key), file->binary);
    return file->binary;
}

struct loaded_file *file_at(const GArray *files, uint64_t address)
{
    struct loaded_file *all = (struct loaded_file *)files->data;
    struct loaded_file *below = last_starting_by(files, address);
    guint next = below ? below - all + 1 : 0;

    if (below && address < below->data.end)
        return below;
    return next < files->len && address >= all[next].code ? &all[next] : NULL;
}

struct loaded_file *file_with_data_at(const GArray *files, uint64_t address)
{
    struct loaded_file *file = last_starting_by(files, address);

    return file && address < file->data.end ? file : NULL;
}

char *file_name_variable(const struct loaded_file *file, int type, uint64_t address)
{
    g_autofree char *name = file->binary ? binary_name_at(file->binary, type, address) : NULL;

    return name ? g_strconcat(file->name, ":", name, NULL) : NULL;
}
