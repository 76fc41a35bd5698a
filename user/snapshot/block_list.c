#include "snapshot/block_list.h"

#define DIGIT_BITS 7
#define HAS_MORE (1 << DIGIT_BITS)
#define MOST_DIGITS 10

static void write_run(GByteArray *list, struct block_run run)
{
    const uint64_t numbers[] = {run.step, run.size, run.count};
    uint8_t digits[G_N_ELEMENTS(numbers) * MOST_DIGITS];
    guint length = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        uint64_t rest = numbers[i];

        for (; rest >= HAS_MORE; rest >>= DIGIT_BITS)
            digits[length++] = (uint8_t)rest | HAS_MORE;
        digits[length++] = (uint8_t)rest;
    }
    g_byte_array_append(list, digits, run.count ? length : 0);
}

GByteArray *block_list_of(const struct graph *graph)
{
    GByteArray *list = g_byte_array_new();
    struct block_run run = {0};
    uint64_t last = 0;

    FOR_EACH_BLOCK (block, graph) {
        if (graph_node(graph, block.node)->flags & (NODE_FREE | NODE_SPARE))
            continue;
        if (block.range.start - last != run.step || block.size != run.size) {
            write_run(list, run);
            run = (struct block_run){block.range.start - last, block.size, 0};
        }
        run.count++;
        last = block.range.start;
    }
    write_run(list, run);
    return list;
}

static uint64_t read_number(struct block_cursor *cursor)
{
    uint64_t number = 0;
    uint8_t digit = HAS_MORE;

    for (int shift = 0; digit & HAS_MORE; shift += DIGIT_BITS) {
        digit = cursor->list->data[cursor->offset++];
        number |= (uint64_t)(digit % HAS_MORE) << shift;
    }
    return number;
}

bool block_list_has(struct block_cursor *cursor, struct range block)
{
    struct block_run *run = &cursor->run;

    while (cursor->start < block.start) {
        if (!run->count) {
            if (cursor->offset == cursor->list->len)
                return false;
            run->step = read_number(cursor);
            run->size = read_number(cursor);
            run->count = read_number(cursor);
        }
        cursor->start += run->step;
        run->count--;
    }
    return cursor->start == block.start && run->size == block.end - block.start;
}
