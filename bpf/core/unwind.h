/* Walks a native stack by the tables that user space made from .eh_frame. */
#pragma once

#include "arch.h"
#include "core/modules.h"

#define MAPPING_TRIES 3
#define MAX_PENDING_RETURNS 16
#define PLAIN_FRAMES_AT_A_TIME 24
#define LINKED_FRAMES_AT_A_TIME 32
#define MAX_STACK_BYTES (1 << 16) /* any further, and it may well be another stack */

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
    struct unwind_page_key key = {search->module, middle / PAGE_ROWS};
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

/* 0 if nothing is mapped there, or we cannot tell what. */
static __always_inline __u64 frame_at(struct control *c, struct thread *t, __u64 address)
{
    struct mapping mapping = {};
    bool is_new = false;
    long result = -EBUSY;

    for (int i = 0; i < MAPPING_TRIES && result == -EBUSY; i++) {
        /* A fault on the null page waits for the lock that bpf_find_vma only tries. */
        if (i)
            read_word(8);
        result = read_mapping(address, copy_mapping, &mapping);
    }
    t->walk.is_guess = result == READ_WITHOUT_LOCK;
    if (result < 0)
        return 0;
    if (!mapping.file)
        return FRAME(FRAME_ANONYMOUS, FRAME_VALUE(address));

    __u32 module = module_number(c, &mapping.key, &is_new);

    if (is_new)
        announce_module(c, t, module, &mapping);
    return module ? NATIVE_FRAME(module, address - mapping.start + mapping.offset) : 0;
}

/* The slow path: sets walk.frame and walk.rule. Returns UNWIND_CONTINUE, or why it cannot. */
__noinline int resolve_frame(struct thread *t, __u64 address)
{
    struct control *c = get_control();

    if (!t || !c)
        return STACK_NO_MAPPING;
    __u64 frame = t->walk.frame = frame_at(c, t, address);
    struct table_search search = {.module = FRAME_MODULE(frame), .offset = FRAME_OFFSET(frame)};

    t->walk.rule = RULE_FRAME_POINTER;
    if (!frame || FRAME_KIND(frame) == FRAME_ANONYMOUS)
        return frame ? UNWIND_CONTINUE : STACK_NO_MAPPING;

    __u32 *size = bpf_map_lookup_elem(&table_sizes, &search.module);

    if (!size)
        return STACK_NO_TABLE;
    search.high = *size;
    bpf_loop(32, bisect_table, &search, 0);
    t->walk.rule = search.rule;
    return UNWIND_CONTINUE;
}

/* The cache has no locks: an entry torn by two writers fails its check. */
static __always_inline __u64 cache_tag(__u64 salt, __u64 address)
{
    return (salt ^ address) * 0x9e3779b97f4a7c15ULL;
}

static __always_inline __u64 cache_check(__u64 tag, __u64 frame, __u64 rule)
{
    return tag + frame + (rule << 32 | rule);
}

static __always_inline volatile struct cached_frame *cache_entry(struct frame_cache *cache,
                                                                 __u64 tag)
{
    return &cache->entries[tag >> (64 - FRAME_CACHE_BITS)];
}

static __always_inline struct frame_cache *get_frame_cache(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&frame_cache, &zero);
}

/* As resolve_frame(), through the cache. */
static __always_inline enum stack_end find_frame(struct thread *t, __u64 address)
{
    struct frame_cache *cache = get_frame_cache();
    __u64 tag = cache_tag(t->walk.salt, address);

    if (!cache)
        return STACK_NO_MAPPING;
    volatile struct cached_frame *cached = cache_entry(cache, tag);
    __u64 frame = cached->frame, rule = cached->rule;

    if (cached->check == cache_check(tag, frame, rule)) {
        t->walk.frame = frame;
        t->walk.rule = rule;
        return UNWIND_CONTINUE;
    }

    enum stack_end end = resolve_frame(t, address);

    if (end == UNWIND_CONTINUE && !t->walk.is_guess) {
        cached->frame = frame = t->walk.frame;
        cached->rule = rule = t->walk.rule;
        cached->check = cache_check(tag, frame, rule);
    }
    return end;
}

/*
 * Copies the stack from `address` on. A copy that runs off the stack's end fails whole, so it goes
 * as far as the thread's last walk did or, failing that, to the end of the page.
 */
static __always_inline bool move_window(struct walk *walk, __u64 address)
{
    __u64 length = walk->extent - address;

    if (length - 1 >= MAX_STACK_BYTES)
        length = PAGE_BYTES - address % PAGE_BYTES;
    barrier_var(length);
    if (length > WINDOW_BYTES)
        length = WINDOW_BYTES;
    walk->window_start = address;
    walk->window_length = length;
    if (bpf_probe_read_user(walk->window, length, (void *)address) == 0)
        return true;
    walk->extent = 0;
    walk->window_length = read_user(walk->window, 8, address) ? 8 : 0;
    return walk->window_length != 0;
}

static __always_inline __u64 window_word(const struct walk *walk, __u64 offset)
{
    return walk->window[offset / 8 & (WINDOW_BYTES / 8 - 1)];
}

__noinline int bring_into_window(struct walk *walk, __u64 address)
{
    return walk && move_window(walk, address);
}

static __always_inline bool read_stack(void *stack, __u64 address, __u64 *word)
{
    struct walk *walk = stack;

    if (address % 8 ||
        (address - walk->window_start >= walk->window_length && !bring_into_window(walk, address)))
        return false;
    *word = window_word(walk, address - walk->window_start);
    return true;
}

/* The return address that a pending return probe took from the call at `entry_sp`. */
__noinline __u64 displaced_return(__u64 entry_sp)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct return_instance *pending = BPF_CORE_READ(task, utask, return_instances);

    for (int i = 0; i < MAX_PENDING_RETURNS && pending; i++) {
        if (BPF_CORE_READ(pending, stack) == entry_sp)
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
    walk->frame_sp[depth] = walk->at.sp;
    walk->depth = depth + 1;
    walk->hash = mix(walk->hash, frame);
    return true;
}

/*
 * Frames that keep a frame pointer, as JIT code does. Here the rule decides only a branch, so the
 * processor follows the chain without waiting for the cache.
 */
static __always_inline void walk_linked_frames(struct walk *walk, struct frame_cache *cache)
{
    __u64 pc = walk->at.pc - walk->at.returning, fp = walk->at.fp;

    for (int i = 0; i < LINKED_FRAMES_AT_A_TIME; i++) {
        __u64 tag = cache_tag(walk->salt, pc), link = fp - walk->window_start;
        volatile struct cached_frame *cached = cache_entry(cache, tag);
        __u64 frame = cached->frame;

        if (cached->check != cache_check(tag, frame, RULE_FRAME_POINTER) || fp < walk->at.sp ||
            link >= walk->window_length || link + RECORD_RETURN_OFFSET >= walk->window_length ||
            link % 8)
            break;
        pc = window_word(walk, link + RECORD_RETURN_OFFSET);
        if (!pc || !push_frame(walk, frame))
            break;
        walk->at.sp = fp + RECORD_BYTES;
        walk->at.pc = pc--;
        walk->at.fp = fp = window_word(walk, link);
        walk->at.returning = 1;
    }
}

/*
 * The common case of walk_frames(), with no calls, as each return is dear in a hardened kernel:
 * goes on while the rule is cached and plain and the frame is in the window. True at the end.
 */
__noinline int walk_plain_frames(struct walk *walk)
{
    struct frame_cache *cache = get_frame_cache();

    if (!walk || !cache)
        return true;
    walk_linked_frames(walk, cache);
    for (int i = 0; i < PLAIN_FRAMES_AT_A_TIME; i++) {
        __u64 tag = cache_tag(walk->salt, walk->at.pc - walk->at.returning);
        volatile struct cached_frame *cached = cache_entry(cache, tag);
        __u64 frame = cached->frame, rule = cached->rule;

        if (cached->check != cache_check(tag, frame, rule))
            break;
        if (rule == RULE_OUTERMOST) {
            walk->end = STACK_WHOLE;
            push_frame(walk, frame);
            return true;
        }
        __u64 cfa = plain_cfa(&walk->at, rule),
              top = plain_return_slot(cfa, rule) - walk->window_start;
        __u64 fp_at = plain_fp_slot(cfa - walk->window_start, rule), pc = window_word(walk, top);

        if (cfa <= walk->at.sp || top >= walk->window_length || (__s64)fp_at < 0 || top % 8 || !pc)
            break;
        if (!push_frame(walk, frame))
            return true;
        if (saves_fp(rule))
            walk->at.fp = window_word(walk, fp_at);
        walk->at.pc = pc;
        walk->at.sp = cfa;
        walk->at.returning = 1;
    }
    return false;
}

static long walk_frames(__u64 step, struct thread **context)
{
    struct thread *t = *context;
    struct walk *walk = &t->walk;

    if (walk->at.pc == return_trampoline())
        walk->at.pc = displaced_return(sp_at_entry(walk->at.sp));
    walk->end = find_frame(t, walk->at.pc - walk->at.returning);
    if (!walk->frame || !push_frame(walk, walk->frame) || walk->end != UNWIND_CONTINUE)
        return 1;
    walk->end = unwind_step(&walk->at, walk->rule, read_stack, walk);
    return walk->end != UNWIND_CONTINUE || walk_plain_frames(walk);
}

__noinline int walk_remaining_frames(struct thread *t)
{
    if (t)
        bpf_loop(MAX_FRAMES + 1, walk_frames, &t, 0);
    return 0;
}

/* Adds the frames from walk.at outwards. */
static __always_inline void walk_native_frames(struct thread *t)
{
    if (!walk_plain_frames(&t->walk))
        walk_remaining_frames(t);
    t->walk.extent = t->walk.end == STACK_WHOLE ? t->walk.at.sp : 0;
}
