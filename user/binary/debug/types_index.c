#include "binary/debug/types_index.h"

#define MAX_NESTING 32
#define NO_SCOPE UINT32_MAX

/* A namespace or a type. */
struct scope {
    uint64_t die; /* its address in our memory */
    uint32_t parent;
};

struct type_index {
    GHashTable *scopes; /* by Dwarf_CU: an array of struct scope, by address */

    /* Of the whole file; NULL until it is needed. DIEs are kept as their addresses. */
    GHashTable *stems; /* by the hash of a bare name: the definitions that are not yet in `named` */
    GHashTable *named; /* by short name: a definition, or NULL if there are unlike ones */
    GHashTable *vtables; /* by address */
};

struct type_index *type_index_new(void)
{
    return NEW(struct type_index,
               .scopes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref));
}

void type_index_free(struct type_index *index)
{
    g_hash_table_unref(index->scopes);
    g_clear_pointer(&index->stems, g_hash_table_unref);
    g_clear_pointer(&index->named, g_hash_table_unref);
    g_clear_pointer(&index->vtables, g_hash_table_unref);
    g_free(index);
}

static struct type type_from(struct debug_data *data, void *address)
{
    struct type type = {.data = data};

    if (!address || !dwarf_die_addr_die(data->file->dwarf, address, &type.die))
        type.die.addr = NULL;
    return type;
}

static bool is_scope(Dwarf_Die *die)
{
    return dwarf_tag(die) == DW_TAG_namespace || dwarf_tag(die) == DW_TAG_enumeration_type ||
           type_is_record((struct type){.die = *die});
}

/* ---- Scopes ---- */

static void list_scopes(GArray *scopes, Dwarf_Die *outer, uint32_t parent, int depth)
{
    FOR_EACH_CHILD (die, outer) {
        struct scope scope = {(uintptr_t)die.addr, parent};

        /* A sibling link may lead into what we have seen. */
        if (scopes->len && scope.die <= g_array_index(scopes, struct scope, scopes->len - 1).die)
            return;
        if (!is_scope(&die))
            continue;
        g_array_append_val(scopes, scope);
        if (depth < MAX_NESTING)
            list_scopes(scopes, &die, scopes->len - 1, depth + 1);
    }
}

/* Unknown for a type at the top of its unit, or inside a function. */
static struct type scope_around(struct type type)
{
    GArray *scopes = g_hash_table_lookup(type.data->index->scopes, type.die.cu);
    Dwarf_Die unit;

    if (!scopes) {
        g_hash_table_insert(type.data->index->scopes, type.die.cu, scopes = ARRAY_OF(struct scope));
        if (dwarf_diecu(&type.die, &unit, NULL, NULL))
            list_scopes(scopes, &unit, NO_SCOPE, 0);
    }
    const struct scope *own = last_starting_by(scopes, (uintptr_t)type.die.addr);

    if (!own || own->die != (uintptr_t)type.die.addr || own->parent == NO_SCOPE)
        return (struct type){.data = type.data};
    return type_behind(
        type.data,
        type_from(type.data, GSIZE_TO_POINTER(g_array_index(scopes, struct scope, own->parent).die))
            .die);
}

char *type_qualified_name(struct type type, bool has_arguments)
{
    GString *full = g_string_new(NULL);
    Dwarf_Attribute declared;

    for (int i = 0; i < MAX_NESTING && type.die.addr; i++, type = scope_around(type)) {
        /* A definition may stand outside the scope of its declaration. */
        if (dwarf_attr(&type.die, DW_AT_specification, &declared) &&
            !dwarf_formref_die(&declared, &type.die))
            break;
        const char *name = dwarf_diename(&type.die);

        if (name && full->len)
            g_string_prepend(full, "::");
        if (name)
            g_string_prepend_len(full, name, has_arguments ? -1 : (gssize)strcspn(name, "<"));
    }
    return g_string_free(full, FALSE);
}

/* ---- Definitions ---- */

/* Of the last part of a name, without its arguments. */
static void *hash_stem(const char *name)
{
    guint hash = 0;

    for (int depth = 0; *name; name++) {
        depth += *name == '<';
        if (!depth)
            hash = *name == ':' ? 0 : hash * 33 + (guchar)*name;
        depth -= *name == '>';
    }
    return GUINT_TO_POINTER(hash);
}

struct indexing {
    struct type_index *index;
    GHashTable *seen; /* hashes of full names and sizes: most types are in many units */
    const char *last;
};

static void add_definition(struct indexing *indexing, Dwarf_Die *die, const char *name,
                           uint64_t hash)
{
    if (!g_hash_table_add(indexing->seen,
                          GSIZE_TO_POINTER(hash + die_number(die, DW_AT_byte_size))))
        return;
    GPtrArray *alike = g_hash_table_lookup(indexing->index->stems, hash_stem(name));

    if (!alike)
        g_hash_table_insert(indexing->index->stems, hash_stem(name), alike = g_ptr_array_new());
    g_ptr_array_add(alike, die->addr);
}

static void add_vtable(struct type_index *index, Dwarf_Die *variable)
{
    Dwarf_Attribute location, indexed;
    Dwarf_Op *ops;
    size_t count;

    if (!dwarf_attr(variable, DW_AT_location, &location) ||
        dwarf_getlocation(&location, &ops, &count) || count != 1)
        return;
    Dwarf_Addr address = ops->number;

    if (ops->atom == DW_OP_addr ||
        (!dwarf_getlocation_attr(&location, ops, &indexed) && !dwarf_formaddr(&indexed, &address)))
        g_hash_table_insert(index->vtables, GSIZE_TO_POINTER(address), variable->addr);
}

static void index_scope(struct indexing *indexing, Dwarf_Die *outer, uint64_t outer_hash, int depth)
{
    FOR_EACH_CHILD (die, outer) {
        if ((const char *)die.addr <= indexing->last)
            return;
        indexing->last = die.addr;
        if (!is_scope(&die) && (depth || dwarf_tag(&die) != DW_TAG_variable))
            continue;
        const char *name = dwarf_diename(&die);
        uint64_t hash = (outer_hash + g_str_hash(name ? name : "")) * 0x9e3779b97f4a7c15;

        if (name && g_str_has_suffix(name, "{vtable}"))
            add_vtable(indexing->index, &die);
        if (name && type_is_record((struct type){.die = die}) &&
            dwarf_hasattr(&die, DW_AT_byte_size))
            add_definition(indexing, &die, name, hash);
        if (depth < MAX_NESTING)
            index_scope(indexing, &die, hash, depth + 1);
    }
}

static struct type_index *whole_index(struct debug_data *data)
{
    struct type_index *index = data->index;
    const struct dwarf_file *supplement = data->file->supplement;
    Dwarf_Die shared;

    if (index->stems)
        return index;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    index->stems = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    index->named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    index->vtables = g_hash_table_new(NULL, NULL);
    FOR_EACH (Dwarf_Die, unit, data->units)
        index_scope(&(struct indexing){index, seen, NULL}, unit, 0, 0);
    for (Dwarf_CU *at = NULL;
         supplement && dwarf_get_units(supplement->dwarf, at, &at, NULL, NULL, &shared, NULL) == 0;)
        index_scope(&(struct indexing){index, seen, NULL}, &shared, 0, 0);
    return index;
}

static void add_named(struct debug_data *data, struct type type)
{
    char *name = type_name(type);
    void *known;

    if (!g_hash_table_lookup_extended(data->index->named, name, NULL, &known))
        known = type.die.addr;
    else if (type_size(type_from(data, known)) != type_size(type))
        known = NULL;
    g_hash_table_insert(data->index->named, name, known);
}

static bool find_in(struct debug_data *data, const char *name, struct type *type)
{
    struct type_index *index = whole_index(data);
    g_autoptr(GPtrArray) alike = NULL;

    if (g_hash_table_steal_extended(index->stems, hash_stem(name), NULL, (void **)&alike))
        FOR_EACH_POINTER (void, address, alike)
            add_named(data, type_from(data, address));
    *type = type_from(data, g_hash_table_lookup(index->named, name));
    return g_hash_table_contains(index->named, name);
}

struct type type_store_find(struct debug_data *first, const char *name)
{
    struct type type;

    if (!find_in(first, name, &type))
        FOR_EACH_POINTER (struct debug_data, other, first->all)
            if (find_in(other, name, &type))
                break;
    return type;
}

struct type type_of_vtable(struct debug_data *data, uint64_t address)
{
    struct type variable =
        type_from(data, g_hash_table_lookup(whole_index(data)->vtables, GSIZE_TO_POINTER(address)));
    struct type vtable = type_target(variable);

    return type_in(data, &vtable.die, DW_AT_containing_type);
}
