#include "binary/debug/unit_hints.h"

#include <dwarf.h>

#define MAX_HINTS (1 << 22)

struct search {
    struct range variables;     /* the addresses that they may have */
    uint64_t thread_local_size; /* of them all */
    uint64_t unit;
    GArray *hints;
};

static uint64_t word_at(const uint8_t *bytes)
{
    uint64_t word;

    memcpy(&word, bytes, sizeof(word));
    return word;
}

static void add_hint(struct search *search, uint64_t address, bool may_be_offset)
{
    if (((search->variables.start <= address && address < search->variables.end) ||
         (may_be_offset && address < search->thread_local_size)) &&
        search->hints->len < MAX_HINTS)
        g_array_append_vals(search->hints, &(struct unit_hint){address, search->unit}, 1);
}

/* An expression follows its length: 9 bytes for an address, and one more for a thread-local. */
static void search_expressions(struct search *search, const uint8_t *start, size_t size)
{
    for (size_t i = 0; i + 11 <= size; i++) {
        if ((uint8_t)(start[i] - 9) > 1)
            continue;
        if (start[i] == 9 && start[i + 1] == DW_OP_addr)
            add_hint(search, word_at(start + i + 2), false);
        else if (start[i] == 10 && (start[i + 10] == DW_OP_form_tls_address ||
                                    start[i + 10] == DW_OP_GNU_push_tls_address))
            add_hint(search, word_at(start + i + 2), true);
    }
}

static Elf_Data *section_ending(Dwarf *dwarf, const char *suffix)
{
    Elf *elf = dwarf_getelf(dwarf);
    GElf_Shdr header;
    size_t names = 0;

    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name = gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS
                               ? elf_strptr(elf, names, header.sh_name)
                               : NULL;
        Elf_Data *data = name && g_str_has_suffix(name, suffix) ? elf_getdata(section, NULL) : NULL;

        if (data && data->d_buf)
            return data;
    }
    return NULL;
}

static void search_units(struct search *search, const struct debug_data *data)
{
    Dwarf *dwarf = data->file->dwarf;
    const Elf_Data *info = section_ending(dwarf, "debug_info");
    Dwarf_Off end;

    FOR_EACH (Dwarf_Die, unit, data->units) {
        if (!info || dwarf_cu_getdwarf(unit->cu) != dwarf || dwarf_tag(unit) == DW_TAG_type_unit)
            continue;
        Dwarf_Off start = dwarf_dieoffset(unit) - dwarf_cuoffset(unit);

        search->unit = INDEX_OF(unit);
        if (dwarf_nextcu(dwarf, start, &end, NULL, NULL, NULL, NULL) == 0 && start < end &&
            end <= info->d_size)
            search_expressions(search, (const uint8_t *)info->d_buf + start, end - start);
    }
}

/* clang, and split units, keep addresses in a table: each unit's part ends where another begins. */
static void search_address_table(struct search *search, const struct debug_data *data)
{
    const Elf_Data *table = section_ending(data->file->dwarf, "debug_addr");
    g_autoptr(GArray) parts = ARRAY_OF(struct unit_hint);
    Dwarf_Attribute base;
    Dwarf_Word start;

    if (!table)
        return;
    FOR_EACH (Dwarf_Die, unit, data->units)
        if ((dwarf_attr_integrate(unit, DW_AT_addr_base, &base) ||
             dwarf_attr_integrate(unit, DW_AT_GNU_addr_base, &base)) &&
            dwarf_formudata(&base, &start) == 0 && start < table->d_size)
            g_array_append_vals(parts, &(struct unit_hint){start, INDEX_OF(unit)}, 1);
    g_array_sort(parts, compare_starts);
    FOR_EACH (const struct unit_hint, part, parts) {
        uint64_t end = INDEX_OF(part) + 1 < parts->len ? part[1].address : table->d_size;
        bool is_split = dwarf_cu_getdwarf(g_array_index(data->units, Dwarf_Die, part->unit).cu) !=
                        data->file->dwarf;

        search->unit = part->unit;
        for (uint64_t at = part->address; at + 8 <= end; at += 8)
            add_hint(search, word_at((const uint8_t *)table->d_buf + at), is_split);
    }
}

GArray *unit_hints_find(const struct binary *binary, const struct debug_data *data)
{
    struct search search = {{UINT64_MAX, 0}, .hints = ARRAY_OF(struct unit_hint)};

    FOR_EACH (const GElf_Phdr, segment, binary->segments) {
        if (segment->p_type == PT_TLS)
            search.thread_local_size = segment->p_memsz;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            search.variables = (struct range){MIN(search.variables.start, segment->p_vaddr),
                                              segment->p_vaddr + segment->p_memsz};
    }
    search_units(&search, data);
    search_address_table(&search, data);
    g_array_sort(search.hints, compare_starts);
    return search.hints;
}
