#include "snapshot/types/flatten.h"

#define MAX_DEPTH 64
#define MAX_SLOTS 4096

static GArray *slots_at(struct place place)
{
    return place.flattening->layout->slots;
}

static struct slot *slot_at(struct place place, guint index)
{
    return &g_array_index(slots_at(place), struct slot, index);
}

void add_slot(struct place place, struct slot slot, int fields)
{
    if (slots_at(place)->len >= MAX_SLOTS)
        return;
    slot.offset += place.offset;
    for (int i = 0; i < MAX_FIELDS; i++)
        slot.fields[i] = i < fields ? slot.fields[i] + place.offset : NO_FIELD;
    slot.member = place.member;
    slot.is_doubtful = place.is_doubtful;
    slot.is_conditional = place.is_conditional;
    g_array_append_val(slots_at(place), slot);
}

guint open_body(struct place *place, struct slot slot, int fields)
{
    guint opened = slots_at(*place)->len;

    add_slot(*place, slot, fields);
    place->is_conditional = true;
    return opened;
}

void close_body(struct place place, guint opened)
{
    if (slots_at(place)->len > opened + 1)
        slot_at(place, opened)->body = slots_at(place)->len - opened - 1;
    else
        g_array_set_size(slots_at(place), opened);
}

struct slot test_of(enum slot_form form, struct type_member tested, uint64_t value)
{
    uint64_t bytes = type_size(tested.type),
             mask = bytes < 8 ? (1ULL << 8 * bytes) - 1 : UINT64_MAX;

    return (struct slot){form, .offset = tested.offset, .mask = mask, .value = value & mask};
}

static struct place named(struct place place, const char *name, struct type owner)
{
    struct member *member = NEW(struct member, place.member, name, layout_at(place, owner, 0));

    g_ptr_array_add(place.flattening->members, member);
    place.member = member;
    return place;
}

static void flatten_array(struct place place, struct type array)
{
    struct type element = type_target(array);
    uint64_t stride = library_size(element), size = type_size(array);
    bool is_flexible = !size && !type_is_rust(array);

    place.flattening->layout->is_open_ended |= is_flexible;
    if (!stride || (!size && !is_flexible))
        return;
    /* Few arrays are full. */
    place.is_doubtful |= is_flexible || type_is_pointer(element);
    place.is_base = false;

    guint opened = open_body(
        &place,
        (struct slot){SLOT_REPEAT, .value = size ? size / stride : UINT32_MAX, .stride = stride},
        0);

    flatten(named(place, NULL, array), element);
    close_body(place, opened);
}

static void flatten_pointer(struct place place, struct type pointer)
{
    struct type target = type_target(pointer);
    const char *name = dwarf_diename(&pointer.die);
    enum hold hold = place.hold;

    if (type_tag(target) == DW_TAG_subroutine_type)
        return;
    if (name && g_str_has_prefix(name, "alloc::boxed::Box<") && hold != HOLD_UNKNOWN)
        hold = HOLD_OWNS;
    else if (!hold && (type_tag(pointer) != DW_TAG_pointer_type || (name && *name == '&')))
        hold = HOLD_BORROWS;
    add_slot(place, (struct slot){SLOT_POINTER, hold, .target = layout_at(place, target, 0)}, 0);
}

/* ---- Rust's enums ---- */

static void flatten_variant(struct place place, struct type type, Dwarf_Die *variant)
{
    struct type_member member;

    FOR_EACH_CHILD (die, variant) {
        if (!type_member_at(type.data, &die, &member))
            continue;
        /* The struct of a variant is in its enum's scope, and needs no rule of its own. */
        flatten_members(moved(place, member.offset), member.type);
    }
}

/* The variant without a value is the one whose pointer has the place of the tag. */
static void flatten_default(struct place place, struct type type, Dwarf_Die *part,
                            struct type_member tag, Dwarf_Die *variant)
{
    g_autoptr(GArray) opened = ARRAY_OF(guint);

    FOR_EACH_CHILD (other, part) {
        if (!dwarf_hasattr(&other, DW_AT_discr_value) || !may_go_on(place))
            continue;
        struct slot test = test_of(SLOT_UNLESS, tag, die_number(&other, DW_AT_discr_value));

        /* A null pointer leads nowhere anyway. */
        if (test.value || type_size(type) != sizeof(uint64_t))
            g_array_append_vals(opened, &(guint){open_body(&place, test, 0)}, 1);
    }
    flatten_variant(place, type, variant);
    for (guint i = opened->len; i > 0; i--)
        close_body(place, g_array_index(opened, guint, i - 1));
}

static void flatten_variants(struct place place, struct type type, Dwarf_Die *part)
{
    Dwarf_Die tag_member = type_in(type.data, part, DW_AT_discr).die;
    struct type_member tag = {0};

    if (tag_member.addr && !type_member_at(type.data, &tag_member, &tag))
        return;
    FOR_EACH_CHILD (variant, part) {
        struct place inner = place;

        if (dwarf_tag(&variant) != DW_TAG_variant || !may_go_on(place))
            continue;
        if (!dwarf_hasattr(&variant, DW_AT_discr_value)) {
            flatten_default(place, type, part, tag, &variant);
            continue;
        }
        guint opened =
            open_body(&inner, test_of(SLOT_IF, tag, die_number(&variant, DW_AT_discr_value)), 0);

        flatten_variant(inner, type, &variant);
        close_body(inner, opened);
    }
}

/* ---- Unions ---- */

static bool is_record_pointer(const struct slot *slot)
{
    return slot->target && type_is_record(slot->target->type);
}

/* Whether a block that suits one slot may suit the other too. */
static bool are_confusable(const struct slot *a, const struct slot *b)
{
    if (a->form != SLOT_POINTER || b->form != SLOT_POINTER)
        return a->form == b->form;
    if (!is_record_pointer(a) || !is_record_pointer(b))
        return !is_record_pointer(a);
    uint64_t one = type_size(a->target->type), other = type_size(b->target->type);

    return MAX(one, other) <= most_for(MIN(one, other));
}

/* No one tells which member of a union is in use, so only the size of a block can. */
static void contest(struct place place, guint first)
{
    for (guint i = first; i < slots_at(place)->len; i++) {
        struct slot *slot = slot_at(place, i);

        for (guint j = first; j < slots_at(place)->len && slot->hold != HOLD_UNKNOWN; j++) {
            const struct slot *rival = slot_at(place, j);

            if (rival->form < SLOT_POINTER || rival->offset != slot->offset ||
                rival->target == slot->target)
                continue;
            slot->is_contested = true;
            if (are_confusable(slot, rival) || !may_go_on(place))
                slot->hold = HOLD_UNKNOWN;
        }
    }
}

/* ---- Structs ---- */

static bool is_tuple_field(const char *name)
{
    return g_str_has_prefix(name, "__") && g_ascii_isdigit(name[2]);
}

static void note_vtable(struct place place)
{
    place.flattening->layout->has_vtable |= place.offset == 0;
    place.flattening->layout->is_polymorphic |= place.is_base;
}

void flatten_members(struct place place, struct type type)
{
    bool is_union = type_tag(type) == DW_TAG_union_type;
    bool has_names = !is_union && !library_has(type);
    guint first = slots_at(place)->len;
    struct type_member member;

    if (++place.depth > MAX_DEPTH)
        return;
    place.is_doubtful |= is_union;
    FOR_EACH_CHILD (die, &type.die) {
        if (dwarf_tag(&die) == DW_TAG_variant_part)
            flatten_variants(place, type, &die);
        if (!type_member_at(type.data, &die, &member) || !may_go_on(place))
            continue;
        const char *name = dwarf_diename(&die);
        struct place inner = moved(place, member.offset);

        if (name && g_str_has_prefix(name, "_vptr")) {
            note_vtable(inner);
            continue;
        }
        inner.is_base &= dwarf_tag(&die) == DW_TAG_inheritance;
        if (has_names && name && !is_tuple_field(name) && type_tag(member.type) != DW_TAG_base_type)
            inner = named(inner, name, type);
        flatten(inner, member.type);
    }
    if (is_union)
        contest(place, first);
}

void flatten(struct place place, struct type type)
{
    if (++place.depth > MAX_DEPTH || !may_go_on(place))
        return;
    if (type_is_pointer(type)) {
        flatten_pointer(place, type);
    } else if (type_tag(type) == DW_TAG_array_type) {
        flatten_array(place, type);
    } else if (type_is_record(type)) {
        type = type_defined(type);
        /* A class whose base another file defines. */
        if (dwarf_hasattr(&type.die, DW_AT_containing_type))
            note_vtable(place);
        if (!library_flatten(place, type))
            flatten_members(place, type);
    }
}
