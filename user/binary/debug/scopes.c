#include "binary/debug/scopes.h"

#include <dwarf.h>

#define MAX_NESTING 64
#define MAX_RANGES (1 << 24) /* of a file: any number of functions may name one long list */

void die_add_ranges(Dwarf_Die *die, uint64_t id, GArray *ranges, size_t *count)
{
    struct die_range part = {.id = id};
    Dwarf_Addr base;

    for (ptrdiff_t at = 0;
         (*count)++ < MAX_RANGES &&
         (at = dwarf_ranges(die, at, &base, &part.range.start, &part.range.end)) > 0;)
        if (part.range.start && part.range.start < part.range.end)
            g_array_append_val(ranges, part);
}

const struct die_range *die_range_at(const GArray *ranges, uint64_t address)
{
    const struct die_range *part = last_starting_by(ranges, address);

    return part && address < part->range.end ? part : NULL;
}

struct visiting {
    die_visitor *visit;
    void *data;
    Dwarf_Off last_seen;
};

/* Descends into everything: lambdas and local classes are defined inside other functions. */
static void visit_children(struct visiting *visiting, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;

    if (depth > MAX_NESTING || dwarf_child(parent, &die))
        return;
    do {
        int tag = dwarf_tag(&die);

        /* A sibling link may lead back into what we have seen. */
        if (dwarf_dieoffset(&die) <= visiting->last_seen)
            return;
        visiting->last_seen = dwarf_dieoffset(&die);
        visiting->visit(visiting->data, &die, tag);
        if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type)
            visit_children(visiting, &die, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

void unit_visit(Dwarf_Die *unit, die_visitor *visit, void *data)
{
    visit_children(&(struct visiting){visit, data, 0}, unit, 0);
}

bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die die;

    if (dwarf_child(scope, &die))
        return false;
    do {
        int tag = dwarf_tag(&die);

        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&die, address) == 1) {
            *scope = die;
            return true;
        }
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

const char *die_string(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}
