#include "runtime/python/snapshot/references.h"

#include "processor.h"
#include "runtime/python/snapshot/contexts.h"
#include "runtime/python/snapshot/frames.h"
#include "runtime/python/snapshot/nodes.h"
#include "runtime/python/snapshot/values.h"
#include "runtime/python/snapshot/vocabulary.h"
#include "runtime/python/snapshot/waits.h"

#define WORDS_AT_A_TIME 2048
#define MAX_ITEMS (1ULL << 36)
#define MAX_ATTRIBUTES 8192 /* with more, a namespace is used as a table */
#define MAX_CELLS 256
#define MAX_DIMENSIONS 64
#define INT_DIGIT_BITS 30
#define TYPE_EDGES 64 /* a type with more objects is held by its module too, unless it is local */

/* ---- Edges ---- */

static uint64_t field(const struct object *object, int64_t offset)
{
    uint64_t word;

    if (offset + 8 > (int64_t)object->copied)
        return word_at(object->heap, object->address + offset);
    memcpy(&word, object->bytes + offset, sizeof(word));
    return word;
}

static uint8_t byte_field(const struct object *object, int64_t offset)
{
    return (uint8_t)(field(object, offset / 8 * 8) >> offset % 8 * 8);
}

static void refer(struct object *object, uint64_t address, uint32_t label)
{
    if (address)
        graph_add_edge(object->heap->graph, node_of_object(object->heap, address), label);
}

static void guess(struct object *object, uint64_t word, uint32_t label)
{
    uint32_t node = word >= PAGE_BYTES ? node_of_word(object->heap, word, &label) : NO_NODE;

    graph_add_edge(object->heap->graph, node, label);
}

static void own_table(struct object *object, uint64_t address, uint64_t size)
{
    if (address)
        graph_add_edge(object->heap->graph, node_of_table(object->heap, address, size),
                       LABEL_INNER);
}

/* To the first of each `stride` words. */
static void refer_to_items(struct object *object, uint64_t address, uint64_t count, size_t stride)
{
    uint64_t words[WORDS_AT_A_TIME];

    object->is_torn |= count > MAX_ITEMS;
    for (uint64_t done = 0, part; done < count * stride && !object->is_torn; done += part) {
        part = MIN(count * stride - done, WORDS_AT_A_TIME);
        object->is_torn = !space_read(object->heap->space, address + 8 * done, words, 8 * part);
        for (size_t i = 0; i < part; i += stride)
            refer(object, words[i], LABEL_ITEM);
    }
}

static void guess_from(struct object *object, uint64_t start, uint64_t end)
{
    for (uint64_t at = start; at + 8 <= MIN(end, object->size); at += 8) {
        if (space_is_exhausted(object->heap->space))
            return;
        guess(object, field(object, (int64_t)at), LABEL_ITEM);
    }
}

/* ---- Containers ---- */

static void add_tuple(struct object *object)
{
    uint64_t items = object->heap->layout.tuple_items;
    uint64_t count = MAX(field(object, OBJECT_LENGTH), object->type->least_items);

    count = MIN(count, (MAX(object->size, items) - items) / 8);
    if (items + 8 * count > object->copied)
        refer_to_items(object, object->address + items, count, 1);
    for (uint64_t i = 0; i < count && items + 8 * count <= object->copied; i++)
        refer(object, field(object, (int64_t)(items + 8 * i)), LABEL_ITEM);
}

static void add_list(struct object *object)
{
    const struct object_layout *layout = &object->heap->layout;
    uint64_t count = field(object, OBJECT_LENGTH), items = field(object, layout->list_items);
    uint64_t capacity = field(object, layout->list_capacity);

    /* While it is sorted, its items are on the C stack. */
    if ((int64_t)capacity < 0)
        return;
    object->is_torn = count > capacity;
    own_table(object, items, 8 * capacity);
    refer_to_items(object, items, items ? count : 0, 1);
}

static void add_entry(void *object, uint64_t key, uint64_t value)
{
    refer(object, key, LABEL_ITEM);
    refer(object, value, LABEL_ITEM);
}

static void add_value(void *object, uint64_t key G_GNUC_UNUSED, uint64_t value)
{
    refer(object, value, LABEL_ITEM);
}

static bool values_are_embedded(const struct python_heap *heap, uint64_t values)
{
    return heap->layout.values == VALUES_INLINE &&
           (uint8_t)word_at(heap, values + heap->layout.values_are_embedded);
}

/* Keys that a class and its instances' dicts share count for dicts, whichever comes first. */
static void share_keys(struct object *object, uint64_t table, uint64_t size)
{
    struct python_heap *heap = object->heap;
    uint32_t node = node_of_table(heap, table, size);

    if (node == NO_NODE)
        return;
    graph_node(heap->graph, node)->flags |= NODE_PART;
    graph_node(heap->graph, node)->kind = heap->dict_kind;
    graph_add_edge(heap->graph, node, LABEL_INNER);
}

static void add_key(void *object, uint64_t key, uint64_t value G_GNUC_UNUSED)
{
    refer(object, key, LABEL_ITEM);
}

static void add_class(struct object *object)
{
    uint64_t offset = object->heap->layout.type_shared_keys;
    uint64_t table = field(object, TYPE_FLAGS) & TYPE_IS_HEAP ? field(object, (int64_t)offset) : 0;
    struct dict_keys keys;

    if (!table || !read_keys(object->heap, table, &keys))
        return;
    share_keys(object, table, keys.size);
    read_entries(object->heap, &keys, 0, add_key, object);
}

static void add_dict(struct object *object)
{
    uint64_t table = field(object, object->heap->common.dict_keys);
    uint64_t values = field(object, object->heap->layout.dict_values);
    struct dict_keys keys;

    if ((object->is_torn = !read_keys(object->heap, table, &keys)))
        return;
    if (!values)
        own_table(object, table, keys.size);
    else if (!values_are_embedded(object->heap, values))
        own_table(object, values, 8 * (keys.count + 1));
    if (values)
        share_keys(object, table, keys.size);
    object->is_torn =
        !read_entries(object->heap, &keys, values, values ? add_value : add_entry, object);
}

static void add_set(struct object *object)
{
    const struct object_layout *layout = &object->heap->layout;
    uint64_t slots = field(object, layout->set_mask) + 1, table = field(object, layout->set_table);

    object->is_torn = slots & (slots - 1);
    if (table - object->address >= object->size && !object->is_torn)
        own_table(object, table, 16 * slots);
    refer_to_items(object, table, slots, 2);
}

static void add_deque(struct object *object)
{
    const struct object_layout *layout = &object->heap->layout;
    const uint64_t block_items = layout->deque_block_items, block_size = 8 * (block_items + 2);
    uint64_t left = field(object, OBJECT_LENGTH), block = field(object, layout->deque_left_block);
    uint64_t first = field(object, layout->deque_left_index);

    object->is_torn = first > block_items || left > MAX_ITEMS;
    do {
        uint64_t count = MIN(left, block_items - first);

        own_table(object, block, block_size);
        refer_to_items(object, block + 8 * (1 + first), count, 1);
        block = word_at(object->heap, block + block_size - 8);
        left -= count;
        first = 0;
    } while (left && !object->is_torn);
    for (uint64_t i = 0;
         i < MIN(field(object, layout->deque_spare_count), layout->deque_most_spares); i++)
        own_table(object, field(object, (int64_t)(layout->deque_spares + 8 * i)), block_size);
}

/* The fields of a record may be packed. */
static void guess_at_each_byte(struct object *object, uint64_t address, uint64_t size)
{
    uint8_t bytes[8 * WORDS_AT_A_TIME];
    uint64_t word;

    for (uint64_t done = 0, part; done + sizeof(word) <= size; done += part - (sizeof(word) - 1)) {
        part = MIN(size - done, sizeof(bytes));
        if (!space_read(object->heap->space, address + done, bytes, part))
            return;
        for (size_t at = 0; at + sizeof(word) <= part; at++) {
            memcpy(&word, bytes + at, sizeof(word));
            if (word % 16 == 0 && word >> ADDRESS_BITS == 0)
                guess(object, word, LABEL_ITEM);
        }
    }
}

/* These offsets are NumPy's, whose arrays begin with an object's head. */
static void add_array(struct object *object)
{
    const uint64_t owns_data = 4;
    uint64_t data = field(object, 16), element = field(object, 56);
    uint32_t dimensions = field(object, 24);
    uint64_t bytes = dimensions ? 0 : 8, traits = word_at(object->heap, element + 24);

    if (dimensions > MAX_DIMENSIONS)
        return;
    /* Extents and strides share a block, which has no pointer but a stale one. */
    own_table(object, field(object, 32), 16ULL * dimensions);
    if (!(field(object, 64) & owns_data))
        return;
    for (uint64_t i = 0; i < dimensions; i++) {
        uint64_t extent = word_at(object->heap, field(object, 32) + 8 * i) *
                          word_at(object->heap, field(object, 40) + 8 * i);

        bytes = MAX(bytes, extent);
    }
    own_table(object, data, bytes);
    if ((char)traits == 'O')
        refer_to_items(object, data, bytes / 8, 1);
    /* The flag for records with objects is in one place in NumPy 1, and in another in NumPy 2. */
    else if ((char)traits == 'V' && (traits >> 24 | word_at(object->heap, element + 32)) & 1)
        guess_at_each_byte(object, data, bytes);
}

/* ---- Code and its variables ---- */

static void mark_namespace(struct object *object, uint64_t address)
{
    uint32_t node = node_of_object(object->heap, address);

    if (node != NO_NODE)
        graph_node(object->heap->graph, node)->flags |= NODE_NAMESPACE;
}

static void add_closure(struct object *object)
{
    struct python_heap *heap = object->heap;
    uint64_t cells = field(object, heap->layout.function_closure);
    uint64_t count = cells ? word_at(heap, cells + OBJECT_LENGTH) : 0;

    /* The code of a module that is frozen into the interpreter may be in no block. */
    vocabulary_add_code(heap, field(object, heap->layout.function_code));
    vocabulary_add_constants(heap, field(object, heap->layout.function_code),
                             field(object, heap->layout.function_globals));
    for (uint64_t i = 0; i < count && count <= MAX_CELLS; i++)
        refer(object, word_at(heap, cells + heap->layout.tuple_items + 8 * i),
              closure_label(heap, field(object, heap->layout.function_code), i, count));
    if (count && count <= MAX_CELLS)
        mark_namespace(object, cells);
    refer(object, cells, LABEL_INNER);
}

static void add_code(struct object *object)
{
    vocabulary_add_code(object->heap, object->address);
}

static void add_variable(void *object, uint64_t value, uint32_t label, bool is_sure)
{
    (is_sure ? refer : guess)(object, value, label);
}

static void add_generator(struct object *object)
{
    const struct object_layout *layout = &object->heap->layout;

    if ((uint8_t)field(object, layout->generator_state) == layout->cleared_state)
        return;
    visit_frame(object->heap, object->address + layout->generator_frame, add_variable, object);
    waits_add(object->heap, object->address);
}

/* A frame object has the variables only once its function has returned. */
static void add_frame_object(struct object *object)
{
    uint64_t frame = field(object, object->heap->layout.frame_object_frame);

    if (frame - object->address <= object->type->basic_size)
        visit_frame(object->heap, frame, add_variable, object);
}

/* ---- Attributes ---- */

static void add_attribute(void *data, uint64_t key, uint64_t value)
{
    struct object *object = data;

    if (value)
        refer(object, value, attribute_label(object->heap, key));
}

static void add_namespace(struct object *object, uint64_t dict)
{
    if (!dict)
        return;
    if (has_shape(object->heap, dict, SHAPE_DICT) &&
        read_dict(object->heap, dict, MAX_ATTRIBUTES, add_attribute, object))
        mark_namespace(object, dict);
    refer(object, dict, LABEL_INNER);
}

/* Until something asks for an instance's __dict__, it has only an array of values. */
static void add_managed_dict(struct object *object)
{
    const struct python_type *type = object->type;
    const struct object_layout *layout = &object->heap->layout;
    uint64_t dict = field(object, layout->managed_dict), values = 0;
    uint64_t count = type->value_labels->len;
    enum values_home home = layout->values;

    if (home == VALUES_BESIDE_DICT) {
        values = field(object, layout->managed_values);
    } else if (home == VALUES_IN_PLACE_OF_DICT && dict % 2) {
        values = dict + 1;
        dict = 0;
    } else if (home == VALUES_INLINE && !dict && type->flags & TYPE_HAS_INLINE_VALUES) {
        int64_t array = (int64_t)type->basic_size;

        if (byte_field(object, array + layout->values_are_valid))
            values = object->address + array + layout->values_items;
        count = MIN(count, byte_field(object, array + layout->values_capacity));
    }
    if (home != VALUES_INLINE)
        own_table(object, values, 8 * count);
    for (uint64_t i = 0; values && i < count; i++)
        refer(object,
              home != VALUES_INLINE ? word_at(object->heap, values + 8 * i)
                                    : field(object, (int64_t)(values - object->address + 8 * i)),
              g_array_index(type->value_labels, uint32_t, i));
    add_namespace(object, dict);
}

static void add_attributes(struct object *object)
{
    const struct python_type *type = object->type;
    int64_t offset = type->dict_offset;

    FOR_EACH (const struct field, each, type->fields)
        if (each->offset + 8 <= object->size)
            (each->label == LABEL_ITEM ? guess : refer)(object, field(object, each->offset),
                                                        each->label);
    /* A negative offset is from the end. */
    if (offset < 0)
        offset += (int64_t)(object_size(object->heap, type, object->address) + 7) / 8 * 8;
    if (type->flags & TYPE_HAS_MANAGED_DICT)
        add_managed_dict(object);
    else if (type->dict_offset && offset >= HEAD_BYTES && (uint64_t)offset + 8 <= object->size)
        add_namespace(object, field(object, offset));
}

/* A str that is not plain ASCII may have its characters, or their UTF-8, in other blocks. */
static void add_string(struct object *object)
{
    const struct python_layout *common = &object->heap->common;
    uint64_t form = string_form(object->heap, field(object, common->string_state));

    if (!STRING_IS_COMPACT(form) || !STRING_IS_ASCII(form))
        guess_from(object, common->string_state + 8,
                   common->compact_size + (STRING_IS_COMPACT(form) ? 0 : 8));
}

static void add_byte_array(struct object *object)
{
    const struct object_layout *layout = &object->heap->layout;

    /* A bytes object that has the content is among the array's fields. */
    if (!layout->has_bytes_in_object)
        own_table(object, field(object, layout->byte_array_data),
                  field(object, layout->byte_array_capacity));
}

static void add_weak_reference(struct object *object)
{
    refer(object, field(object, object->heap->layout.weak_callback), LABEL_ITEM);
}

static void add_cell(struct object *object)
{
    refer(object, field(object, object->heap->layout.cell_content), LABEL_CONTENT);
}

/* ctypes gives a pointer as an int of two digits, by which the program can still free the block. */
static void add_leaf(struct object *object)
{
    const struct python_type *type = object->type;
    uint64_t digits = type->flags & TYPE_IS_INT ? field(object, (int64_t)type->basic_size) : 0;
    uint64_t number = (uint32_t)digits | digits >> 32 << INT_DIGIT_BITS;
    struct range block;

    if (number <= UINT32_MAX || number % 8)
        return;
    uint32_t node = graph_find(object->heap->graph, number, &block);

    if (node != NO_NODE && block.start == number &&
        object_size(object->heap, type, object->address) == type->basic_size + sizeof(digits))
        graph_add_edge(object->heap->graph, node, LABEL_INTERIOR);
}

static void add_other(struct object *object)
{
    if (object->type->item_size)
        guess_from(object, object->type->basic_size / 8 * 8, object->size);
}

static void add_context_node(struct object *object)
{
    uint64_t start = object->type->basic_size;

    guess_from(object, start, start + 8 * field(object, OBJECT_LENGTH));
    contexts_note_values(object);
}

static void add_greenlet(struct object *object)
{
    g_array_append_val(object->heap->greenlets, object->address);
}

void add_references(struct object *object)
{
    static void (*const by_shape[SHAPE_COUNT])(struct object *) = {
        [SHAPE_OTHER] = add_other,         [SHAPE_STRING] = add_string,
        [SHAPE_TUPLE] = add_tuple,         [SHAPE_LIST] = add_list,
        [SHAPE_DICT] = add_dict,           [SHAPE_SET] = add_set,
        [SHAPE_DEQUE] = add_deque,         [SHAPE_BYTE_ARRAY] = add_byte_array,
        [SHAPE_ARRAY] = add_array,         [SHAPE_WEAK_REFERENCE] = add_weak_reference,
        [SHAPE_CELL] = add_cell,           [SHAPE_FUNCTION] = add_closure,
        [SHAPE_GENERATOR] = add_generator, [SHAPE_FRAME] = add_frame_object,
        [SHAPE_TYPE] = add_class,          [SHAPE_CODE] = add_code,
        [SHAPE_GREENLET] = add_greenlet,   [SHAPE_CONTEXT_NODE] = add_context_node,
        [SHAPE_LEAF] = add_leaf,
    };
    struct python_type *type = object->type;

    if (by_shape[type->shape])
        by_shape[type->shape](object);
    add_attributes(object);
    if (type->flags & TYPE_IS_HEAP && (type->objects++ < TYPE_EDGES || type->is_local))
        refer(object, type->address, LABEL_ITEM);
}
