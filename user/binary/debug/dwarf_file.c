#include "binary/debug/dwarf_file.h"

#include <dwarf.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "binary/debug/debug_file.h"

#define COMPRESSED_WITH_ZSTD 2 /* ELFCOMPRESS_ZSTD, which Debian 12's elf.h and libelf lack */
#define FD_PATH_LENGTH 32

/* libdw reads every section that it knows, and would open any path that names a supplement. */
static bool is_never_used(const char *section)
{
    static const char *const unused[] = {"debug_mac", "debug_pub",    "debug_gnu", "debug_frame",
                                         "debugdata", "debugaltlink", "debug_sup"};

    for (size_t i = 0; i < G_N_ELEMENTS(unused); i++)
        if (strstr(section, unused[i]))
            return true;
    return !strstr(section, "debug");
}

/* The places of variables are often half of the DWARF. */
static bool is_not_for_lines(const char *section)
{
    return strstr(section, "debug_loc") || is_never_used(section);
}

static bool is_not_for_variables(const char *section)
{
    return g_str_has_suffix(section, "debug_line") || is_never_used(section);
}

static void unpack_zstd(struct dwarf_file *file, Elf_Scn *section, GElf_Shdr *header, size_t size)
{
    Elf_Data *data = elf_getdata(section, NULL);
    void *buffer = g_malloc0(size);

    g_ptr_array_add(file->buffers, buffer);
    if (ZSTD_decompress(buffer, size, (char *)data->d_buf + sizeof(Elf64_Chdr),
                        data->d_size - sizeof(Elf64_Chdr)) != size)
        header->sh_type = SHT_NOBITS;
    data->d_buf = buffer;
    data->d_type = ELF_T_BYTE;
    data->d_size = header->sh_size = size;
    header->sh_flags &= ~SHF_COMPRESSED;
    gelf_update_shdr(section, header);
}

/* Makes the section's content our own copy. libdw trusts its last string to end there. */
static void read_section(struct dwarf_file *file, Elf_Scn *section, GElf_Shdr *header,
                         const char *name)
{
    GElf_Chdr packing;

    if (g_str_has_prefix(name, ".zdebug"))
        elf_compress_gnu(section, 0, 0);
    else if (gelf_getchdr(section, &packing) && packing.ch_type == COMPRESSED_WITH_ZSTD)
        unpack_zstd(file, section, header, packing.ch_size);
    else if (header->sh_flags & SHF_COMPRESSED)
        elf_compress(section, 0, 0);

    Elf_Data *data = elf_getdata(section, NULL);

    if (!data || !data->d_buf || !data->d_size)
        return;
    /* Packed twice, it would be unpacked again by libdw, with no limit. */
    if (gelf_getshdr(section, header) &&
        (header->sh_flags & SHF_COMPRESSED || (g_str_has_prefix(name, ".z") && data->d_size >= 4 &&
                                               memcmp(data->d_buf, "ZLIB", 4) == 0))) {
        header->sh_type = SHT_NOBITS;
        gelf_update_shdr(section, header);
        return;
    }
    file->size += data->d_size;
    if (g_str_has_suffix(name, "_str") || g_str_has_suffix(name, "_str.dwo"))
        ((char *)data->d_buf)[data->d_size - 1] = 0;
}

static struct dwarf_file *open_alone(struct binary *binary, enum dwarf_use use)
{
    struct dwarf_file *file =
        NEW(struct dwarf_file, .use = use, .buffers = g_ptr_array_new_with_free_func(g_free));
    Elf *elf = binary_reopen(binary, use == DWARF_LINES ? is_not_for_lines : is_not_for_variables);
    GElf_Shdr header;
    size_t names = 0;

    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;

        if (name && header.sh_type != SHT_NOBITS && elf_ndxscn(section) != names)
            read_section(file, section, &header, name);
    }
    /* From the descriptor libdw would learn a folder, and look for more files there. */
    elf_cntl(elf, ELF_C_FDDONE);
    file->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    if (file->dwarf)
        return file;
    elf_end(elf);
    dwarf_file_free(file);
    return NULL;
}

struct dwarf_file *dwarf_file_open(struct binary *binary, enum dwarf_use use)
{
    struct dwarf_file *file = open_alone(binary, use);

    if (file && binary->supplement && (file->supplement = open_alone(binary->supplement, use)))
        dwarf_setalt(file->dwarf, file->supplement->dwarf);
    return file;
}

void dwarf_file_free(struct dwarf_file *file)
{
    if (!file)
        return;
    Elf *elf = dwarf_getelf(file->dwarf);

    dwarf_end(file->dwarf);
    elf_end(elf);
    dwarf_file_free(file->supplement);
    g_ptr_array_unref(file->buffers);
    g_free(file);
}

/* ---- Split DWARF ---- */

static uint64_t id_of(Dwarf_CU *unit)
{
    uint64_t id = 0;

    dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    return id;
}

static bool has_split_unit(const struct dwarf_file *file, uint64_t id)
{
    uint8_t type;

    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(file->dwarf, unit, &unit, NULL, &type, NULL, NULL) == 0;)
        if (type == DW_UT_split_compile && id_of(unit) == id)
            return true;
    return false;
}

/* A file in memory with the sections as we read them; or -1. */
static int copy_to_memory(const struct dwarf_file *file)
{
    int fd = memfd_create("dwo", MFD_CLOEXEC);
    Elf *from = dwarf_getelf(file->dwarf), *to = elf_begin(fd, ELF_C_WRITE, NULL);
    GElf_Ehdr top;
    GElf_Shdr header;
    bool done = gelf_getehdr(from, &top) && gelf_newehdr(to, ELFCLASS64);

    top.e_phnum = 0;
    done = done && gelf_update_ehdr(to, &top);
    for (Elf_Scn *section = NULL; done && (section = elf_nextscn(from, section));) {
        Elf_Scn *copy = elf_newscn(to);
        Elf_Data *data = elf_newdata(copy);

        done = data && gelf_getshdr(section, &header);
        header.sh_addralign = 1;
        done = done && gelf_update_shdr(copy, &header);

        const Elf_Data *content =
            done && header.sh_type != SHT_NOBITS ? elf_getdata(section, NULL) : NULL;

        if (content) {
            data->d_buf = content->d_buf;
            data->d_size = content->d_size;
        }
    }
    done = done && elf_update(to, ELF_C_WRITE) > 0;
    elf_end(to);
    if (!done && fd >= 0)
        close(fd);
    return done ? fd : -1;
}

static int copy_of_split(struct dwarf_file *file, const struct binary *holder, Dwarf_Die *unit,
                         const char *name)
{
    Dwarf_Attribute attribute;
    g_autoptr(GPtrArray) candidates = binary_open_split_files(
        holder, dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute)), name);
    int copy = -1;

    for (guint i = 0; i < candidates->len && copy < 0; i++) {
        struct dwarf_file *split = open_alone(candidates->pdata[i], file->use);

        if (split && file->size + split->size <= MAX_TABLE_BYTES &&
            has_split_unit(split, id_of(unit->cu))) {
            file->size += split->size;
            copy = copy_to_memory(split);
        }
        dwarf_file_free(split);
    }
    return copy;
}

/* The table of strings that `text` lies in, or NULL. */
static Elf_Data *strings_with(Elf *elf, const char *text)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        Elf_Data *data = gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
                                 header.sh_flags & SHF_STRINGS
                             ? elf_getdata(section, NULL)
                             : NULL;

        if (data && (uintptr_t)text - (uintptr_t)data->d_buf < data->d_size)
            return data;
    }
    return NULL;
}

/*
 * libdw joins a split unit only by opening the path that the skeleton names: in our root, and
 * whatever kind of file it is. So for that one call, the name is that of our checked copy.
 */
bool dwarf_file_join_split(struct dwarf_file *file, const struct binary *holder, Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(
        dwarf_attr(unit, dwarf_hasattr(unit, DW_AT_dwo_name) ? DW_AT_dwo_name : DW_AT_GNU_dwo_name,
                   &attribute));
    Elf_Data *strings = name ? strings_with(dwarf_getelf(file->dwarf), name) : NULL;
    int copy = strings ? copy_of_split(file, holder, unit, name) : -1;
    Dwarf_Die split = {0};

    if (copy < 0)
        return false;
    char *real = strings->d_buf;
    g_autofree char *stand_in = g_malloc0(strings->d_size + FD_PATH_LENGTH);

    g_snprintf(stand_in + (name - real), FD_PATH_LENGTH, "/proc/self/fd/%d", copy);
    strings->d_buf = stand_in;
    dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
    strings->d_buf = real;
    close(copy);
    if (split.cu)
        *unit = split;
    return split.cu != NULL;
}
