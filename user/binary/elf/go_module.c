#include "binary/elf/go_module.h"
#include "processor.h"

#define MAX_SECTION_BYTES (256 << 20)
#define MAX_HEADER_BYTES 256

struct slice {
    uint64_t start, length, capacity;
};

/* How every release's record begins. */
struct moduledata {
    uint64_t header;
    struct slice names, units, files, values, functions, entries;
    uint64_t buckets, first_address, last_address, text;
};

/* NULL if the section is absent, too large or not loaded. */
static void *read_section(const struct binary *binary, const char *name, GElf_Shdr *section)
{
    if (!binary_section(binary, name, section) || section->sh_size > MAX_SECTION_BYTES)
        return NULL;
    g_autofree void *bytes = g_malloc(section->sh_size);

    return binary_read(binary, section->sh_addr, bytes, section->sh_size) ? g_steal_pointer(&bytes)
                                                                          : NULL;
}

/* lld leaves the pointers of position-independent code as zeros, for the loader to fill in. */
static void relocate(const struct binary *binary, uint64_t address, uint64_t *words, size_t count)
{
    GElf_Shdr section;
    g_autofree Elf64_Rela *all = read_section(binary, ".rela.dyn", &section);

    for (size_t i = 0; all && i < section.sh_size / sizeof(*all); i++) {
        uint64_t index = (all[i].r_offset - address) / sizeof(*words);

        if (ELF64_R_TYPE(all[i].r_info) == RELOCATION_RELATIVE && index < count)
            words[index] = all[i].r_addend;
    }
}

static bool follows(const struct slice *part, const struct slice *previous)
{
    return part->start >= previous->start && part->length == part->capacity;
}

/* The parts of a table lie in this order after its header, and the first function is in code. */
static bool is_moduledata(const struct binary *binary, const struct moduledata *data)
{
    if (data->names.start <= data->header || data->names.start - data->header > MAX_HEADER_BYTES ||
        !follows(&data->units, &data->names) || !follows(&data->files, &data->units) ||
        !follows(&data->values, &data->files) || !follows(&data->functions, &data->values) ||
        data->entries.start != data->functions.start || data->first_address < data->text ||
        data->last_address <= data->first_address)
        return false;
    const GElf_Phdr *code = binary_segment_at(binary, data->text);

    return code && code->p_flags & PF_X;
}

bool go_module_find(const struct binary *binary, struct go_module *module)
{
    /* Before 1.26 the record lies among other variables. */
    const char *name = binary_section(binary, ".go.module", NULL) ? ".go.module" : ".noptrdata";
    GElf_Shdr section;
    g_autofree uint64_t *words = read_section(binary, name, &section);

    if (!words)
        return false;
    size_t count = section.sh_size / sizeof(*words);

    relocate(binary, section.sh_addr, words, count);
    for (size_t i = 0; i + sizeof(struct moduledata) / sizeof(*words) <= count; i++) {
        const struct moduledata *data = (const void *)&words[i];

        if (is_moduledata(binary, data)) {
            *module = (struct go_module){
                {data->header, data->functions.start + data->functions.length}, data->text};
            return true;
        }
    }
    return false;
}
