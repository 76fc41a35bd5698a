#include "snapshot/stacks.h"

#include "probe/thread_list.h"
#include "snapshot/thread_db.h"
#include "snapshot/thread_record.h"

#define RECORD_WORDS 320
#define RECORD_ALIGNMENT 64
#define MAX_ABOVE_RECORD 65536
#define LEAST_STACK 16384
#define IS_EXITING 0x10 /* in a record's cancelhandling */

/* Somewhere, a record has its stack's address and size. */
static bool read_record(struct space *space, uint64_t record, struct thread_stack *stack)
{
    uint64_t words[RECORD_WORDS];

    if (!may_be_thread_record(space, record))
        return false;
    space_read(space, record, words, sizeof(words));
    for (size_t i = 0; i + 1 < RECORD_WORDS; i++) {
        struct range range = {words[i], words[i] + words[i + 1]};

        if (range.start >= PAGE_BYTES && words[i + 1] >= LEAST_STACK && range.start < record &&
            record < range.end && range.end - record < MAX_ABOVE_RECORD &&
            space_mapping_at(space, range.start)) {
            *stack = (struct thread_stack){range, record, false};
            return true;
        }
    }
    return false;
}

static bool find_stack_ending_at(struct space *space, uint64_t end, struct thread_stack *stack)
{
    if (space_next_resident(space, (struct range){end - RECORD_TO_STACK_END, end}) == end)
        return false;
    for (uint64_t at = end - RECORD_TO_STACK_END; at < end; at += RECORD_ALIGNMENT)
        if (read_record(space, at, stack) && stack->range.end == end)
            return true;
    return false;
}

/* From glibc 2.42 a guard need not be a mapping, so neighbouring stacks merge. */
static void add_stacks_in(struct space *space, const struct vma *mapping, GArray *stacks)
{
    struct thread_stack stack;

    for (uint64_t end = mapping->range.end;
         end > mapping->range.start && find_stack_ending_at(space, end, &stack);
         end = stack.range.start)
        g_array_append_val(stacks, stack);
}

static void sort_without_overlaps(GArray *stacks)
{
    struct thread_stack *all = (struct thread_stack *)stacks->data;
    guint kept = 0;

    g_array_sort(stacks, compare_starts);
    FOR_EACH (const struct thread_stack, stack, stacks)
        if (!kept || stack->range.start >= all[kept - 1].range.end)
            all[kept++] = *stack;
    g_array_set_size(stacks, kept);
}

/* A thread that was killed by another's exit() still held what is on its stack. */
static void mark_ended(struct space *space, uint32_t offset, const GArray *threads, GArray *stacks)
{
    FOR_EACH (struct thread_stack, stack, stacks)
        stack->has_ended = stack->record && space_word(space, stack->record + offset) & IS_EXITING;
    FOR_EACH (const struct thread_state, thread, threads) {
        struct thread_stack *stack = (struct thread_stack *)stack_at(stacks, thread->stack_pointer);

        if (stack)
            stack->has_ended = false;
    }
}

/* For threads and fibers that the C library did not make. */
static bool looks_like_stack(const GArray *known, const struct vma *mapping)
{
    const struct thread_stack *last = last_starting_by(known, mapping->range.end - 1);

    return mapping->is_anonymous && mapping->is_writable && mapping->has_guard &&
           mapping->range.end - mapping->range.start >= LEAST_STACK &&
           (!last || last->range.end <= mapping->range.start);
}

GArray *stacks_list(struct space *space, const GArray *files, const GArray *threads)
{
    GArray *stacks = ARRAY_OF(struct thread_stack);
    g_autoptr(GArray) guessed = ARRAY_OF(struct thread_stack);
    struct thread_stack stack;
    uint32_t state_offset;

    /* The main thread's record has no stack, but the end of one. */
    FOR_EACH (const struct thread_state, each, threads)
        if (read_record(space, record_of_thread(space, each->thread_pointer), &stack) &&
            stack.range.start <= each->stack_pointer && each->stack_pointer < stack.record)
            g_array_append_val(stacks, stack);
    FOR_EACH (const struct vma, mapping, space_mappings(space))
        if (mapping->is_anonymous && mapping->is_writable && mapping->resident)
            add_stacks_in(space, mapping, stacks);
    sort_without_overlaps(stacks);
    if (stacks->len && thread_db_number(space, files, "pthread_cancelhandling", &state_offset))
        mark_ended(space, state_offset, threads, stacks);
    FOR_EACH (const struct vma, mapping, space_mappings(space))
        if (g_str_equal(mapping->path, "[stack]") || looks_like_stack(stacks, mapping))
            g_array_append_vals(guessed, &(struct thread_stack){.range = mapping->range}, 1);
    g_array_append_vals(stacks, guessed->data, guessed->len);
    sort_without_overlaps(stacks);
    return stacks;
}

const struct thread_stack *stack_at(const GArray *stacks, uint64_t address)
{
    const struct thread_stack *stack = last_starting_by(stacks, address);

    return stack && address < stack->range.end ? stack : NULL;
}
