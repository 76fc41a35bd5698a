#include "snapshot/ownership.h"

#include <dwarf.h>

#include "binary/debug/scopes.h"

enum ownership ownership_of(Dwarf_Die type)
{
    static const char *const borrowers[] = {"terator", "Iter",   "_view", "span<",
                                            "Guard<",  "_lock<", "&"};

    if (dwarf_peel_type(&type, &type))
        return BORROWS;
    const char *name = die_string(&type, DW_AT_name);
    g_autofree char *stem = name ? g_strndup(name, strcspn(name, "<") + 1) : g_strdup("");
    int tag = dwarf_tag(&type);

    if (g_str_equal(stem, "unique_ptr<") || g_str_equal(stem, "alloc::boxed::Box<"))
        return OWNS_ALONE;
    for (size_t i = 0; i < G_N_ELEMENTS(borrowers); i++)
        if (strstr(stem, borrowers[i]))
            return BORROWS;
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type ? MAY_OWN : BORROWS;
}

uint64_t owned_size(Dwarf_Die type)
{
    Dwarf_Attribute attribute;
    Dwarf_Word size;
    Dwarf_Die die;

    if (ownership_of(type) != OWNS_ALONE || dwarf_peel_type(&type, &type))
        return 0;
    for (int is_past = dwarf_child(&type, &die); !is_past; is_past = dwarf_siblingof(&die, &die))
        if (dwarf_tag(&die) == DW_TAG_template_type_parameter)
            return dwarf_formref_die(dwarf_attr(&die, DW_AT_type, &attribute), &die) &&
                           dwarf_aggregate_size(&die, &size) == 0
                       ? size
                       : 0;
    return 0;
}
