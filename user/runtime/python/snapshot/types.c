#include "runtime/python/snapshot/types.h"

#include "processor.h"
#include "runtime/python/snapshot/values.h"

#define MAX_BASIC_SIZE 65536
#define MAX_METATYPES 16
#define MAX_BASES 256
#define MAX_MEMBERS 4096
#define MAX_TYPES (1 << 21)
#define CODE_WORDS_AFTER_LINE_TABLE 5 /* weak references, caches and monitors */

/* The slots of a PyTypeObject that tell of its objects. */
struct type_object {
    uint64_t type, name, basic_size, item_size, flags, members, base, dict;
    int64_t weak_list_offset, dict_offset;
};

/* `end` is where the words end that objects.c reads by the shape; 0 for all of the type's own. */
static const struct {
    const char *name;
    enum shape shape;
    uint32_t end;
} built_in[] = {
    {"int", SHAPE_LEAF, 0},
    {"bytes", SHAPE_LEAF, 0},
    {"float", SHAPE_LEAF, 0},
    {"complex", SHAPE_LEAF, 0},
    {"str", SHAPE_STRING, 0},
    {"tuple", SHAPE_TUPLE, 0},
    {"list", SHAPE_LIST, 0},
    {"dict", SHAPE_DICT, 0},
    {"frozendict", SHAPE_DICT, 0},
    {"set", SHAPE_SET, 0},
    {"frozenset", SHAPE_SET, 0},
    {"collections.deque", SHAPE_DEQUE, 0},
    {"bytearray", SHAPE_BYTE_ARRAY, 0},
    {"numpy.ndarray", SHAPE_ARRAY, HEAD_BYTES + 8},
    {"weakref.ReferenceType", SHAPE_WEAK_REFERENCE, 0},
    {"weakref.ProxyType", SHAPE_WEAK_REFERENCE, 0},
    {"weakref.CallableProxyType", SHAPE_WEAK_REFERENCE, 0},
    {"cell", SHAPE_CELL, 0},
    {"function", SHAPE_FUNCTION, HEAD_BYTES},
    {"code", SHAPE_CODE, HEAD_BYTES},
    {"generator", SHAPE_GENERATOR, HEAD_BYTES},
    {"coroutine", SHAPE_GENERATOR, HEAD_BYTES},
    {"async_generator", SHAPE_GENERATOR, HEAD_BYTES},
    {"frame", SHAPE_FRAME, HEAD_BYTES},
    {"module", SHAPE_MODULE, HEAD_BYTES},
    {"type", SHAPE_TYPE, HEAD_BYTES},
    {"greenlet.greenlet", SHAPE_GREENLET, HEAD_BYTES},
    {"hamt_bitmap_node", SHAPE_CONTEXT_NODE, 0},
    {"hamt_collision_node", SHAPE_CONTEXT_NODE, 0},
    {"_contextvars.ContextVar", SHAPE_CONTEXT_VARIABLE, HEAD_BYTES},
};

void type_free(void *data)
{
    struct python_type *type = data;

    g_array_unref(type->fields);
    g_array_unref(type->value_labels);
    g_free(type);
}

static bool read_slots(const struct python_heap *heap, uint64_t address, struct type_object *type)
{
    uint64_t words[TYPE_DICT_OFFSET / 8 + 1];

    if (!space_read(heap->space, address, words, sizeof(words)))
        return false;
    *type = (struct type_object){
        .type = words[HEAD_TYPE / 8],
        .name = words[TYPE_NAME / 8],
        .basic_size = words[TYPE_BASIC_SIZE / 8],
        .item_size = words[TYPE_ITEM_SIZE / 8],
        .flags = words[TYPE_FLAGS / 8],
        .members = words[TYPE_MEMBERS / 8],
        .base = words[TYPE_BASE / 8],
        .dict = words[TYPE_DICT / 8],
        .weak_list_offset = (int64_t)words[TYPE_WEAK_LIST_OFFSET / 8],
        .dict_offset = (int64_t)words[TYPE_DICT_OFFSET / 8],
    };
    return true;
}

/* Its type's type and so on must come to `type`, which is its own. */
static bool read_type(const struct python_heap *heap, uint64_t address, struct type_object *type)
{
    if (!read_slots(heap, address, type) || !(type->flags & TYPE_IS_READY) ||
        type->basic_size < HEAD_BYTES || type->basic_size > MAX_BASIC_SIZE ||
        type->item_size > MAX_BASIC_SIZE)
        return false;
    for (uint64_t i = 0, meta = type->type; i < MAX_METATYPES; i++) {
        if (!(word_at(heap, meta + TYPE_FLAGS) & TYPE_IS_TYPE))
            return false;
        if (word_at(heap, meta + HEAD_TYPE) == meta)
            return true;
        meta = word_at(heap, meta + HEAD_TYPE);
    }
    return false;
}

/* As the probes name it. */
static void learn_name(struct python_heap *heap, const struct type_object *read,
                       struct python_type *type)
{
    bool is_heap_type = read->flags & TYPE_IS_HEAP;
    g_autofree char *qualname =
        is_heap_type ? read_name(heap, word_at(heap, type->address + heap->common.type_qualname))
                     : NULL;
    g_autofree char *module =
        qualname ? read_identifier(heap, dict_lookup(heap, read->dict, "__module__"), true) : NULL;
    g_autofree char *name = module && !g_str_equal(module, "builtins")
                                ? g_strjoin(".", module, qualname, NULL)
                                : read_c_name(heap, read->name);

    type->is_local = qualname && strstr(qualname, "<locals>");
    type->kind =
        name ? graph_kind(heap->graph,
                          (struct kind){name,
                                        module && g_hash_table_contains(heap->own_modules, module),
                                        HIDES_NOTHING})
             : KIND_UNKNOWN;
}

/* Returns where the words begin that the shape does not explain, or 0 if it has none of these. */
static uint64_t learn_shape(const struct python_heap *heap, const struct type_object *base,
                            struct python_type *type)
{
    g_autofree char *name = read_c_name(heap, base->name);

    /* A class may have the name of a built-in, but has no dot in it. */
    if (!name || (base->flags & TYPE_IS_HEAP && !strchr(name, '.')))
        return 0;
    for (size_t i = 0; i < G_N_ELEMENTS(built_in); i++) {
        if (g_str_equal(name, built_in[i].name)) {
            type->shape = built_in[i].shape;
            if (type->shape == SHAPE_BYTE_ARRAY)
                return heap->layout.byte_array_end;
            return built_in[i].end ? built_in[i].end : base->basic_size;
        }
    }
    return 0;
}

/* Slots, and the attributes that a type written in C exposes. */
static void learn_members(struct python_heap *heap, uint64_t members, struct python_type *type,
                          uint32_t *labels)
{
    struct python_member member;

    for (int i = 0; members && i < MAX_MEMBERS; i++, members += sizeof(member)) {
        if (!space_read(heap->space, members, &member, sizeof(member)) || !member.name)
            break;
        if (member.type != MEMBER_OBJECT && member.type != MEMBER_OBJECT_OR_ERROR)
            continue;
        if (member.offset >= heap->layout.tuple_items && member.offset < MAX_BASIC_SIZE)
            type->least_items =
                MAX(type->least_items, (member.offset - heap->layout.tuple_items) / 8 + 1);

        g_autofree char *name = read_c_name(heap, member.name);

        if (!name || member.offset >= type->basic_size)
            continue;
        labels[member.offset / 8] = graph_label(heap->graph, name, STYLE_ATTRIBUTE, false);

        const struct vma *home = space_mapping_at(heap->space, member.name);

        /* A name from C code is in a file. Those of __slots__ are on the heap. */
        if (home && !home->is_anonymous)
            graph_confirm_label(heap->graph, labels[member.offset / 8]);
    }
}

/*
 * Between its monitors and its last word, a code object has only numbers. From 3.14, one of these
 * is set only without the GIL, and otherwise keeps a pointer of the block's last owner.
 */
static bool is_number_in_code(const struct python_heap *heap, const struct python_type *type,
                              uint64_t at)
{
    return type->shape == SHAPE_CODE && at + 8 < type->basic_size &&
           at > heap->common.code_line_table + 8ULL * CODE_WORDS_AFTER_LINE_TABLE;
}

static void learn_fields(struct python_heap *heap, const struct type_object *read,
                         struct python_type *type)
{
    g_autoptr(GArray) by_word = ZEROS_OF(uint32_t, type->basic_size / 8 + 1);
    uint32_t *labels = (uint32_t *)by_word->data;
    struct type_object base = *read;
    uint64_t start = 0, end = type->basic_size;
    bool is_plain_generator =
        g_str_equal(graph_kind_at(heap->graph, type->kind)->name, "generator");

    for (int i = 0; i < MAX_BASES; i++) {
        learn_members(heap, base.members, type, labels);
        start = start ? start : learn_shape(heap, &base, type);
        if (!base.base || !read_slots(heap, base.base, &base))
            break;
    }
    /* A plain generator leaves the last word before its flags as it found it. */
    if (type->shape == SHAPE_GENERATOR)
        end = MIN(end, heap->layout.generator_state - (is_plain_generator ? 8U : 0));
    else if (type->shape == SHAPE_FRAME)
        end -= MIN(end, heap->common.frame_slots); /* its room for a frame is often unused */
    else if (type->shape == SHAPE_FUNCTION)
        end -= 8; /* its version, beside padding that may be the top half of an old pointer */
    else if (type->shape == SHAPE_CONTEXT_VARIABLE)
        end = MIN(end, HEAD_BYTES + 16); /* its name and default; the cached value may be gone */
    else if (type->item_size && (type->shape == SHAPE_LEAF || type->shape == SHAPE_TUPLE))
        end = 0;
    for (uint64_t at = MAX(start, HEAD_BYTES) / 8 * 8; at + 8 <= end; at += 8)
        if ((int64_t)at != read->weak_list_offset && (int64_t)at != type->dict_offset &&
            (type->shape != SHAPE_FUNCTION || at != heap->layout.function_closure) &&
            !is_number_in_code(heap, type, at))
            g_array_append_vals(type->fields, &(struct field){at, labels[at / 8]}, 1);
}

static void learn_opacity(struct python_heap *heap, struct python_type *type)
{
    struct kind kind = *graph_kind_at(heap->graph, type->kind);
    /* Its cache shows the collector what each of these holds. */
    bool is_seen = type->flags & TYPE_HAS_GC || g_str_equal(kind.name, "functools._lru_list_elem");

    kind.opacity = !is_seen ? HIDES_ALL : type->shape == SHAPE_ARRAY ? HIDES_ITEMS : HIDES_NOTHING;
    if (type->kind != KIND_UNKNOWN)
        type->kind = graph_kind(heap->graph, kind);
}

struct learning {
    struct python_heap *heap;
    GArray *labels;
};

static void add_value_label(void *data, uint64_t key, uint64_t value G_GNUC_UNUSED)
{
    struct learning *learning = data;

    g_array_append_vals(learning->labels, &(uint32_t){attribute_label(learning->heap, key)}, 1);
}

static struct python_type *learn_type(struct python_heap *heap, uint64_t address)
{
    struct type_object read;
    struct dict_keys keys;

    if (g_hash_table_size(heap->types) >= MAX_TYPES || !read_type(heap, address, &read))
        return NULL;
    struct python_type *type =
        NEW(struct python_type, address, read.flags, read.basic_size, read.item_size,
            .dict_offset = read.flags & TYPE_HAS_MANAGED_DICT ? 0 : read.dict_offset,
            .header = header_bytes(read.flags), .fields = ARRAY_OF(struct field),
            .value_labels = ARRAY_OF(uint32_t));

    learn_name(heap, &read, type);
    learn_fields(heap, &read, type);
    learn_opacity(heap, type);
    type->has_free_list =
        !(read.flags & TYPE_IS_HEAP) && (read.flags & TYPE_HAS_GC || type->shape == SHAPE_LEAF);
    if (read.flags & TYPE_IS_HEAP && read.flags & TYPE_HAS_MANAGED_DICT &&
        read_keys(heap, word_at(heap, address + heap->layout.type_shared_keys), &keys) &&
        keys.count <= UINT8_MAX)
        read_entries(heap, &keys, 0, add_value_label, &(struct learning){heap, type->value_labels});
    g_hash_table_insert(heap->types, GSIZE_TO_POINTER(address), type);
    return type;
}

struct python_type *type_at(struct python_heap *heap, uint64_t address)
{
    if (address % 8 || address < PAGE_BYTES || address >> ADDRESS_BITS)
        return NULL;
    typeof(heap->recent_types[0]) *recent = &heap->recent_types[address / 32 % RECENT_TYPES];
    struct range block;

    if (recent->address == address)
        return recent->type;
    struct python_type *type = g_hash_table_lookup(heap->types, GSIZE_TO_POINTER(address));

    /* Most words that we ask about point to small objects, and those need not be read. */
    if (!type && graph_find(heap->graph, address, &block) != NO_NODE &&
        block.end - block.start <= MAX_SMALL_SIZE)
        return NULL;
    recent->address = address;
    return recent->type = type ? type : learn_type(heap, address);
}

struct python_type *type_of(struct python_heap *heap, uint64_t object)
{
    return type_at(heap, word_at(heap, object + HEAD_TYPE));
}

bool has_shape(struct python_heap *heap, uint64_t object, enum shape shape)
{
    const struct python_type *type = type_of(heap, object);

    return type && type->shape == shape;
}
