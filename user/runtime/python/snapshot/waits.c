#include "runtime/python/snapshot/waits.h"

#include "runtime/python/lines.h"
#include "runtime/python/snapshot/frames.h"
#include "runtime/python/snapshot/types.h"
#include "runtime/python/snapshot/values.h"

#define MAX_LINE_TABLE 65536
#define MAX_WAITS 4096

static enum code_owner owner_of(const struct label *module)
{
    return module->is_own                               ? OWNER_PROGRAM
           : g_str_has_prefix(module->text, "asyncio.") ? OWNER_SCHEDULER
                                                        : OWNER_LIBRARY;
}

static int line_of(const struct python_heap *heap, const struct suspension *at)
{
    const struct python_layout *layout = &heap->common;
    uint64_t table = word_at(heap, at->code + layout->code_line_table);
    size_t size = MIN(word_at(heap, table + OBJECT_LENGTH), MAX_LINE_TABLE);
    int first = (int)word_at(heap, at->code + layout->code_first_line);
    uint64_t offset = at->instruction - at->code - layout->code_instructions;
    g_autofree uint8_t *lines = g_malloc(size + 1);

    space_read(heap->space, table + layout->bytes_data, lines, size);

    int line = line_of_instruction(lines, size, first, (uint32_t)(offset / 2));

    return line ? line : first;
}

static struct task_wait describe(struct python_heap *heap, const struct suspension *at)
{
    g_autofree char *name = read_name(heap, word_at(heap, at->code + heap->common.code_qualname));
    g_autofree char *file = read_name(heap, word_at(heap, at->code + heap->common.code_file));
    g_autofree char *region = g_strconcat(at->module.text, ":", name ? name : "?", NULL);
    GStringChunk *strings = heap->graph->strings;

    return (struct task_wait){g_string_chunk_insert_const(strings, region),
                              g_string_chunk_insert_const(strings, file ? file : "?"),
                              line_of(heap, at), owner_of(&at->module), 0};
}

static bool read_coroutine(struct python_heap *heap, uint64_t object, struct suspension *at)
{
    return read_suspension(heap, object + heap->layout.generator_frame, at);
}

void waits_add(struct python_heap *heap, uint64_t generator)
{
    GArray *waits = heap->scan->waits;
    struct suspension at, inner;

    if (!read_coroutine(heap, generator, &at))
        return;
    /* Of a chain of coroutines, the innermost of each owner's counts. */
    if (has_shape(heap, at.awaited, SHAPE_GENERATOR) && read_coroutine(heap, at.awaited, &inner) &&
        owner_of(&inner.module) >= owner_of(&at.module))
        return;
    void *key = GSIZE_TO_POINTER(at.instruction);
    guint position = GPOINTER_TO_UINT(g_hash_table_lookup(heap->wait_positions, key));

    if (!position && waits->len < MAX_WAITS) {
        position = g_array_append_vals(waits, (struct task_wait[]){describe(heap, &at)}, 1)->len;
        g_hash_table_insert(heap->wait_positions, key, GUINT_TO_POINTER(position));
    }
    if (position)
        g_array_index(waits, struct task_wait, position - 1).count++;
}
