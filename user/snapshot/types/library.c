#include "snapshot/types/library.h"

#define PART_ELEMENTS 1 /* or a node; for a B-tree, its height is added */
#define MAX_BTREE_HEIGHT 12
#define BTREE_EDGES 12
#define MAX_ALTERNATIVES 256
#define RUST_COUNTS 16 /* bytes before the value of an Rc or Arc */
#define WORD sizeof(uint64_t)

/* ---- The container itself ---- */

static void add_container(struct place place, struct type type, struct slot slot, int fields)
{
    slot.hold = slot.hold ? slot.hold : place.hold == HOLD_UNKNOWN ? HOLD_UNKNOWN : HOLD_OWNS;
    slot.target = slot.target ? slot.target : layout_at(place, type, PART_ELEMENTS);
    slot.container = place.container ? place.container : layout_at(place, type, 0);
    add_slot(place, slot, fields);
}

/* Its offset and its fields are the members from `first` on. */
static void add_members(struct place place, const struct match *match, enum slot_form form,
                        int first)
{
    struct slot slot = {form, .offset = match->members[first].offset};

    for (int i = first + 1; i < match->count; i++)
        slot.fields[i - first - 1] = match->members[i].offset;
    add_container(place, match->type, slot, match->count - first - 1);
}

static void flatten_if(struct place place, struct slot test, struct type_member member)
{
    guint opened = open_body(&place, test, 0);

    place.is_base = false;
    flatten(moved(place, member.offset), member.type);
    close_body(place, opened);
}

/* By offsets, since clang may give only the declaration of std::string. */
static void add_string(struct place place, const struct match *match)
{
    if (match->rule->header == 4 * WORD) {
        add_container(place, match->type, (struct slot){SLOT_COUNTED, .fields = {WORD, 2 * WORD}},
                      2);
        return;
    }
    guint is_long = open_body(&place, (struct slot){SLOT_IF, .mask = 1, .value = 1}, 0);

    add_container(place, match->type,
                  (struct slot){SLOT_COUNTED, .offset = 2 * WORD, .fields = {WORD, 0}}, 2);
    close_body(place, is_long);
}

/* Only its height tells whether a node has edges. */
static void add_btree(struct place place, const struct match *match)
{
    for (unsigned height = 0; height <= MAX_BTREE_HEIGHT; height++) {
        struct place inner = place;
        guint opened = open_body(&inner, test_of(SLOT_IF, match->members[1], height), 0);

        add_container(
            inner, match->type,
            (struct slot){SLOT_NODE, .offset = match->members[0].offset,
                          .target = layout_at(place, match->type, PART_ELEMENTS + height)},
            0);
        close_body(inner, opened);
    }
}

static void add_shared(struct place place, const struct match *match)
{
    struct type object = type_target(match->members[0].type);

    add_slot(moved(place, match->members[0].offset),
             (struct slot){SLOT_POINTER, HOLD_SHARES, .target = layout_at(place, object, 0)}, 0);
    add_slot(moved(place, match->members[1].offset),
             (struct slot){SLOT_POINTER, .hold = HOLD_COUNTS}, 0);
}

static void apply_rule(struct place place, const struct match *match)
{
    const struct rule *rule = match->rule;
    const struct type_member *members = match->members;
    struct type type = match->type, first = type_argument(type, 0);

    switch (rule->shape) {
    case SHAPE_WRAPPER:
        place.container = place.container ? place.container : layout_at(place, type, 0);
        place.hold = rule->hold ? rule->hold : place.hold;
        flatten_members(place, type);
        break;
    case SHAPE_SHARED:
        add_shared(place, match);
        break;
    case SHAPE_COUNTED:
        flatten_if(place,
                   (struct slot){SLOT_UNLESS, .offset = rule->header, .mask = UINT32_MAX,
                                 .value = (uint32_t)rule->dead_count},
                   (struct type_member){first, members[0].offset});
        break;
    case SHAPE_OPTIONAL:
        flatten_if(place, test_of(SLOT_IF, members[0], true), (struct type_member){first, 0});
        break;
    case SHAPE_VARIANT:
        for (unsigned i = 0; i < MAX_ALTERNATIVES && type_argument(type, i).die.addr; i++)
            flatten_if(place, test_of(SLOT_IF, members[0], i),
                       (struct type_member){type_argument(type, i), 0});
        break;
    case SHAPE_STRING:
        add_string(place, match);
        break;
    case SHAPE_BUFFER:
        add_members(place, match, rule->form, 0);
        break;
    case SHAPE_NODES:
        add_container(place, type, (struct slot){SLOT_NODE, .offset = members[0].offset}, 0);
        if (match->count > 1)
            add_members(place, match, SLOT_BUCKETS, 1);
        break;
    case SHAPE_BTREE:
        add_btree(place, match);
        break;
    }
}

/* ---- Rust's pointers to slices and trait objects ---- */

static bool find_wide_pointer(struct type type, struct type_member *pointer,
                              struct type_member *extra, enum slot_form *form)
{
    const char *name = dwarf_diename(&type.die);

    if (!name || !(strchr("&*", *name) || g_str_has_prefix(name, "alloc::boxed::Box<")))
        return false;
    *form = type_find_member(type, "vtable", extra) ? SLOT_TRAIT : SLOT_COUNTED;
    return find_either(type, "data_ptr|pointer", pointer) &&
           (*form == SLOT_TRAIT || type_find_member(type, "length", extra));
}

static bool add_wide_pointer(struct place place, struct type type)
{
    struct type_member pointer, extra;
    struct slot slot = {.hold = place.hold};

    if (!find_wide_pointer(type, &pointer, &extra, &slot.form))
        return false;
    struct type target = type_target(pointer.type), payload = library_payload(target);
    g_autofree char *name = type_name(payload);
    char sort = *dwarf_diename(&type.die);

    slot.offset = pointer.offset;
    slot.fields[0] = extra.offset;
    slot.value = payload.die.addr == target.die.addr ? 0 : RUST_COUNTS;
    if (!slot.hold)
        slot.hold = sort == '&' || sort == '*' ? HOLD_BORROWS : HOLD_OWNS;
    /* In Mutex<dyn Trait>, the object is somewhere further in. */
    if (slot.form == SLOT_TRAIT && !g_str_has_prefix(name + (*name == '('), "dyn "))
        slot.hold = HOLD_UNKNOWN;
    add_container(place, type, slot, 1);
    return true;
}

bool library_flatten(struct place place, struct type type)
{
    struct match match;

    if (add_wide_pointer(place, type))
        return true;
    if (!find_rule(type, &match))
        return false;
    apply_rule(place, &match);
    return true;
}

/* ---- Elements and nodes ---- */

static void add_link(struct place place, uint64_t offset, struct layout *target)
{
    add_slot(
        place,
        (struct slot){SLOT_NODE, HOLD_OWNS, .is_inner = true, .offset = offset, .target = target},
        0);
}

/* An array of MaybeUninit<T>, of which the node's length tells how many are in use. */
static void add_btree_array(struct place place, struct type leaf, const char *name,
                            struct type element, uint64_t length)
{
    struct type_member array;
    uint64_t stride = type_size(element);

    if (!stride || !type_find_member(leaf, name, &array))
        return;
    guint opened = open_body(&place,
                             (struct slot){SLOT_REPEAT, .offset = array.offset, .fields = {length},
                                           .value = BTREE_EDGES - 1, .stride = stride},
                             1);

    flatten(moved(place, array.offset), element);
    close_body(place, opened);
}

static void flatten_btree_node(struct place place, const struct match *match, unsigned height)
{
    struct layout *layout = place.flattening->layout;
    struct type leaf = type_target(match->members[0].type);
    struct type_member length;

    if (!type_find_member(leaf, "len", &length))
        return;
    layout->size = type_size(leaf);
    add_btree_array(place, leaf, "keys", type_argument(leaf, 0), length.offset);
    add_btree_array(place, leaf, "vals", type_argument(leaf, 1), length.offset);
    if (!height)
        return;
    struct layout *child = layout_at(place, match->type, layout->part - 1);

    /* There is one more edge than keys. */
    add_link(place, layout->size, child);

    guint opened = open_body(&place,
                             (struct slot){SLOT_REPEAT, .offset = layout->size + WORD,
                                           .fields = {length.offset}, .value = BTREE_EDGES - 1,
                                           .stride = WORD},
                             1);

    add_link(place, layout->size + WORD, child);
    close_body(place, opened);
    layout->size += BTREE_EDGES * WORD;
}

static void flatten_element(struct place place, struct type element, uint64_t header)
{
    uint64_t alignment =
        header ? MAX(type_alignment(element), library_size(element) % WORD ? 1 : WORD) : 1;
    uint64_t offset = (header + alignment - 1) / alignment * alignment;

    place.flattening->layout->size = offset + library_size(element);
    place.is_base = false;
    flatten(moved(place, offset), element);
}

void library_flatten_part(struct place place)
{
    struct layout *layout = place.flattening->layout;
    struct type_member pointer, extra;
    enum slot_form form;
    struct match match;

    if (find_wide_pointer(layout->type, &pointer, &extra, &form)) {
        flatten_element(place, library_payload(type_target(pointer.type)), 0);
    } else if (!find_rule(layout->type, &match)) {
        return;
    } else if (match.rule->shape == SHAPE_BTREE) {
        flatten_btree_node(place, &match, layout->part - PART_ELEMENTS);
    } else if (match.rule->shape == SHAPE_STRING) {
        layout->size = MAX(type_size(type_argument(layout->type, 0)), 1);
    } else {
        for (int i = 0; i < match.rule->links; i++)
            add_link(place, match.rule->link + i * WORD, layout);
        flatten_element(place,
                        match.rule->argument == TARGET_OF_FIRST
                            ? type_target(match.members[0].type)
                            : type_argument(layout->type, match.rule->argument),
                        match.rule->header);
    }
}
