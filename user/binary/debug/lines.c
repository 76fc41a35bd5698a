#include "binary/debug/lines.h"

#include <dwarf.h>

#include "binary/debug/dwarf_file.h"
#include "binary/debug/scopes.h"

/* The ids of its ranges are offsets of DIEs. */
struct source_index {
    struct binary *holder;
    struct dwarf_file *file;
    GArray *units;         /* struct die_range */
    GHashTable *functions; /* a unit's offset -> struct functions */
    size_t ranges;
};

struct functions {
    Dwarf *dwarf; /* for a skeleton unit, that of its .dwo file */
    GArray *ranges;
    size_t *range_count;
};

static void free_functions(void *functions)
{
    g_array_unref(((struct functions *)functions)->ranges);
    g_free(functions);
}

static bool find_die(Dwarf *dwarf, const GArray *ranges, uint64_t address, Dwarf_Die *die)
{
    const struct die_range *part = die_range_at(ranges, address);

    return part && dwarf_offdie(dwarf, part->id, die);
}

static struct source_index *index_of(struct binary *binary)
{
    if (binary->source)
        return binary->source;
    struct source_index *index = binary->source = g_new0(struct source_index, 1);
    struct binary *holder = index->holder = binary->debug ? binary->debug : binary;
    Dwarf_Off next;
    Dwarf_Die unit;
    size_t header;

    index->units = ARRAY_OF(struct die_range);
    index->functions = g_hash_table_new_full(NULL, NULL, NULL, free_functions);
    index->file = dwarf_file_open(holder, DWARF_LINES);
    if (!index->file)
        return index;
    Dwarf *dwarf = index->file->dwarf;

    for (Dwarf_Off at = 0;
         dwarf_nextcu(dwarf, at, &next, &header, NULL, NULL, NULL) == 0 && next > at; at = next)
        if (dwarf_offdie(dwarf, at + header, &unit) &&
            (dwarf_tag(&unit) == DW_TAG_compile_unit || dwarf_tag(&unit) == DW_TAG_skeleton_unit))
            die_add_ranges(&unit, dwarf_dieoffset(&unit), index->units, &index->ranges);
    g_array_sort(index->units, compare_starts);
    return index;
}

static void add_function(void *data, Dwarf_Die *die, int tag)
{
    struct functions *functions = data;

    if (tag == DW_TAG_subprogram)
        die_add_ranges(die, dwarf_dieoffset(die), functions->ranges, functions->range_count);
}

static bool is_skeleton(Dwarf_CU *unit)
{
    uint8_t type = 0;

    dwarf_cu_info(unit, NULL, &type, NULL, NULL, NULL, NULL, NULL);
    return type == DW_UT_skeleton;
}

static const struct functions *functions_of(struct source_index *index, Dwarf_Die unit)
{
    void *key = GSIZE_TO_POINTER(dwarf_dieoffset(&unit));
    struct functions *functions = g_hash_table_lookup(index->functions, key);

    if (functions)
        return functions;
    if (is_skeleton(unit.cu) && !dwarf_file_join_split(index->file, index->holder, &unit))
        index->holder->lacks_split = true;
    functions = NEW(struct functions, dwarf_cu_getdwarf(unit.cu), ARRAY_OF(struct die_range),
                    &index->ranges);
    unit_visit(&unit, add_function, functions);
    g_array_sort(functions->ranges, compare_starts);
    g_hash_table_insert(index->functions, key, functions);
    return functions;
}

static int number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;

    dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value);
    return (int)value;
}

/*
 * The index is into the files of the unit that holds the attribute, which may be another's. Those
 * of a split unit are its skeleton's.
 */
static const char *file_of(Dwarf_Die *die, unsigned name, const Dwarf_Die *outer_unit)
{
    Dwarf_Attribute attribute;
    Dwarf_Files *files;
    Dwarf_Word number;
    Dwarf_Die unit;

    if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) ||
        !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL))
        return NULL;
    if (is_skeleton(outer_unit->cu))
        unit = *outer_unit;
    return dwarf_getsrcfiles(&unit, &files, NULL) ? NULL : dwarf_filesrc(files, number, NULL, NULL);
}

int binary_source_at(struct binary *binary, uint64_t address,
                     struct source_frame frames[MAX_INLINE_DEPTH])
{
    struct source_index *index = index_of(binary);
    Dwarf_Die unit, scope, chain[MAX_INLINE_DEPTH];
    int depth = 0, line = 0;

    if (!index->file || !find_die(index->file->dwarf, index->units, address, &unit))
        return 0;
    Dwarf_Line *row = dwarf_getsrc_die(&unit, address);
    const char *file = dwarf_linesrc(row, NULL, NULL);
    const struct functions *functions = functions_of(index, unit);

    dwarf_lineno(row, &line);
    if (!find_die(functions->dwarf, functions->ranges, address, &scope)) {
        frames[0] = (struct source_frame){.file = file, .line = line};
        return 1;
    }
    chain[depth++] = scope;
    for (int i = 0; i < 4 * MAX_INLINE_DEPTH && enter_scope(&scope, address); i++)
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine && depth < MAX_INLINE_DEPTH)
            chain[depth++] = scope;

    for (int i = 0; i < depth; i++) {
        Dwarf_Die *die = &chain[depth - 1 - i];

        frames[i] = (struct source_frame){die_string(die, DW_AT_linkage_name),
                                          die_string(die, DW_AT_name),
                                          file_of(die, DW_AT_decl_file, &unit),
                                          number_of(die, DW_AT_decl_line),
                                          file,
                                          line};
        file = file_of(die, DW_AT_call_file, &unit);
        line = number_of(die, DW_AT_call_line);
    }
    return depth;
}

void source_index_free(struct source_index *index)
{
    if (!index)
        return;
    dwarf_file_free(index->file);
    g_array_unref(index->units);
    g_hash_table_unref(index->functions);
    g_free(index);
}
