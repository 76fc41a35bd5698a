#include "binary/debug/types.h"

#include "binary/debug/types_index.h"
#include "binary/demangle/type_name.h"

#define MAX_NESTING 32
#define MAX_SEARCHED 2048 /* members */
#define MAX_SIZE (1ULL << 40)
#define MAX_ALIGNMENT 4096
#define POINTER_SIZE sizeof(uint64_t)

/* A sibling link may lead back. */
bool die_next_sibling(Dwarf_Die *die)
{
    const char *before = die->addr;

    return dwarf_siblingof(die, die) == 0 && (const char *)die->addr > before;
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    Dwarf_Word value;

    return die->addr && dwarf_formudata(dwarf_attr(die, attribute, &found), &value) == 0 ? value
                                                                                         : 0;
}

static bool follow(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;

    return die->addr && dwarf_formref_die(dwarf_attr(die, attribute, &found), die);
}

struct type type_behind(struct debug_data *data, Dwarf_Die die)
{
    const char *alias = NULL;

    for (int i = 0; i < MAX_NESTING && die.addr; i++) {
        int tag = dwarf_tag(&die);

        if (tag == DW_TAG_typedef)
            alias = dwarf_diename(&die);
        if (tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
            tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type) {
            if (!follow(&die, DW_AT_type))
                break;
        } else if (!dwarf_hasattr(&die, DW_AT_signature)) {
            return (struct type){data, die, alias};
        } else if (!follow(&die, DW_AT_signature)) {
            break;
        }
    }
    return (struct type){.data = data};
}

struct type type_in(struct debug_data *data, Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Die target = *die;

    return type_behind(data, follow(&target, attribute) ? target : (Dwarf_Die){0});
}

struct type type_target(struct type type)
{
    return type_in(type.data, &type.die, DW_AT_type);
}

int type_tag(struct type type)
{
    return type.die.addr ? dwarf_tag(&type.die) : 0;
}

bool type_is_record(struct type type)
{
    int tag = type_tag(type);

    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool type_is_pointer(struct type type)
{
    int tag = type_tag(type);

    return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
           tag == DW_TAG_rvalue_reference_type;
}

bool type_is_rust(struct type type)
{
    Dwarf_Die unit;

    if (!type.die.addr || !dwarf_diecu(&type.die, &unit, NULL, NULL))
        return false;
    /* The units that dwz makes have no language. */
    return dwarf_srclang(&unit) < 0 ? type.data->has_rust : dwarf_srclang(&unit) == DW_LANG_Rust;
}

struct type type_defined(struct type type)
{
    if (!type_is_record(type) || !dwarf_hasattr(&type.die, DW_AT_declaration))
        return type;
    g_autofree char *name = type_name(type);
    struct type found = type_store_find(type.data, name);

    return found.die.addr ? found : type;
}

/* Of all its dimensions together. */
static uint64_t array_length(struct type array)
{
    uint64_t length = 1;

    FOR_EACH_CHILD (range, &array.die) {
        uint64_t count = dwarf_hasattr(&range, DW_AT_upper_bound)
                             ? die_number(&range, DW_AT_upper_bound) + 1
                             : die_number(&range, DW_AT_count);

        if (!g_uint64_checked_mul(&length, length, count))
            return 0;
    }
    return length;
}

uint64_t type_size(struct type type)
{
    uint64_t size = 1;

    for (int i = 0; i < MAX_NESTING && type_tag(type) == DW_TAG_array_type; i++) {
        if (!g_uint64_checked_mul(&size, size, array_length(type)))
            return 0;
        type = type_target(type);
    }
    type = type_defined(type);

    uint64_t each = type_is_pointer(type) ? POINTER_SIZE : die_number(&type.die, DW_AT_byte_size);

    return g_uint64_checked_mul(&size, size, each) && size <= MAX_SIZE ? size : 0;
}

bool type_member_at(struct debug_data *data, Dwarf_Die *die, struct type_member *member)
{
    Dwarf_Attribute place;
    Dwarf_Word offset = 0;
    int tag = dwarf_tag(die);

    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
        dwarf_hasattr(die, DW_AT_declaration) || dwarf_hasattr(die, DW_AT_bit_size) ||
        (dwarf_attr(die, DW_AT_data_member_location, &place) && dwarf_formudata(&place, &offset)))
        return false;
    *member = (struct type_member){type_in(data, die, DW_AT_type), offset};
    return offset <= MAX_SIZE;
}

static uint64_t alignment_of(struct type type, int depth, int *budget)
{
    uint64_t most = die_number(&type.die, DW_AT_alignment);
    struct type_member member;

    if (most || depth > MAX_NESTING)
        return most;
    if (type_tag(type) == DW_TAG_array_type)
        return alignment_of(type_target(type), depth + 1, budget);
    if (!type_is_record(type))
        return type_size(type);
    FOR_EACH_CHILD (child, &type.die) {
        if (type_member_at(type.data, &child, &member) && --*budget > 0) {
            uint64_t own = die_number(&child, DW_AT_alignment);

            own = own ? own : alignment_of(member.type, depth + 1, budget);
            most = MAX(most, own);
        }
    }
    return most;
}

uint64_t type_alignment(struct type type)
{
    uint64_t alignment = alignment_of(type_defined(type), 0, &(int){MAX_SEARCHED});

    return alignment && alignment <= MAX_ALIGNMENT ? alignment & -alignment : 1;
}

static bool find_named(struct type_member outer, const char *name, struct type_member *member,
                       int depth, int *budget)
{
    if (depth > MAX_NESTING || !type_is_record(outer.type))
        return false;
    /* Its own members hide those further in. */
    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH_CHILD (child, &outer.type.die) {
            if (!type_member_at(outer.type.data, &child, member) || --*budget < 0)
                continue;
            member->offset += outer.offset;
            if (pass == 0 ? g_strcmp0(dwarf_diename(&child), name) == 0
                          : find_named(*member, name, member, depth + 1, budget))
                return true;
        }
    }
    return false;
}

bool type_find_member(struct type type, const char *path, struct type_member *member)
{
    g_auto(GStrv) names = g_strsplit(path, ".", -1);

    *member = (struct type_member){type, 0};
    for (char **name = names; *name; name++)
        if (!find_named(*member, *name, member, 0, &(int){MAX_SEARCHED}))
            return false;
    return true;
}

static bool is_wanted_argument(Dwarf_Die *die, unsigned *index)
{
    return dwarf_tag(die) == DW_TAG_template_type_parameter && (*index)-- == 0;
}

struct type type_argument(struct type type, unsigned index)
{
    FOR_EACH_CHILD (child, &type.die) {
        if (is_wanted_argument(&child, &index))
            return type_in(type.data, &child, DW_AT_type);
        if (dwarf_tag(&child) == DW_TAG_GNU_template_parameter_pack)
            FOR_EACH_CHILD (packed, &child)
                if (is_wanted_argument(&packed, &index))
                    return type_in(type.data, &packed, DW_AT_type);
    }
    return (struct type){.data = type.data};
}

static char *name_of(struct type type, int depth)
{
    int tag = type_tag(type);
    const char *own = tag ? dwarf_diename(&type.die) : "void";

    if (!own && depth < MAX_NESTING && (type_is_pointer(type) || tag == DW_TAG_array_type)) {
        g_autofree char *target = name_of(type_target(type), depth + 1);

        return g_strconcat(target, tag == DW_TAG_array_type ? "[]" : "*", NULL);
    }
    if (!own || !tag)
        return g_strdup(own ? own : type.alias ? type.alias : "{unnamed}");
    g_autofree char *full = type_is_record(type) || tag == DW_TAG_enumeration_type
                                ? type_qualified_name(type, true)
                                : g_strdup(own);

    return type_is_rust(type) ? short_rust_type_name(full) : short_type_name(full);
}

char *type_name(struct type type)
{
    return name_of(type, 0);
}

char *type_template_name(struct type type)
{
    return type_qualified_name(type, false);
}
