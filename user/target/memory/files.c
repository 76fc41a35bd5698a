#include "target/memory/files.h"

#include <inttypes.h>
#include <unistd.h>

#include "binary/debug/debug_file.h"
#include "binary/demangle/demangle.h"
#include "binary/elf/symbols.h"
#include "target/procfs.h"

#define MAX_SEGMENTS 64
#define MAX_INNER_SYMBOLS 16
#define DELETED " (deleted)"

static void release_file(void *data)
{
    struct loaded_file *file = data;

    g_free(file->name);
    g_free(file->path);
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
        file.name = g_path_get_basename(file.path);
        file.is_libc =
            g_regex_match_simple("^libc(\\.so|-|_malloc_debug)", file.name, G_REGEX_RAW, 0);
        end = file.data.end;
        g_array_append_val(files, file);
    }
    g_array_sort(files, compare_starts);
    return files;
}

struct binary *file_binary(const struct space *space, struct loaded_file *file)
{
    const struct vma *mapping = file->is_tried ? NULL : space_mapping_at(space, file->code);
    int fd = mapping ? space_open_file(space, mapping) : -1;

    file->is_tried = true;
    if (fd < 0 || !(file->binary = binary_open(fd)))
        return file->binary;
    int root = proc_open_root(space_thread(space));

    binary_find_debug_files(file->binary, root, file->path);
    if (root >= 0)
        close(root);
    return file->binary;
}

struct loaded_file *file_with_data_at(const GArray *files, uint64_t address)
{
    struct loaded_file *file = last_starting_by(files, address);

    return file && address < file->data.end ? file : NULL;
}

static const struct symbol *variable_at(struct binary *binary, uint64_t address)
{
    const GArray *sorted = binary_symbols(binary);
    const struct symbol *symbol = last_starting_by(sorted, address);

    for (int i = 0; symbol && i < MAX_INNER_SYMBOLS; i++, symbol--) {
        if (symbol->type == STT_OBJECT && address - symbol->address < symbol->size)
            return symbol;
        if ((const char *)symbol == sorted->data)
            break;
    }
    return NULL;
}

char *file_name_variable(const struct loaded_file *file, uint64_t address, uint64_t fallback)
{
    const struct symbol *symbol =
        file->binary ? variable_at(file->binary, address - file->bias) : NULL;

    if (!symbol)
        return g_strdup_printf("%s:0x%" PRIx64, file->name, fallback - file->bias);
    g_autofree char *stem = symbol_stem(symbol->name);
    char *dot = strrchr(stem, '.');

    /* GCC numbers the static variables of functions. */
    if (dot && dot > stem && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")])
        *dot = '\0';
    g_autofree char *name = demangle(stem);
    char *tag = strstr(name, "[abi:");

    if (tag && g_str_has_suffix(name, "]"))
        *tag = '\0';

    return g_strconcat(file->name, ":", name, NULL);
}
