/*
 * CPython's objects and small buffers. A block is counted as a buffer when it is allocated, here or
 * by the native probes. If an object is then made in it, it moves to the row of the object's type.
 */
#include "ledger.h"
#include "python_gc.h"
#include "python_pools.h"
#include "stack.h"

#define TELLING_UNSEEN_BLOCKS 8

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, MAX_RECIPES);
    __type(key, __u32);
    __type(value, struct python_recipe);
} python_recipes SEC(".maps");

static __always_inline __u64 term_value(struct pt_regs *regs, const struct python_term *term)
{
    if (!term->scale)
        return 0;
    __u64 value = value_at(regs, term->reg);

    if (term->loaded)
        value = read_word(value + term->offset);
    return (value & ~0ULL >> (term->narrow & 1) * 32) * term->scale;
}

__noinline __u64 recipe_operand(struct pt_regs *regs, __u32 index, __u32 which)
{
    struct python_recipe *recipe = bpf_map_lookup_elem(&python_recipes, &index);

    if (!recipe)
        return 0;
    const struct python_operand *sum = which ? &recipe->operands[1] : &recipe->operands[0];

    return term_value(regs, &sum->terms[0]) + term_value(regs, &sum->terms[1]) + sum->addend;
}

static __always_inline __u64 argument(const struct hit *hit, __u32 which)
{
    return recipe_operand(hit->regs, hit->site.extra, which);
}

/* Gives the first block of a new arena its real address, at the thread's next event. */
static __always_inline void settle_request(const struct hit *hit, struct python_request *request)
{
    __u64 address = request->pool_list ? first_block_on(request->pool_list) : 0;
    struct block block;

    if (!address)
        return;
    if (hit->control->frees && take_block(hit, request->address, &block) &&
        put_block(hit, address, &block))
        count_free(hit, address, block);
    hit->thread->last_allocated = request->address = address;
    request->pool_list = 0;
}

static __always_inline struct python_thread *begin_event(const struct hit *hit)
{
    struct python_thread *py =
        condition_holds(hit->regs, hit->site.place[0]) ? python_thread(hit) : NULL;

    if (py)
        settle_request(hit, &py->request);
    return py;
}

/* Needs load_state(). */
static __always_inline void take_python_stack(const struct hit *hit, struct python_thread *py)
{
    struct walk *walk = &hit->thread->walk;

    begin_walk(walk, frame_here(hit, false), hit->process->salt);
    walk_native_frames(hit->thread);
    if (merge_python_frames(py, walk))
        return;
    walk->depth = walk->hash = 0;
    walk->end = STACK_WHOLE;
    push_frame(walk, PYTHON_FRAME(ID_INTERPRETER, 0));
}

static __always_inline void count_block(const struct hit *hit, struct account account,
                                        __u64 address, __u64 size)
{
    if (hit->control->frees)
        record_allocation(hit, account, address, size);
    else
        count_allocation(hit, account, size);
}

/* Whether this hit is the thread's first since its last request. */
static __always_inline bool follows(const struct hit *hit, const struct python_request *request)
{
    return request->hit + 1 == hit->thread->hits;
}

PROBE(python_allocate)
{
    struct python_thread *py = begin_event(hit);

    if (!py)
        return;
    struct python_request *request = &py->request;
    __u64 size = argument(hit, 0), old = 0, old_size = 0, address = 0, list = 0;

    if (hit->site.op == PYTHON_CALLOC) {
        size *= argument(hit, 1);
    } else if (hit->site.op == PYTHON_REALLOC) {
        old = size;
        size = argument(hit, 1);
        old_size = old ? pool_block_size(old) : 0;
    }
    /* What malloc gave stays with it, however small it gets. */
    if (is_small(size) && (!old || old_size)) {
        load_state(py, true);
        address = resizes_in_place(old_size, size) ? old : next_block(py, size, &list);
    }
    if (list)
        address = 2ULL * hit->thread->tid + 1;

    /* One request may pass an inlined copy of the allocator and then the function itself. */
    bool is_repeat = follows(hit, request) && request->address == address &&
                     request->size == size && request->site != REGS_PC(hit->regs);

    request->hit = hit->thread->hits;
    if (is_repeat)
        return;
    request->address = address;
    request->size = size;
    request->site = REGS_PC(hit->regs);
    request->pool_list = list;
    if (old_size && hit->control->frees)
        record_free(hit, old);
    if (!address)
        return;
    take_python_stack(hit, py);

    struct account account = open_account(hit, ORIGIN_PYTHON, ID_BUFFER, size);

    request->row = account.key;
    request->peak_before = account.tally[TALLY_PEAK_BYTES];
    count_block(hit, account, address, size);
}

/* The buffer that an object is being made in. */
struct buffer {
    __u64 row;
    __u64 size;
    __s64 peak_before;
};

static __always_inline struct block *find_block(const struct hit *hit, __u64 address)
{
    struct block_key key = {address, hit->thread->image, hit->thread->pid};
    struct block *block;

    if (!is_in_more_blocks(address))
        return bpf_map_lookup_elem(&blocks, &key);
    block = bpf_map_lookup_elem(&more_blocks, &key);
    barrier_var(block); /* as in put_block() */
    return block;
}

static __always_inline bool find_buffer(const struct hit *hit, __u64 start, struct buffer *buffer)
{
    struct block *block = find_block(hit, start);

    if (!block)
        return false;
    __u64 row_key = block->row;
    struct row *row = bpf_map_lookup_elem(&rows, &row_key);

    if (!row)
        return false;
    /* The object that was here has been on a free list. */
    if (row->type != ID_BUFFER) {
        notify_once(hit, NOTICE_UNSEEN_FREE);
        return false;
    }
    *buffer = (struct buffer){row_key, block->size, row->tally[TALLY_PEAK_BYTES]};
    return true;
}

static __always_inline void move_buffer(const struct hit *hit, const struct buffer *buffer,
                                        struct account to, __u64 start)
{
    __s64 *from = find_account(hit, buffer->row).tally, size = buffer->size;
    __s64 bytes_left = __sync_fetch_and_add(&from[TALLY_BYTES], -size) - size;

    __sync_fetch_and_add(&from[TALLY_ALLOCS], -1);
    __sync_fetch_and_add(&to.tally[TALLY_ALLOCS], 1);
    __sync_fetch_and_add(&to.tally[TALLY_BYTES], size);

    struct block *block = hit->control->frees ? find_block(hit, start) : NULL;

    if (hit->control->frees) {
        __s64 level = __sync_fetch_and_add(&to.tally[TALLY_LIVE_BYTES], size) + size;

        __sync_fetch_and_add(&from[TALLY_LIVE_BYTES], -size);
        from[TALLY_PEAK_BYTES] = buffer->peak_before < bytes_left ? buffer->peak_before : bytes_left;
        if (level > to.tally[TALLY_PEAK_BYTES])
            raise_peak(&to.tally[TALLY_PEAK_BYTES], level);
    }
    if (block)
        block->row = to.key;
}

/* An object inside the block just allocated, not at its start, shows that debug hooks are on. */
static __always_inline __u64 block_start(const struct hit *hit, const struct python_thread *py,
                                         __u64 object, union shape shape)
{
    __u64 *padding = &hit->process->setting[PYTHON_PADDING], start = object - shape.header;

    if (!*padding && follows(hit, &py->request) && py->request.size > 2 * DEBUG_PADDING &&
        start == py->request.address + DEBUG_PADDING) {
        *padding = DEBUG_PADDING;
        notify(hit, NOTICE_PADDING);
    }
    return start - *padding;
}

/* Strings have no free list, so each needs a block. One may have got it before we came. */
static __always_inline void check_allocator(const struct hit *hit, struct python_thread *py,
                                            bool saw_block)
{
    py->unseen_blocks = saw_block ? 0 : py->unseen_blocks + 1;
    if (py->unseen_blocks == TELLING_UNSEEN_BLOCKS)
        notify_once(hit, NOTICE_UNSEEN_BLOCKS);
}

static __always_inline void mark_task(struct walk *walk)
{
    if (walk->depth == MAX_FRAMES)
        walk->depth--;
    push_frame(walk, PYTHON_FRAME(ID_TASK, 0));
}

PROBE(python_create)
{
    struct python_thread *py = begin_event(hit);
    struct buffer buffer = {};
    struct name type = {};

    if (!py)
        return;
    struct python_request *request = &py->request;
    __u64 object = argument(hit, 0);

    name_type_of(py, &type, object);
    if (type.shape.is_named)
        forget_name(py, object);

    __u64 start = block_start(hit, py, object, type.shape);
    bool is_requested = request->address == start, has_buffer = is_requested;
    bool is_large = !request->address && request->size && !pool_block_size(start);

    if (is_requested && follows(hit, request)) {
        buffer = (struct buffer){request->row, request->size, request->peak_before};
    } else {
        if (hit->control->frees) {
            has_buffer = find_buffer(hit, start, &buffer);
        } else if (is_requested || (is_large && !follows(hit, request))) {
            /* With no ledger, the last stack taken tells which row malloc was counted in. */
            buffer.row = is_requested ? request->row
                                      : open_account(hit, ORIGIN_NATIVE, 0, request->size).key;
            buffer.size = request->size;
            has_buffer = true;
        }
        load_state(py, true);
        take_python_stack(hit, py);
    }
    if (!has_buffer && is_large)
        buffer.size = request->size;
    else if (!has_buffer)
        buffer.size =
            type.shape.size + (type.shape.is_tuple ? 8 * read_word(object + OBJECT_LENGTH) : 0);
    request->address = request->size = 0;
    if (type.shape.is_string)
        check_allocator(hit, py, has_buffer || is_large);
    if (type.shape.is_task)
        mark_task(&hit->thread->walk);

    struct account account = open_account(hit, ORIGIN_PYTHON, type.id, buffer.size);

    if (has_buffer)
        move_buffer(hit, &buffer, account, start);
    else
        count_block(hit, account, start, buffer.size);
    if (type.shape.is_task)
        add(hit, account, TALLY_TASKS, 1);
}

PROBE(python_release)
{
    struct python_thread *py = begin_event(hit);
    struct name type = {};

    if (!py || begins_shutdown(hit, py))
        return;
    __u64 address = argument(hit, 0);

    if (hit->site.op == PYTHON_DESTROY) {
        name_type_of(py, &type, address);
        address -= type.shape.header + hit->process->setting[PYTHON_PADDING];
    }
    if (address)
        record_free(hit, address);
}
