#include "binary/debug/variables.h"

#include <dwarf.h>

#include "binary/debug/lines.h"
#include "binary/debug/scopes.h"
#include "binary/debug/types.h"
#include "binary/debug/unit_hints.h"

#define THREAD_LOCAL_BIT (1ULL << 63) /* in a static variable's key */
#define MAX_UNITS_TRIED 64
#define MAX_FRAME_VARIABLES 4096

struct variable_index {
    struct binary *binary;
    struct debug_data *data;
    GArray *code;        /* struct die_range, whose ids are numbers of units; or NULL */
    GArray *hints;       /* struct unit_hint; or NULL */
    GHashTable *units;   /* a number -> struct unit_index */
    GHashTable *layouts; /* an address -> struct frame_layout, or NULL */
    size_t ranges;
};

/* The ids of its ranges are offsets of DIEs. */
struct unit_index {
    struct variable_index *index;
    Dwarf *dwarf;
    GArray *functions, *statics; /* struct die_range */
};

static void free_unit(void *data)
{
    struct unit_index *unit = data;

    g_array_unref(unit->functions);
    g_array_unref(unit->statics);
    g_free(unit);
}

static void free_layout(void *layout)
{
    if (layout)
        g_array_unref(((struct frame_layout *)layout)->variables);
    g_free(layout);
}

struct variable_index *variable_index_new(struct binary *binary, struct debug_data *data)
{
    return NEW(struct variable_index, binary, data,
               .units = g_hash_table_new_full(NULL, NULL, NULL, free_unit),
               .layouts = g_hash_table_new_full(NULL, NULL, NULL, free_layout));
}

struct debug_data *variables_data(const struct variable_index *index)
{
    return index->data;
}

void variable_index_free(struct variable_index *index)
{
    if (!index)
        return;
    g_clear_pointer(&index->code, g_array_unref);
    g_clear_pointer(&index->hints, g_array_unref);
    g_hash_table_unref(index->units);
    g_hash_table_unref(index->layouts);
    g_free(index);
}

/* ---- Units ---- */

/* False unless the variable lies whole at a fixed address, or offset among the thread-locals. */
static bool key_of_static(Dwarf_Die *die, uint64_t *key)
{
    Dwarf_Attribute location, entry;
    Dwarf_Op *ops;
    size_t count;

    if (!dwarf_attr(die, DW_AT_location, &location) || dwarf_getlocation(&location, &ops, &count) ||
        !count)
        return false;
    bool is_thread_local = count == 2 && (ops[1].atom == DW_OP_form_tls_address ||
                                          ops[1].atom == DW_OP_GNU_push_tls_address);
    bool is_indexed = ops->atom == DW_OP_addrx || ops->atom == DW_OP_GNU_addr_index ||
                      ops->atom == DW_OP_constx || ops->atom == DW_OP_GNU_const_index;

    *key = ops->number;
    if (is_indexed && (dwarf_getlocation_attr(&location, ops, &entry) ||
                       (dwarf_formaddr(&entry, key) && dwarf_formudata(&entry, key))))
        return false;
    *key |= is_thread_local ? THREAD_LOCAL_BIT : 0;
    return is_thread_local || (count == 1 && (is_indexed || ops->atom == DW_OP_addr));
}

static void add_die(void *data, Dwarf_Die *die, int tag)
{
    struct unit_index *unit = data;
    uint64_t key;

    if (tag == DW_TAG_subprogram)
        die_add_ranges(die, dwarf_dieoffset(die), unit->functions, &unit->index->ranges);
    else if (tag == DW_TAG_variable && key_of_static(die, &key))
        g_array_append_vals(unit->statics,
                            &(struct die_range){{key, key + 1}, dwarf_dieoffset(die)}, 1);
}

static const struct unit_index *unit_of(struct variable_index *index, uint64_t number)
{
    struct unit_index *unit = g_hash_table_lookup(index->units, GSIZE_TO_POINTER(number));
    Dwarf_Die *die = &g_array_index(index->data->units, Dwarf_Die, number);

    if (unit)
        return unit;
    unit = NEW(struct unit_index, index, dwarf_cu_getdwarf(die->cu), ARRAY_OF(struct die_range),
               ARRAY_OF(struct die_range));
    unit_visit(die, add_die, unit);
    g_array_sort(unit->functions, compare_starts);
    g_array_sort(unit->statics, compare_starts);
    g_hash_table_insert(index->units, GSIZE_TO_POINTER(number), unit);
    return unit;
}

static bool find_die(const struct unit_index *unit, const GArray *ranges, uint64_t address,
                     Dwarf_Die *die)
{
    const struct die_range *found = die_range_at(ranges, address);

    return found && dwarf_offdie(unit->dwarf, found->id, die);
}

static bool type_of(Dwarf_Die *variable, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;

    return dwarf_formref_die(dwarf_attr_integrate(variable, DW_AT_type, &attribute), type);
}

bool variable_type(struct variable_index *index, uint64_t address, bool is_thread_local,
                   Dwarf_Die *type)
{
    if (!index->hints)
        index->hints = unit_hints_find(index->binary, index->data);

    const struct unit_hint *first = (const struct unit_hint *)index->hints->data;
    const struct unit_hint *last = last_starting_by(index->hints, address);
    Dwarf_Die variable;

    for (int i = 0; last && i < MAX_UNITS_TRIED && i <= last - first && last[-i].address == address;
         i++) {
        const struct unit_index *unit = unit_of(index, last[-i].unit);

        if (find_die(unit, unit->statics, address | (is_thread_local ? THREAD_LOCAL_BIT : 0),
                     &variable))
            return type_of(&variable, type);
    }
    return false;
}

/* ---- Frames ---- */

static struct expression expression_at(Dwarf_Die *die, unsigned name, uint64_t address)
{
    Dwarf_Attribute attribute;
    struct expression found;

    return dwarf_attr(die, name, &attribute) &&
                   dwarf_getlocation_addr(&attribute, address, &found.ops, &found.count, 1) == 1
               ? found
               : (struct expression){0};
}

static void add_variables(GArray *variables, Dwarf_Die *scope, const char *inlined,
                          uint64_t address)
{
    FOR_EACH_CHILD (die, scope) {
        int tag = dwarf_tag(&die);

        if (tag != DW_TAG_variable && tag != DW_TAG_formal_parameter)
            continue;
        struct local_variable variable = {die_string(&die, DW_AT_name), inlined,
                                          tag == DW_TAG_formal_parameter,
                                          .location = expression_at(&die, DW_AT_location, address)};

        if (variable.name && variables->len < MAX_FRAME_VARIABLES && type_of(&die, &variable.type))
            g_array_append_val(variables, variable);
    }
}

/* The ranges of a split unit are its skeleton's. */
static void index_code(struct variable_index *index)
{
    g_autoptr(GHashTable) skeletons = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Dwarf_Die skeleton;
    uint64_t id;
    uint8_t type;

    for (Dwarf_CU *at = NULL;
         dwarf_get_units(index->data->file->dwarf, at, &at, NULL, &type, &skeleton, NULL) == 0;)
        if (type == DW_UT_skeleton &&
            dwarf_cu_info(at, NULL, NULL, NULL, NULL, &id, NULL, NULL) == 0)
            g_hash_table_insert(skeletons, GSIZE_TO_POINTER(id),
                                g_memdup2(&skeleton, sizeof(skeleton)));
    index->code = ARRAY_OF(struct die_range);
    FOR_EACH (Dwarf_Die, unit, index->data->units) {
        Dwarf_Die *outer = dwarf_cu_info(unit->cu, NULL, &type, NULL, NULL, &id, NULL, NULL) == 0 &&
                                   type == DW_UT_split_compile
                               ? g_hash_table_lookup(skeletons, GSIZE_TO_POINTER(id))
                               : NULL;

        die_add_ranges(outer ? outer : unit, INDEX_OF(unit), index->code, &index->ranges);
    }
    g_array_sort(index->code, compare_starts);
}

static bool find_function(struct variable_index *index, uint64_t address, Dwarf_Die *function)
{
    if (!index->code)
        index_code(index);

    const struct die_range *code = die_range_at(index->code, address);
    const struct unit_index *unit = code ? unit_of(index, code->id) : NULL;

    return unit && find_die(unit, unit->functions, address, function);
}

static struct frame_layout *read_layout(struct variable_index *index, uint64_t address)
{
    const char *inlined = NULL;
    Dwarf_Die scope;
    int depth = 0;

    if (!find_function(index, address, &scope))
        return NULL;
    struct frame_layout *layout =
        NEW(struct frame_layout, expression_at(&scope, DW_AT_frame_base, address),
            ARRAY_OF(struct local_variable));

    do {
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine &&
            !(inlined = die_string(&scope, DW_AT_linkage_name)))
            inlined = die_string(&scope, DW_AT_name);
        add_variables(layout->variables, &scope, inlined, address);
    } while (++depth < 4 * MAX_INLINE_DEPTH && enter_scope(&scope, address));
    return layout;
}

const struct frame_layout *variables_in_frame(struct variable_index *index, uint64_t address)
{
    void *key = GSIZE_TO_POINTER(address), *layout;

    if (!g_hash_table_lookup_extended(index->layouts, key, NULL, &layout))
        g_hash_table_insert(index->layouts, key, layout = read_layout(index, address));
    return layout;
}
