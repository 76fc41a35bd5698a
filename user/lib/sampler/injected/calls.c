/* The calls that a stub's fast path does not settle. */
#include "image.h"

/* It lies between the caller's frame and the function's, which the stub has moved down. */
struct open_call {
    volatile uint64_t mark;
    struct call call;
    void *pointer;
    uint8_t kind;
    bool was_picked; /* the old block */
};

_Static_assert(sizeof(struct open_call) + sizeof(void *) <= MOVED_FRAME_BYTES, "it must fit");

static size_t size_of_copy(const volatile char *text, size_t limit)
{
    size_t length = 0;

    while (text && length < limit && text[length])
        length++;
    return length + 1;
}

INLINE size_t requested_size(const struct hooked_call *hooked)
{
    const uint64_t *operands = hooked->operands;
    size_t size;

    if (hooked->hook->kind == HOOK_STRDUP)
        return size_of_copy((const char *)operands[OPERAND_SIZE], operands[OPERAND_POINTER]);
    return __builtin_mul_overflow(operands[OPERAND_SIZE], operands[OPERAND_COUNT], &size) ? SIZE_MAX
                                                                                          : size;
}

INLINE struct call begin(const struct hooked_call *hooked)
{
    struct thread *thread = this_thread();
    size_t size = requested_size(hooked);
    bool rereads_mean = size >= thread->units_left;
    struct call call = begin_call(thread, size);

    if (!LIKELY(!rereads_mean))
        consider_undoing(thread, (const struct patched_page *)hooked->hook->pages);
    return call;
}

void begin_hooked_call(const struct hooked_call *hooked, struct open_call *open)
{
    open->mark = (uintptr_t)&open->mark + MOVED_FRAME_MARK;
    open->call = begin(hooked);
    open->pointer = (void *)hooked->operands[OPERAND_POINTER];
    open->kind = hooked->hook->kind;
    open->was_picked =
        (open->kind == HOOK_REALLOC || open->kind == HOOK_REALLOCF) && note_free(open->pointer);
}

void end_hooked_call(struct open_call *open, uint64_t result)
{
    void *block = (void *)result;

    open->mark = 0;
    if (open->kind == HOOK_POSIX_MEMALIGN)
        block = (int)result ? NULL : *(void **)open->pointer;
    if (open->kind == HOOK_RESIZE && (block = result >= open->call.size ? open->pointer : NULL))
        note_free(block);
    if (open->was_picked && open->kind == HOOK_REALLOC && !block && open->call.size)
        report_kept(open->pointer);
    end_call(&open->call, block);
}

void stand_in_for_new(struct hooked_call *hooked)
{
    void *(*stand_in)(uint64_t, uint64_t, uint64_t) = (void *)hooked->hook->stand_in;
    const uint8_t *order = hooked->hook->stand_in_operands;
    uint64_t *operands = hooked->operands;
    struct call call = begin(hooked);
    void *block =
        call.mean ? stand_in(operands[order[0]], operands[order[1]], operands[order[2]]) : NULL;

    operands[OPERAND_POINTER] = (uintptr_t)end_call(&call, block);
}
