#include "binary/elf/binary.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binary/debug/lines.h"
#include "binary/debug/variables.h"
#include "binary/elf/symbols.h"
#include "binary/unwind/callers.h"
#include "processor.h"

#define MAX_SEGMENTS 256
#define LONGEST_INSTRUCTION 15
#define MAX_COMPRESSION 100
#define MAX_SMALL_PARTS (64 << 20)

static bool is_small_by_nature(const GElf_Shdr *header, const char *name)
{
    return header->sh_type == SHT_NOTE || (name && strstr(name, "debug") && strstr(name, "link"));
}

/* libelf reads each of these whole, and a sparse file has any size for free. */
static bool has_swollen_parts(const struct binary *binary)
{
    GElf_Shdr header = {0};
    size_t names = 0;

    elf_getshdrstrndx(binary->elf, &names);
    gelf_getshdr(elf_getscn(binary->elf, names), &header);

    uint64_t sum = MIN(header.sh_size, binary->size);

    FOR_EACH (const GElf_Phdr, segment, binary->segments)
        sum += segment->p_type == PT_NOTE ? segment->p_filesz : 0;
    for (Elf_Scn *section = NULL;
         sum <= MAX_SMALL_PARTS && (section = elf_nextscn(binary->elf, section));)
        if (gelf_getshdr(section, &header) &&
            is_small_by_nature(&header, elf_strptr(binary->elf, names, header.sh_name)))
            sum += MIN(header.sh_size, binary->size);
    return sum > MAX_SMALL_PARTS;
}

struct binary *binary_open(int fd)
{
    if (fd < 0)
        return NULL;
    struct binary *binary = NEW(struct binary, .fd = fd, .root = -1);
    struct stat status;
    GElf_Ehdr header;
    GElf_Phdr segment;

    binary->segments = ARRAY_OF(GElf_Phdr);
    binary->functions = ARRAY_OF(struct range);
    elf_version(EV_CURRENT);
    binary->elf = elf_begin(fd, ELF_C_READ, NULL);
    if (fstat(fd, &status) || !gelf_getehdr(binary->elf, &header) ||
        header.e_machine != ELF_MACHINE || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB) {
        binary_free(binary);
        return NULL;
    }
    binary->size = status.st_size;
    binary->modified = status.st_mtim;
    binary->entry = header.e_entry;
    for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(binary->elf, i, &segment); i++) {
        segment.p_filesz =
            MIN(segment.p_filesz, binary->size - MIN(binary->size, segment.p_offset));
        g_array_append_val(binary->segments, segment);
    }
    if (has_swollen_parts(binary))
        g_clear_pointer(&binary, binary_free);
    return binary;
}

void binary_free(struct binary *binary)
{
    if (!binary)
        return;
    source_index_free(binary->source);
    variable_index_free(binary->variables);
    call_frames_free(binary->call_frames);
    symbols_free(binary->symbols);
    binary_free(binary->debug);
    binary_free(binary->supplement);
    g_array_unref(binary->segments);
    g_array_unref(binary->functions);
    elf_end(binary->elf);
    close(binary->fd);
    if (binary->root >= 0)
        close(binary->root);
    g_free(binary->directory);
    g_free(binary);
}

void binary_replace_debug(struct binary *binary, struct binary *debug)
{
    g_clear_pointer(&binary->source, source_index_free);
    g_clear_pointer(&binary->symbols, symbols_free);
    binary_free(binary->debug);
    binary->debug = debug;
}

/* The memory that a section takes once read; or more than any limit, if it is a bomb. */
static uint64_t unpacked_size(const struct binary *binary, const GElf_Shdr *header,
                              const char *name)
{
    uint64_t words[2] = {0}, size;

    if (!(header->sh_flags & SHF_COMPRESSED) && !g_str_has_prefix(name, ".zdebug"))
        return header->sh_size;
    if (pread(binary->fd, words, sizeof(words), (off_t)header->sh_offset) != sizeof(words))
        return 0;
    size = header->sh_flags & SHF_COMPRESSED ? words[1]
                                             : GUINT64_FROM_BE(words[0] >> 32 | words[1] << 32);
    return size > 1 << 20 && size / MAX_COMPRESSION > header->sh_size ? G_MAXUINT64
                                                                      : MAX(size, header->sh_size);
}

/* A file that was only touched still has its build ID. */
static bool is_overwritten(const struct binary *binary, Elf *now)
{
    const void *old_id, *new_id;
    struct stat status;

    if (fstat(binary->fd, &status) == 0 &&
        memcmp(&status.st_mtim, &binary->modified, sizeof(status.st_mtim)) == 0)
        return false;
    ssize_t length = dwelf_elf_gnu_build_id(binary->elf, &old_id);

    return length <= 0 || dwelf_elf_gnu_build_id(now, &new_id) != length ||
           memcmp(old_id, new_id, length) != 0;
}

Elf *binary_reopen(struct binary *binary, bool (*is_unwanted)(const char *section))
{
    Elf *elf = elf_begin(binary->fd, ELF_C_READ, NULL);
    uint64_t room = MAX_TABLE_BYTES;
    size_t names = 0;
    GElf_Shdr header;

    if (!elf || is_overwritten(binary, elf)) {
        elf_end(elf);
        return NULL;
    }
    elf_getshdrstrndx(binary->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(binary->elf, names, header.sh_name) : NULL;

        if (!name || header.sh_type == SHT_NOBITS)
            continue;
        bool is_wanted = elf_ndxscn(section) == names || !is_unwanted(name);
        uint64_t size = is_wanted ? unpacked_size(binary, &header, name) : 0;

        if (is_wanted && size <= room) {
            room -= size;
            continue;
        }
        binary->is_oversized |= is_wanted;
        header.sh_type = SHT_NOBITS;
        gelf_update_shdr(section, &header);
    }
    return elf;
}

uint64_t binary_dwarf_bytes(const struct binary *binary)
{
    uint64_t bytes = 0;
    size_t names = 0;
    GElf_Shdr header;

    elf_getshdrstrndx(binary->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        const char *name = gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS
                               ? elf_strptr(binary->elf, names, header.sh_name)
                               : NULL;

        if (name && strstr(name, "debug_"))
            bytes += MIN(unpacked_size(binary, &header, name), MAX_TABLE_BYTES);
    }
    return MIN(bytes, MAX_TABLE_BYTES) +
           (binary->supplement ? binary_dwarf_bytes(binary->supplement) : 0);
}

const GElf_Phdr *binary_segment(const struct binary *binary, uint32_t type)
{
    FOR_EACH (const GElf_Phdr, segment, binary->segments)
        if (segment->p_type == type)
            return segment;
    return NULL;
}

const GElf_Phdr *binary_segment_at(const struct binary *binary, uint64_t address)
{
    FOR_EACH (const GElf_Phdr, segment, binary->segments)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return segment;
    return NULL;
}

bool binary_offset_of(const struct binary *binary, uint64_t address, uint64_t *offset)
{
    const GElf_Phdr *segment = binary_segment_at(binary, address);

    if (segment)
        *offset = address - segment->p_vaddr + segment->p_offset;
    return segment != NULL;
}

bool binary_address_of(const struct binary *binary, uint64_t offset, uint64_t *address)
{
    FOR_EACH (const GElf_Phdr, segment, binary->segments) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            offset - segment->p_offset < segment->p_filesz) {
            *address = offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    return false;
}

bool binary_read(const struct binary *binary, uint64_t address, void *to, size_t size)
{
    uint64_t offset;

    return binary_offset_of(binary, address, &offset) &&
           pread(binary->fd, to, size, (off_t)offset) == (ssize_t)size;
}

const uint8_t *binary_code(struct binary *binary, uint64_t address, size_t *length)
{
    uint64_t into = address - binary->window.start;

    if (into >= binary->window.length || binary->window.length - into < LONGEST_INSTRUCTION) {
        const GElf_Phdr *segment = binary_segment_at(binary, address);

        binary->window.length = 0;
        if (!segment || !(segment->p_flags & PF_X))
            return NULL;
        size_t size =
            MIN(sizeof(binary->window.bytes), segment->p_filesz - (address - segment->p_vaddr));

        if (!binary_read(binary, address, binary->window.bytes, size))
            return NULL;
        binary->window.start = address;
        binary->window.length = size;
        into = 0;
    }
    *length = binary->window.length - into;
    return binary->window.bytes + into;
}

Elf_Scn *binary_section(const struct binary *binary, const char *name, GElf_Shdr *header)
{
    GElf_Shdr own;
    size_t names;

    if (!header)
        header = &own;
    if (elf_getshdrstrndx(binary->elf, &names))
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
            header->sh_size <= binary->size &&
            g_strcmp0(elf_strptr(binary->elf, names, header->sh_name), name) == 0)
            return section;
    }
    return NULL;
}

bool binary_is_go(const struct binary *binary)
{
    /* A plugin of Go 1.19 has only the last, which holds the runtime's own variables. */
    return binary_section(binary, ".go.buildinfo", NULL) ||
           binary_section(binary, ".gopclntab", NULL) || binary_section(binary, ".noptrdata", NULL);
}

const struct range *binary_function_at(const struct binary *binary, uint64_t address)
{
    const struct range *function = last_starting_by(binary->functions, address);

    return function && address < function->end ? function : NULL;
}

int compare_starts(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

    return (x > y) - (x < y);
}

void *last_starting_by(const GArray *array, uint64_t address)
{
    size_t size = g_array_get_element_size((GArray *)array), low = 0, high = array->len;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (compare_starts(array->data + middle * size, &address) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? array->data + (low - 1) * size : NULL;
}
