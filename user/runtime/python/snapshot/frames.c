#include "runtime/python/snapshot/frames.h"

#include "runtime/python/snapshot/nodes.h"
#include "runtime/python/snapshot/values.h"
#include "runtime/python/snapshot/vocabulary.h"

#define IS_ASYNC 0x280 /* a coroutine or an asynchronous generator */
#define SEARCHED_STATE_WORDS 48
#define GREENLET_RECORD (HEAD_BYTES + 16) /* after its weak references and its dict */
#define SAVED_FRAME_WORDS 12              /* from the frame object in that record */
#define LEAST_CHUNK 16384
#define TAG_BITS 3 /* from 3.14; with both set, the rest is an integer */

#define MAX_SLOTS 4096
#define MAX_FRAMES_READ (1 << 20)
#define MAX_CHUNKS 4096
#define MAX_THREADS (1 << 16)

struct python_code {
    uint32_t slot_count, stack_size;
    uint32_t *local_labels; /* of the slots, and last of the stack; NULL until a frame runs it */
    uint32_t *closure_labels;
};

void code_free(void *data)
{
    struct python_code *code = data;

    g_free(code->local_labels);
    g_free(code->closure_labels);
    g_free(code);
}

static struct python_code *code_at(struct python_heap *heap, uint64_t address)
{
    struct python_code *code = g_hash_table_lookup(heap->codes, GSIZE_TO_POINTER(address));

    if (code || !has_shape(heap, address, SHAPE_CODE))
        return code;
    uint32_t slots = word_at(heap, address + heap->layout.code_slot_count);
    uint32_t stack = word_at(heap, address + heap->layout.code_stack_size);

    code = NEW(struct python_code, MIN(slots, MAX_SLOTS), MIN(stack, MAX_SLOTS), NULL, NULL);
    g_hash_table_insert(heap->codes, GSIZE_TO_POINTER(address), code);
    return code;
}

static char *slot_name(const struct python_heap *heap, uint64_t code, uint64_t index)
{
    uint64_t names = word_at(heap, code + heap->layout.code_slot_names);
    char *name =
        read_identifier(heap, word_at(heap, names + heap->layout.tuple_items + 8 * index), true);

    return name ? name : g_strdup("?");
}

static struct label module_of(const struct python_heap *heap, uint64_t globals)
{
    uint32_t known =
        GPOINTER_TO_UINT(g_hash_table_lookup(heap->module_of_globals, GSIZE_TO_POINTER(globals)));

    return known ? *graph_label_at(heap->graph, known) : (struct label){.text = "?"};
}

static void name_locals(struct python_heap *heap, uint64_t address, struct python_code *code,
                        uint64_t globals)
{
    struct label module = module_of(heap, globals);
    g_autofree char *function =
        read_name(heap, word_at(heap, address + heap->common.code_qualname));
    enum label_style style = word_at(heap, address + heap->layout.code_flags) & IS_ASYNC
                                 ? STYLE_TASK_LOCAL
                                 : STYLE_LOCAL;

    vocabulary_add_constants(heap, address, globals);
    code->local_labels = g_new(uint32_t, code->slot_count + 1);
    for (uint32_t i = 0; i <= code->slot_count; i++) {
        g_autofree char *name = i < code->slot_count ? slot_name(heap, address, i) : NULL;
        g_autofree char *text =
            g_strdup_printf("%s:%s (%s%s)", module.text, function ? function : "?",
                            name ? "local " : "temporary", name ? name : "");

        code->local_labels[i] = graph_label(heap->graph, text, style, module.is_own);
    }
}

uint32_t closure_label(struct python_heap *heap, uint64_t address, uint64_t index, uint64_t count)
{
    struct python_code *code = code_at(heap, address);

    if (!code || count > code->slot_count)
        return LABEL_ITEM;
    if (!code->closure_labels)
        code->closure_labels = g_new0(uint32_t, code->slot_count);

    /* Free variables come last. */
    uint64_t slot = code->slot_count - count + index;

    if (!code->closure_labels[slot]) {
        g_autofree char *name = slot_name(heap, address, slot);
        g_autofree char *text = g_strdup_printf(" (closure %s)", name);

        code->closure_labels[slot] = graph_label(heap->graph, text, STYLE_REMARK, false);
    }
    return code->closure_labels[slot];
}

static uint64_t untag(uint64_t reference)
{
    return (reference & TAG_BITS) == TAG_BITS ? 0 : reference & ~(uint64_t)TAG_BITS;
}

/* How many of the frame's slots are in use; -1 or out of range while it runs. */
static int64_t slots_in_use(const struct python_heap *heap, uint64_t frame)
{
    uint64_t top = word_at(heap, frame + heap->layout.frame_stack_top);

    return heap->layout.has_stack_pointer ? (int64_t)(top - frame - heap->common.frame_slots) / 8
                                          : (int32_t)top;
}

bool read_suspension(struct python_heap *heap, uint64_t frame, struct suspension *at)
{
    uint64_t address = untag(word_at(heap, frame + heap->common.frame_code));
    const struct python_code *code = code_at(heap, address);

    if (!code || !(word_at(heap, address + heap->layout.code_flags) & IS_ASYNC))
        return false;
    int64_t used = slots_in_use(heap, frame);

    *at = (struct suspension){address, word_at(heap, frame + heap->common.frame_instruction), 0,
                              module_of(heap, word_at(heap, frame + heap->common.frame_globals))};
    /* The top of the stack; from 3.15 an index may lie above it. */
    for (int64_t i = used - 1; !at->awaited && i >= MAX(used - 2, (int64_t)code->slot_count) &&
                               used <= code->slot_count + code->stack_size;
         i--)
        at->awaited = untag(word_at(heap, frame + heap->common.frame_slots + 8 * i));
    return true;
}

void visit_frame(struct python_heap *heap, uint64_t frame, variable_visitor *visit, void *data)
{
    const struct object_layout *layout = &heap->layout;
    uint64_t address = untag(word_at(heap, frame + heap->common.frame_code));
    struct python_code *code = code_at(heap, address);
    uint64_t slots[2 * MAX_SLOTS];

    if (!code)
        return;
    int64_t used = slots_in_use(heap, frame), most = code->slot_count + code->stack_size;
    bool is_sure = used >= 0 && used <= most;
    uint64_t globals = word_at(heap, frame + heap->common.frame_globals);
    uint64_t locals = word_at(heap, frame + layout->frame_locals);

    if (!code->local_labels)
        name_locals(heap, address, code, globals);
    used = is_sure ? used : most;
    space_read(heap->space, frame + heap->common.frame_slots, slots, 8 * used);
    for (int64_t i = 0; i < used; i++)
        visit(data, untag(slots[i]), code->local_labels[MIN(i, code->slot_count)],
              is_sure || i < code->slot_count);

    const uint64_t others[] = {address, untag(word_at(heap, frame + layout->frame_function)),
                               locals, word_at(heap, frame + layout->frame_object)};

    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        visit(data, others[i], code->local_labels[code->slot_count], false);
}

/* A thread's frames lie in chunks, whose unused parts keep the addresses of earlier values. */
static void cover_chunks(struct python_heap *heap, uint64_t state)
{
    uint64_t words[SEARCHED_STATE_WORDS];

    space_read(heap->space, state, words, sizeof(words));
    /* Somewhere the state has the latest chunk, the top in it, and its end. */
    for (size_t i = 0; i + 2 < SEARCHED_STATE_WORDS; i++) {
        uint64_t chunk = words[i], size = words[i + 2] - chunk;

        if (!chunk || words[i + 1] - chunk > size || size < LEAST_CHUNK || size & (size - 1) ||
            word_at(heap, chunk + heap->layout.chunk_size) != size)
            continue;
        for (int k = 0; chunk && k < MAX_CHUNKS;
             k++, chunk = word_at(heap, chunk + heap->layout.chunk_previous))
            ranges_add(heap->scan->covered,
                       (struct range){chunk, chunk + (uint32_t)word_at(
                                                         heap, chunk + heap->layout.chunk_size)});
        return;
    }
}

static bool is_shim(const struct python_heap *heap, uint64_t frame)
{
    return !heap->common.marks_entry_frames &&
           (uint8_t)word_at(heap, frame + heap->common.frame_kind) >= heap->common.first_end_kind;
}

struct frame_list {
    GArray *frames; /* each stack's innermost first */
    GHashTable *seen;
};

static struct frame_list frame_list_new(void)
{
    return (struct frame_list){ARRAY_OF(uint64_t), g_hash_table_new(NULL, NULL)};
}

static void list_callers(struct python_heap *heap, uint64_t frame, struct frame_list *list)
{
    for (; frame && g_hash_table_size(list->seen) < MAX_FRAMES_READ &&
           g_hash_table_add(list->seen, GSIZE_TO_POINTER(frame));
         frame = word_at(heap, frame + heap->common.frame_previous))
        if (!is_shim(heap, frame))
            g_array_append_val(list->frames, frame);
}

/* Takes over the list. */
static void visit_listed(struct python_heap *heap, struct frame_list list, variable_visitor *visit,
                         void *data)
{
    for (guint i = list.frames->len; i-- > 0;)
        visit_frame(heap, g_array_index(list.frames, uint64_t, i), visit, data);
    g_array_unref(list.frames);
    g_hash_table_unref(list.seen);
}

void visit_thread_states(struct python_heap *heap, uint64_t interpreter, state_visitor *visit,
                         void *data)
{
    uint64_t state = word_at(heap, interpreter + heap->common.interp_threads);

    for (int i = 0; state && i < MAX_THREADS;
         i++, state = word_at(heap, state + heap->common.state_next))
        visit(heap, state, data);
}

static void list_of_thread(struct python_heap *heap, uint64_t state, void *list)
{
    uint64_t frame = word_at(heap, state + heap->common.state_frame);

    cover_chunks(heap, state);
    if (heap->common.has_cframes)
        frame = word_at(heap, frame + heap->common.cframe_frame);
    list_callers(heap, frame, list);
}

void visit_running_frames(struct python_heap *heap, uint64_t interpreter, variable_visitor *visit,
                          void *data)
{
    struct frame_list list = frame_list_new();

    visit_thread_states(heap, interpreter, list_of_thread, &list);
    visit_listed(heap, list, visit, data);
}

/*
 * A greenlet's record, whose layout changes between releases, saves part of the thread's state.
 * Only while the greenlet is suspended does it also have the frame object for the saved frame.
 */
static uint64_t suspended_frame(struct python_heap *heap, uint64_t record)
{
    uint64_t words[SEARCHED_STATE_WORDS];

    space_read(heap->space, record, words, sizeof(words));
    for (size_t i = 0; i < SEARCHED_STATE_WORDS; i++) {
        if (words[i] < LOWEST_ADDRESS || !has_shape(heap, words[i], SHAPE_FRAME))
            continue;
        uint64_t frame = word_at(heap, words[i] + heap->layout.frame_object_frame);

        for (size_t k = i + 1; k < MIN(i + SAVED_FRAME_WORDS, SEARCHED_STATE_WORDS); k++)
            if (words[k] == frame)
                return frame;
    }
    return 0;
}

void visit_suspended_frames(struct python_heap *heap, variable_visitor *visit, void *data)
{
    struct frame_list list = frame_list_new();

    FOR_EACH (const uint64_t, greenlet, heap->greenlets) {
        uint64_t record = word_at(heap, *greenlet + GREENLET_RECORD);
        uint64_t frame = suspended_frame(heap, record);

        if (frame)
            cover_chunks(heap, record);
        list_callers(heap, frame, &list);
    }
    visit_listed(heap, list, visit, data);
}
