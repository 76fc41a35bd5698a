#include "snapshot/ownership.h"

#include <dwarf.h>

#include "binary/debug/scopes.h"
#include "binary/debug/types.h"
#include "snapshot/types/walk.h"

enum ownership ownership_of(Dwarf_Die type)
{
    static const char *const borrowers[] = {"terator", "Iter",   "_view", "span<",
                                            "Guard<",  "_lock<", "&"};

    if (dwarf_peel_type(&type, &type))
        return BORROWS;
    const char *name = die_string(&type, DW_AT_name);
    g_autofree char *stem = name ? g_strndup(name, strcspn(name, "<") + 1) : g_strdup("");
    int tag = dwarf_tag(&type);

    if (tag == DW_TAG_array_type)
        return MAY_BE_UNSET;
    if (g_str_equal(stem, "unique_ptr<") || g_str_equal(stem, "alloc::boxed::Box<"))
        return OWNS_ALONE;
    for (size_t i = 0; i < G_N_ELEMENTS(borrowers); i++)
        if (strstr(stem, borrowers[i]))
            return BORROWS;
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type ? MAY_OWN : BORROWS;
}

uint64_t owned_size(struct debug_data *data, Dwarf_Die type)
{
    struct type owned = ownership_of(type) == OWNS_ALONE ? type_argument(type_behind(data, type), 0)
                                                         : (struct type){0};

    return owned.die.addr ? typed_size(data, owned.die) : 0;
}
