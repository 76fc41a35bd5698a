/* libstdc++, libc++ and Rust's library. The layout of a C++ node is part of its library's ABI. */
#include "snapshot/types/library.h"

#define LLVM "std::__\\w*1::"
#define ANY "std::(__\\w+::)?"

/* clang-format off */
const struct rule library_rules[] = {
    /* Pointers. */
    {ANY "unique_ptr|alloc::(rc::Rc|sync::Arc|boxed::Box)", SHAPE_WRAPPER, .hold = HOLD_OWNS},
    {"std::__shared_ptr", SHAPE_SHARED, .members = {"_M_ptr", "_M_pi"}},
    {LLVM "shared_ptr", SHAPE_SHARED, .members = {"__ptr_", "__cntrl_"}},
    {"std::_Sp_counted_ptr_inplace", SHAPE_COUNTED, .members = {"_M_use_count", "_M_storage"}},
    {LLVM "__shared_ptr_emplace", SHAPE_COUNTED, .members = {"__shared_owners_", "__storage_"},
     .dead_count = -1},
    {"alloc::(rc::Rc(Box|Inner)|sync::ArcInner)", SHAPE_COUNTED,
     .members = {"strong", "data|value"}},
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
     .members = {"_M_start|__begin_", "_M_finish|__end_", "_M_end_of_storage|__end_cap_|__cap_"}},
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
     SHAPE_WRAPPER, .hold = HOLD_POINTS},
    {0}};
/* clang-format on */
