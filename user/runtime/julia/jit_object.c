#include "runtime/julia/jit_object.h"
#include "processor.h"

#include <sys/mman.h>
#include <unistd.h>

/* The base of the other loaded sections, so that their addresses cannot overlap the code's. */
#define ELSEWHERE (1ULL << 40)

struct object_file {
    Elf *elf;
    uint64_t size;
    size_t code; /* the section's index */
};

static size_t find_code(Elf *elf, uint64_t size)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR &&
            header.sh_size == size)
            return elf_ndxscn(section);
    return 0;
}

static uint64_t base_of(const struct object_file *file, size_t section)
{
    GElf_Shdr header;

    if (section == file->code)
        return JIT_CODE_BASE;
    return gelf_getshdr(elf_getscn(file->elf, section), &header) && header.sh_flags & SHF_ALLOC
               ? ELSEWHERE
               : 0;
}

/* libdw applies no relocations, and even string offsets need them. */
static void relocate(const struct object_file *file, Elf_Scn *section, const GElf_Shdr *header,
                     uint8_t *bytes)
{
    Elf_Data *relocations = elf_getdata(section, NULL);
    Elf_Data *symbols = elf_getdata(elf_getscn(file->elf, header->sh_link), NULL);
    GElf_Shdr target;
    GElf_Rela relocation;
    GElf_Sym symbol;

    if (!gelf_getshdr(elf_getscn(file->elf, header->sh_info), &target) ||
        target.sh_flags & SHF_ALLOC || target.sh_offset > file->size ||
        target.sh_size > file->size - target.sh_offset)
        return;
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
        uint64_t type = GELF_R_TYPE(relocation.r_info);
        size_t width = type == RELOCATION_64 ? 8 : type == RELOCATION_32 ? 4 : 0;

        if (relocation.r_offset > target.sh_size || width > target.sh_size - relocation.r_offset ||
            !gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
            continue;
        uint64_t value = base_of(file, symbol.st_shndx) + symbol.st_value + relocation.r_addend;

        memcpy(bytes + target.sh_offset + relocation.r_offset, &value, width);
    }
}

struct binary *jit_object_open(const GByteArray *original, uint64_t code_size)
{
    g_autofree uint8_t *bytes = g_memdup2(original->data, original->len);
    struct object_file file = {.size = original->len};
    GElf_Shdr header;

    elf_version(EV_CURRENT);
    file.elf = elf_memory((char *)original->data, original->len);
    file.code = find_code(file.elf, code_size);
    for (Elf_Scn *section = NULL; file.code && (section = elf_nextscn(file.elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA)
            relocate(&file, section, &header, bytes);
    elf_end(file.elf);

    int fd = file.code ? memfd_create("julia-object", MFD_CLOEXEC) : -1;

    if (fd >= 0 && write(fd, bytes, file.size) == (ssize_t)file.size)
        return binary_open(fd);
    if (fd >= 0)
        close(fd);
    return NULL;
}
