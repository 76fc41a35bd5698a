#include "snapshot/types/library.h"

#define PART_ELEMENTS 1 /* or a node; for a B-tree, its height is added */
#define MAX_BTREE_HEIGHT 12
#define BTREE_EDGES 12
#define MAX_ALTERNATIVES 256
#define RUST_COUNTS 16 /* bytes before the value of an Rc or Arc */
#define WORD sizeof(uint64_t)

/* A rule, and what it found in one type. */
struct match {
    const struct rule *rule;
    struct type type;
    struct type_member members[MAX_FIELDS + 1];
    int count;
};

static bool is_in_library(struct type type, const char *name)
{
    return g_str_has_prefix(name, "std::") || g_str_has_prefix(name, "__gnu_cxx::") ||
           (type_is_rust(type) &&
            (g_str_has_prefix(name, "core::") || g_str_has_prefix(name, "alloc::") ||
             g_str_has_prefix(name, "hashbrown::")));
}

bool library_has(struct type type)
{
    g_autofree char *name = type_template_name(type);

    return is_in_library(type, name);
}

/* Bit i is set if rule i has the name. Each name is in many types. */
static uint64_t rules_named(const char *name)
{
    static GHashTable *known;
    void *found;

    if (!known)
        known = g_hash_table_new(g_str_hash, g_str_equal);
    if (g_hash_table_lookup_extended(known, name, NULL, &found))
        return GPOINTER_TO_SIZE(found);
    static GRegex *compiled[64];
    uint64_t rules = 0;

    for (int i = 0; library_rules[i].names; i++) {
        g_autofree char *whole = g_strdup_printf("^(%s)$", library_rules[i].names);

        if (!compiled[i])
            compiled[i] = g_regex_new(whole, G_REGEX_RAW, 0, NULL);
        rules |= (uint64_t)g_regex_match(compiled[i], name, 0, NULL) << i;
    }
    g_hash_table_insert(known, g_strdup(name), GSIZE_TO_POINTER(rules));
    return rules;
}

static bool find_either(struct type type, const char *paths, struct type_member *member)
{
    g_auto(GStrv) each = g_strsplit(paths, "|", -1);

    for (char **path = each; *path; path++)
        if (type_find_member(type, *path, member))
            return true;
    return false;
}

static bool find_members(struct match *match)
{
    const char *const *names = match->rule->members;

    for (match->count = 0; match->count <= MAX_FIELDS && names[match->count]; match->count++)
        if (!find_either(match->type, names[match->count], &match->members[match->count]))
            return false;
    return true;
}

static bool find_rule(struct type type, struct match *match)
{
    g_autofree char *name = type_is_record(type) ? type_template_name(type) : NULL;
    uint64_t rules = name && is_in_library(type, name) ? rules_named(name) : 0;

    for (*match = (struct match){.rule = library_rules, .type = type}; rules;
         rules >>= 1, match->rule++)
        if (rules & 1 && find_members(match))
            return true;
    return false;
}

struct type library_payload(struct type type)
{
    struct match match;

    return find_rule(type, &match) && match.rule->shape == SHAPE_COUNTED ? type_argument(type, 0)
                                                                         : type;
}

uint64_t library_size(struct type type)
{
    uint64_t size = type_size(type);
    struct match match;

    return !size && find_rule(type, &match) && match.rule->shape == SHAPE_STRING
               ? match.rule->header
               : size;
}

static struct layout *layout_at(struct place place, struct type type, unsigned part)
{
    return layout_of(place.flattening->layouts, type, part);
}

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

static guint open_test(struct place *place, enum slot_form form, struct type_member member,
                       uint64_t value)
{
    uint64_t mask = mask_of(type_size(member.type));

    return open_body(
        place, (struct slot){form, .offset = member.offset, .mask = mask, .value = value & mask},
        0);
}

static void flatten_if(struct place place, enum slot_form form, struct type_member tested,
                       uint64_t value, struct type_member member)
{
    guint opened = open_test(&place, form, tested, value);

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
        guint opened = open_test(&inner, SLOT_IF, match->members[1], height);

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
        flatten_if(place, SLOT_UNLESS, members[0], rule->dead_count,
                   (struct type_member){first, members[1].offset});
        break;
    case SHAPE_OPTIONAL:
        flatten_if(place, SLOT_IF, members[0], true, (struct type_member){first, 0});
        break;
    case SHAPE_VARIANT:
        for (unsigned i = 0; i < MAX_ALTERNATIVES && type_argument(type, i).die.addr; i++)
            flatten_if(place, SLOT_IF, members[0], i,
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

    if (!find_rule(type, &match))
        return add_wide_pointer(place, type);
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

    if (!find_rule(layout->type, &match)) {
        if (find_wide_pointer(layout->type, &pointer, &extra, &form))
            flatten_element(place, library_payload(type_target(pointer.type)), 0);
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
