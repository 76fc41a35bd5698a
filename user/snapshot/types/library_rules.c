/* libstdc++, libc++ and Rust's library. The layout of a C++ node is part of its library's ABI. */
#include "snapshot/types/library.h"

#define LLVM "std::__\\w*1::"
#define ANY "std::(__\\w+::)?"

/* clang-format off */
/* The first whose name matches and whose members are there applies. */
static const struct rule rules[] = {
    /* Pointers. */
    {ANY "unique_ptr|alloc::(rc::Rc|sync::Arc|boxed::Box)", SHAPE_WRAPPER, .hold = HOLD_OWNS},
    {"std::__shared_ptr", SHAPE_SHARED, .members = {"_M_ptr", "_M_pi"}},
    {LLVM "shared_ptr", SHAPE_SHARED, .members = {"__ptr_", "__cntrl_"}},
    {"std::_Sp_counted_ptr_inplace", SHAPE_COUNTED, .members = {"_M_storage"}, .header = 8},
    {LLVM "__shared_ptr_emplace", SHAPE_COUNTED, .members = {"__storage_"}, .header = 8,
     .dead_count = -1},
    {"alloc::(rc::Rc(Box|Inner)|sync::ArcInner)", SHAPE_COUNTED, .members = {"data|value"}},
    /* These point into what another owns, or at what is gone. */
    {ANY "weak_ptr|(std|__gnu_cxx)::.*(iterator|_view|span)|alloc::(rc|sync)::Weak|"
     "(core|alloc|hashbrown)::.*(Iter|IterMut|IterRange|Drain)", SHAPE_WRAPPER,
     .hold = HOLD_UNKNOWN},

    /* Values that may be absent. Rust's are enums. */
    {ANY "optional", SHAPE_OPTIONAL, .members = {"_M_engaged|__engaged_"}},
    {ANY "variant", SHAPE_VARIANT, .members = {"_M_index|__index"}},

    /* Buffers. */
    {"std::__cxx11::basic_string", SHAPE_STRING, .header = 32},
    {LLVM "basic_string", SHAPE_STRING, .header = 24},
    {ANY "vector", SHAPE_BUFFER, SLOT_VECTOR, .argument = TARGET_OF_FIRST,
     .members = {"_M_start._M_p|_M_start|__begin_", "_M_finish|__end_", "_M_end_of_storage|__end_cap_|__cap_"}},
    {"std::deque", SHAPE_BUFFER, SLOT_GNU_DEQUE,
     .members = {"_M_map", "_M_start._M_node", "_M_finish._M_node", "_M_start._M_cur",
                 "_M_finish._M_cur", "_M_start._M_first", "_M_start._M_last"}},
    {LLVM "deque", SHAPE_BUFFER, SLOT_LLVM_DEQUE,
     .members = {"__map_.__first_", "__map_.__begin_", "__map_.__end_", "__start_", "__size_"}},
    {"alloc::vec::Vec", SHAPE_BUFFER, SLOT_COUNTED, .members = {"pointer", "len", "cap"}},
    {"alloc::collections::vec_deque::VecDeque", SHAPE_BUFFER, SLOT_OLD_RING,
     .members = {"pointer", "head", "cap", "tail"}},
    {"alloc::collections::vec_deque::VecDeque", SHAPE_BUFFER, SLOT_RING,
     .members = {"pointer", "len", "cap", "head"}},
    {"hashbrown::raw::(inner::)?RawTable", SHAPE_BUFFER, SLOT_TABLE,
     .members = {"ctrl", "bucket_mask"}},

    /* Nodes. */
    {ANY "list", SHAPE_NODES, .members = {"_M_next"}, .links = 1, .header = 16},
    {LLVM "list", SHAPE_NODES, .members = {"__next_"}, .link = 8, .links = 1, .header = 16},
    {ANY "forward_list", SHAPE_NODES, .members = {"_M_next|__next_"}, .links = 1, .header = 8},
    {"std::_Rb_tree", SHAPE_NODES, .members = {"_M_parent"}, .argument = 1,
     .link = 16, .links = 2, .header = 32},
    {LLVM "__tree", SHAPE_NODES, .members = {"__left_"}, .links = 2, .header = 25},
    {"std::_Hashtable", SHAPE_NODES, .members = {"_M_nxt", "_M_buckets", "_M_bucket_count"},
     .argument = 1, .links = 1, .header = 8},
    {LLVM "__hash_table", SHAPE_NODES,
     .members = {"__next_", "__bucket_list_", "__bucket_list_.__data_|__bucket_list_.__size_"},
     .links = 1, .header = 16},
    {"alloc::collections::btree::node::NodeRef", SHAPE_BTREE,
     .members = {"node.pointer", "height"}},

    /* Containers that are made of those above. */
    {ANY "(unordered_)?(multi)?(map|set)|" ANY "(queue|stack|priority_queue)|"
     "alloc::string::String|std::path::PathBuf|std::ffi::os_str::OsString|.*::c_str::CString|"
     "(std|hashbrown)::.*::Hash(Map|Set)|alloc::collections::.*::(BTree(Map|Set)|BinaryHeap)",
     SHAPE_WRAPPER, .hold = HOLD_POINTS}};
/* clang-format on */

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

static bool has_name(const struct rule *rule, const char *name)
{
    static GRegex *compiled[G_N_ELEMENTS(rules)];
    GRegex **regex = &compiled[rule - rules];

    if (!*regex) {
        g_autofree char *whole = g_strdup_printf("^(%s)$", rule->names);

        *regex = g_regex_new(whole, G_REGEX_RAW, 0, NULL);
    }
    return g_regex_match(*regex, name, 0, NULL);
}

bool find_either(struct type type, const char *paths, struct type_member *member)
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

bool find_rule(struct type type, struct match *match)
{
    g_autofree char *name = type_is_record(type) ? type_template_name(type) : NULL;

    if (!name || !is_in_library(type, name))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        *match = (struct match){.rule = &rules[i], .type = type};
        if (has_name(&rules[i], name) && find_members(match))
            return true;
    }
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
