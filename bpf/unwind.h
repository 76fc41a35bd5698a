/* Walks a native stack by the tables that user space made from .eh_frame. */
#pragma once

#include "modules.h"
#include "x86_64.h"

#define MAPPING_TRIES 8
#define MAX_PENDING_RETURNS 16

struct table_search {
    __u32 module;
    __u32 offset;
    __u32 low;
    __u32 high;
    __u32 rule;
};

static long bisect_table(__u64 step, struct table_search *search)
{
    __u32 middle = (search->low + search->high) / 2;
    struct piece_key key = {search->module, middle / PAGE_ROWS};
    struct unwind_page *page = bpf_map_lookup_elem(&table_pages, &key);
    __u64 index = middle % PAGE_ROWS;

    barrier_var(index);
    if (search->low >= search->high || !page || index >= PAGE_ROWS)
        return 1;
    if (page->rows[index].offset <= search->offset) {
        search->rule = page->rows[index].rule;
        search->low = middle + 1;
    } else {
        search->high = middle;
    }
    return 0;
}

/* The slow path: sets walk.frame and walk.rule. Returns UNWIND_CONTINUE, or why there is no rule.
 */
__noinline int resolve_frame(struct thread *t, __u64 address)
{
    struct control *c = get_control();
    struct mapping mapping = {};
    bool is_new = false;
    long error = -EBUSY;

    if (!t || !c)
        return STACK_NO_MAPPING;
    t->walk.frame = 0;
    for (int i = 0; i < MAPPING_TRIES && error == -EBUSY; i++) {
        /* A fault on the null page waits for the lock that bpf_find_vma only tries. */
        if (i)
            read_word(8);
        error = find_mapping(address, &mapping);
    }
    if (error)
        return STACK_NO_MAPPING;

    t->walk.frame = FRAME(FRAME_ANONYMOUS, FRAME_VALUE(address));
    t->walk.rule = RULE_FRAME_POINTER;
    if (!mapping.file)
        return UNWIND_CONTINUE;

    __u32 module = module_number(c, &mapping.key, &is_new);
    __u32 offset = address - mapping.start + mapping.offset;

    if (!module)
        return STACK_NO_TABLE;
    if (is_new)
        announce_module(c, t, module, &mapping);
    t->walk.frame = NATIVE_FRAME(module, offset);

    __u32 *size = bpf_map_lookup_elem(&table_sizes, &module);

    if (!size)
        return STACK_NO_TABLE;
    struct table_search search = {.module = module, .offset = offset, .high = *size};

    bpf_loop(32, bisect_table, &search, 0);
    t->walk.rule = search.rule;
    return UNWIND_CONTINUE;
}

/* As above, through a cache without locks: an entry torn by two writers fails its check. */
static __always_inline enum stack_end find_frame(struct thread *t, __u64 address)
{
    __u64 tag = mix(t->walk.salt, address);
    __u32 slot = tag >> (64 - FRAME_CACHE_BITS);
    volatile struct cached_frame *cached = bpf_map_lookup_elem(&frame_cache, &slot);

    if (!cached)
        return STACK_NO_MAPPING;
    __u64 frame = cached->frame, rule = cached->rule;

    if (cached->check == tag + frame + (rule << 32 | rule)) {
        t->walk.frame = frame;
        t->walk.rule = rule;
        return UNWIND_CONTINUE;
    }

    enum stack_end end = resolve_frame(t, address);

    if (end == UNWIND_CONTINUE) {
        cached->frame = frame = t->walk.frame;
        cached->rule = rule = t->walk.rule;
        cached->check = tag + frame + (rule << 32 | rule);
    }
    return end;
}

/* Copies from `address` on, but not into the next page, which may lie beyond the stack's end. */
__noinline int move_window(struct walk *walk, __u64 address)
{
    __u64 length = 4096 - (address & 4095);

    if (!walk)
        return false;
    barrier_var(length);
    if (length > WINDOW_BYTES)
        length = WINDOW_BYTES;
    walk->window_start = address;
    walk->window_length = read_user(walk->window, length, address) ? length : 0;
    return walk->window_length != 0;
}

static __always_inline bool read_stack(void *stack, __u64 address, __u64 *word)
{
    struct walk *walk = stack;
    __u64 offset = address - walk->window_start;

    if (address & 7)
        return false;
    if (offset >= walk->window_length) {
        if (!move_window(walk, address))
            return false;
        offset = 0;
    }
    *word = walk->window[offset / 8 & (WINDOW_BYTES / 8 - 1)];
    return true;
}

/* The return address that a pending return probe took from `slot`. */
__noinline __u64 displaced_return(__u64 slot)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct return_instance *pending = BPF_CORE_READ(task, utask, return_instances);

    for (int i = 0; i < MAX_PENDING_RETURNS && pending; i++) {
        if (BPF_CORE_READ(pending, stack) == slot)
            return BPF_CORE_READ(pending, orig_ret_vaddr);
        pending = BPF_CORE_READ(pending, next);
    }
    return 0;
}

/* False once the stack is full. */
static __always_inline bool push_frame(struct walk *walk, __u64 frame)
{
    __u64 depth = walk->depth;

    barrier_var(depth);
    if (depth >= MAX_FRAMES) {
        walk->end = STACK_TOO_DEEP;
        return false;
    }
    walk->frames[depth] = frame;
    walk->depth = depth + 1;
    walk->hash = mix(walk->hash, frame);
    return true;
}

static long walk_one_frame(__u64 step, struct thread **context)
{
    struct thread *t = *context;
    struct walk *walk = &t->walk;

    if (walk->at.pc == walk->trampoline)
        walk->at.pc = displaced_return(walk->at.sp - 8);
    walk->end = find_frame(t, walk->at.pc - walk->at.returning);
    if (!walk->frame || !push_frame(walk, walk->frame) || walk->end != UNWIND_CONTINUE)
        return 1;
    walk->end = unwind_step(&walk->at, walk->rule, read_stack, walk);
    return walk->end != UNWIND_CONTINUE;
}

/* Adds the frames from walk.at outwards. */
__noinline int walk_native_frames(struct thread *t)
{
    if (!t)
        return 0;
    t->walk.window_length = 0;
    t->walk.trampoline = return_trampoline();
    bpf_loop(MAX_FRAMES + 1, walk_one_frame, &t, 0);
    return 0;
}
