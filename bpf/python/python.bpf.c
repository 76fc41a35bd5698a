/*
 * CPython's objects and small buffers. A block is counted as a buffer when it is allocated, here or
 * by the native probes. If an object is then made in it, it moves to the row of the object's type.
 */
#include "python/blocks.h"
#include "python/gc.h"
#include "python/outer.h"
#include "python/pools.h"
#include "take_stack.h"

#define UNSEEN_BLOCKS_TO_WARN 8

ARRAY_MAP(python_recipes, struct python_recipe, MAX_RECIPES);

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
    return recipe_operand(hit->regs, ((union python_cookie)hit->site).recipe, which);
}

/* Gives the first block of a new arena its real address, at the thread's next event. */
static __noinline void settle_request(const struct hit *hit, struct python_thread *py)
{
    struct python_request *request = &py->request;
    __u64 address = first_block_on(&py->build.layout, request->pool_list);
    struct block block;

    if (!address)
        return;
    if (py->build.frees && take_block(hit, request->address, &block) &&
        put_block(hit, address, &block))
        count_free(hit, address, block);
    hit->thread->last_allocated = request->address = address;
    request->pool_list = 0;
}

static __always_inline struct python_thread *begin_event(const struct hit *hit)
{
    __u8 condition = ((union python_cookie)hit->site).condition;
    struct python_thread *py = condition_holds(hit->regs, condition) ? python_thread(hit) : NULL;

    if (py && py->request.pool_list)
        settle_request(hit, py);
    return py;
}

/*
 * Sets py->top_frame, after the native walk. Up to 3.12 it points to a local of the evaluator, so
 * equal native stacks give equal values, and caching it saves two reads of the target.
 */
static __always_inline void find_top_frame(const struct hit *hit, struct python_thread *py)
{
    const struct walk *walk = &hit->thread->walk;
    __u64 sp = REGS_SP(hit->regs), stack = mix(walk->hash ^ py->name_space, sp);
    struct known_cframe *known = &py->known_cframes[stack % KNOWN_CFRAMES];

    if (known->stack == stack) {
        py->top_frame = known->cframe;
        return;
    }
    load_state(py, true);
    if (py->build.layout.has_cframes && walk->end == STACK_WHOLE && py->top_frame > sp &&
        py->top_frame < walk->at.sp)
        *known = (struct known_cframe){stack, py->top_frame};
}

/* `has_state` if load_state() has been called at this hit. */
static __always_inline void take_python_stack(const struct hit *hit, struct python_thread *py,
                                              bool has_state)
{
    walk_interpreter_stack(hit, &py->outer, py->module, frame_here(hit, false));
    if (!has_state)
        find_top_frame(hit, py);
    merge_python_frames(py, &hit->thread->walk, true);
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
        old_size = old ? pool_block_size(py, old) : 0;
    }
    /* A block that came from malloc stays with malloc, however small realloc makes it. */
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
    if (old_size && py->build.frees)
        record_free(hit, old);
    if (!address)
        return;
    take_python_stack(hit, py, true);

    struct account account = find_or_create_account(hit, ORIGIN_PYTHON, ID_BUFFER, size);

    request->row = account.key;
    request->peak_before = account.tally[TALLY_PEAK_BYTES];
    count_block(hit, py, account, address, size);
}

/* Debug hooks pad a block once, or twice if pymalloc passes the request to malloc. */
static __always_inline __u64 block_of(const struct hit *hit, struct python_thread *py, __u64 object,
                                      union shape shape)
{
    __u64 padding = hit->process->inherited.python.padding, start = object - shape.header - padding;

    return padding && !pool_block_size(py, start) ? start - padding : start;
}

/* An object inside the block just allocated, not at its start, shows that debug hooks are on. */
static __always_inline __u64 block_start(const struct hit *hit, struct python_thread *py,
                                         __u64 object, union shape shape)
{
    __u64 *padding = &hit->process->inherited.python.padding, start = object - shape.header;

    if (!*padding && follows(hit, &py->request) && py->request.size > 2 * DEBUG_PADDING &&
        start == py->request.address + DEBUG_PADDING) {
        *padding = DEBUG_PADDING;
        notify(hit, NOTICE_PADDING);
    }
    return block_of(hit, py, object, shape);
}

/* Strings have no free list, so each needs a block, but a few blocks may predate the probes. */
static __always_inline void check_allocator(const struct hit *hit, struct python_thread *py,
                                            bool saw_block)
{
    py->unseen_blocks = saw_block ? 0 : py->unseen_blocks + 1;
    if (py->unseen_blocks == UNSEEN_BLOCKS_TO_WARN)
        notify_once(hit, NOTICE_UNSEEN_BLOCKS);
}

static __always_inline void mark_task(struct walk *walk)
{
    if (walk->depth == MAX_FRAMES)
        walk->depth--;
    push_frame(walk, PYTHON_FRAME(ID_TASK, 0));
}

/* A tuple from a free list has its length. In a new block that we did not see, any word is there.
 */
static __always_inline __u64 size_by_type(__u64 object, union shape shape)
{
    __u64 length = shape.is_tuple ? read_word(object + OBJECT_LENGTH) : 0;

    return shape.size + (length <= MAX_SMALL_SIZE / 8 ? 8 * length : 0);
}

struct creation {
    struct name type;
    __u64 object;
    __u64 start; /* of its block */
    bool is_large;
};

/* Counts the object under the stack just taken. Not inlined, to leave the unwinder BPF stack. */
static __noinline int count_object(const struct hit *hit, struct python_thread *py,
                                   const struct creation *made)
{
    struct python_request *request = &py->request;
    struct block *block = py->build.frees ? find_block(hit, made->start) : NULL;
    struct buffer buffer = {request->row, request->size, request->peak_before, 1};
    bool has_buffer = request->address == made->start;

    if (!has_buffer && block)
        has_buffer = is_buffer(block, &buffer);
    /* The native probes have counted the block, even if the ledger has no entry for it. */
    if (!has_buffer && made->is_large && !follows(hit, request))
        has_buffer = true;
    if (!has_buffer && block && block->row != ROW_LOST)
        notify_once(hit, NOTICE_UNSEEN_FREE);
    if (!has_buffer && !made->is_large)
        buffer.size = size_by_type(made->object, made->type.shape);
    request->address = request->size = 0;
    if (made->type.shape.is_string)
        check_allocator(hit, py, has_buffer || made->is_large || block);
    if (made->type.shape.is_task)
        mark_task(&hit->thread->walk);

    struct account account = find_or_create_account(hit, ORIGIN_PYTHON, made->type.id, buffer.size);

    if (made->type.shape.is_task)
        add(hit, account, TALLY_TASKS, 1);
    /* A buffer that did not fit in the ledger stays in [lost], where its free will be counted. */
    if (has_buffer && (block || !py->build.frees))
        move_buffer(hit, &buffer, block, account);
    else if (block)
        reuse_block(hit, block, account, made->start, buffer.size);
    else if (!has_buffer)
        count_block(hit, py, account, made->start, buffer.size);
    return 0;
}

PROBE(python_create)
{
    struct python_thread *py = begin_event(hit);

    if (!py)
        return;
    struct python_request *request = &py->request;
    struct creation made = {.object = argument(hit, 0)};

    name_type_of(py, &made.type, made.object);
    if (made.type.shape.is_named)
        forget_name(py, made.object);
    made.start = block_start(hit, py, made.object, made.type.shape);
    made.is_large = !request->address && request->size && !pool_block_size(py, made.start);
    if (made.is_large && !follows(hit, request))
        request->row = py->build.frees ? ROW_LOST : hit->thread->last_native_row;
    if (request->address != made.start || !follows(hit, request))
        take_python_stack(hit, py, false);
    count_object(hit, py, &made);
}

PROBE(python_release)
{
    struct python_thread *py = begin_event(hit);
    struct name type = {};
    struct block block;

    if (!py || begins_shutdown(hit, py))
        return;
    __u64 address = argument(hit, 0);

    /* An object at the start of its block needs no type lookup. This covers most temporaries. */
    if (address == hit->thread->last_allocated && take_block(hit, address, &block)) {
        count_free(hit, address, block);
        hit->thread->last_freed = address;
        return;
    }
    if (hit->site.op == PYTHON_DESTROY) {
        name_type_of(py, &type, address);
        address = block_of(hit, py, address, type.shape);
    }
    if (address)
        record_free(hit, address);
}

/* Where few frees are probed: at the collection with which shutdown begins. */
PROBE(python_shutdown_begin)
{
    struct python_thread *py = python_thread(hit);

    if (py)
        begins_shutdown(hit, py);
}

/* At the exits of Py_FinalizeEx(), in case the program continues. PROBE() would skip this hit. */
SEC("uprobe.s")
int python_shutdown_end(struct pt_regs *regs)
{
    union cookie site = {bpf_get_attach_cookie(regs)};
    struct control *c = get_control();
    __u32 pid = c ? process_id(c, bpf_get_current_task_btf()) : 0;
    struct process *p = bpf_map_lookup_elem(&processes, &pid);

    if (p && p->inherited.python.shutdown == SHUTDOWN_RUNNING &&
        condition_holds(regs, site.exit.condition)) {
        p->inherited.python.shutdown = SHUTDOWN_DONE;
        p->setting[SETTING_IGNORED] = false;
    }
    return 0;
}
