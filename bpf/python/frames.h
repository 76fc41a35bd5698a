/*
 * Replaces the interpreter's native frames with Python frames in the stack just taken. Each call of
 * the evaluator (a "run") executes some Python frames and keeps a record on the C stack. The
 * record's address tells which native frames of other files are inside the run and which outside.
 */
#pragma once

#include "core/unwind.h"
#include "processor.h"
#include "python/names.h"

#define FRAMES_AT_A_TIME 16
#define MAX_WALK_STEPS (4 * MAX_FRAMES)

struct python_walk {
    struct python_thread *py;
    struct walk *walk;
};

static __always_inline bool is_foreign(const struct python_thread *py, __u64 frame)
{
    return FRAME_MODULE(frame) != py->module;
}

/* Keeps the native frames before the interpreter's first, and moves later ones to py->foreign. */
static long sort_native_frames(__u64 step, struct python_walk *context)
{
    struct python_thread *py = context->py;
    struct walk *walk = context->walk;

    for (int i = 0; i < FRAMES_AT_A_TIME / 2; i++) {
        __u64 index = py->scanned, count = py->foreign_count;

        if (index >= MAX_FRAMES || index >= walk->depth)
            return 1;
        if (count >= MAX_FOREIGN_FRAMES) {
            walk->end = STACK_TOO_DEEP;
            return 1;
        }
        __u64 frame = walk->frames[index];

        py->scanned = index + 1;
        if (!is_foreign(py, frame))
            continue;
        if (index == py->kept) {
            py->kept++;
            py->run.hash = mix(py->run.hash, frame);
        } else {
            py->foreign[count].frame = frame;
            py->foreign[count].sp = walk->frame_sp[index];
            py->foreign_count = count + 1;
        }
        /* Lets the verifier see that the paths have joined. */
        asm volatile("" ::: "memory");
    }
    return 0;
}

/* Reading the target is costly, and the unwinder has often copied this part of the C stack. */
static __always_inline bool is_in_stack_window(const struct walk *walk, __u64 address, __u64 size)
{
    return address >= walk->window_start &&
           address - walk->window_start + size <= walk->window_length;
}

static __always_inline __u64 stack_word(const struct walk *walk, __u64 address)
{
    return is_in_stack_window(walk, address, 8) ? window_word(walk, address - walk->window_start)
                                                : read_word(address);
}

/* A caller's frame is mostly just below its callee's, so copy what lies below too. */
__noinline int move_frame_window(struct python_thread *py, struct walk *walk)
{
    if (!py || !walk)
        return false;
    __u64 frame = py->at.frame, size = py->build.layout.frame_slots;
    bool is_on_c_stack = frame >= py->stack_start && frame < walk->at.sp;
    __u64 below = is_on_c_stack ? 0 : frame % PAGE_BYTES;

    if (below > FRAME_WINDOW_BYTES - 8)
        below = FRAME_WINDOW_BYTES - 8;
    __u64 length = below + size;

    barrier_var(length);
    py->window_start = frame - below;
    py->window_frames = below + 1;
    if (below || !is_in_stack_window(walk, frame, size))
        return length <= sizeof(py->window) && read_user(py->window, length, py->window_start);
    for (__u64 i = 0; i < COPIED_FRAME_BYTES / 8; i++)
        py->window[i] = window_word(walk, frame - walk->window_start + 8 * i);
    return true;
}

struct python_frame {
    __u64 code;
    __u64 previous;
    __u64 globals;
    __u64 instruction;
    bool ends_run;
};

static __always_inline struct python_frame frame_in_window(const struct python_thread *py,
                                                           __u64 address)
{
    const struct python_layout *layout = &py->build.layout;
    const __u64 *copy = &py->window[(address - py->window_start) % FRAME_WINDOW_BYTES / 8];

    return (struct python_frame){
        .code = FIELD(__u64, copy, layout->frame_code) & ~7ULL,
        .previous = FIELD(__u64, copy, layout->frame_previous),
        .globals = FIELD(__u64, copy, layout->frame_globals),
        .instruction = FIELD(__u64, copy, layout->frame_instruction),
        .ends_run = FIELD(__u8, copy, layout->frame_kind) >= layout->first_end_kind,
    };
}

static __always_inline __u64 frame_with(const struct python_thread *py,
                                        const struct python_frame *frame, __u64 id)
{
    __u64 offset = frame->instruction - frame->code - py->build.layout.code_instructions;

    /* Before its first instruction, a frame may point just short of it. */
    offset &= ~((__s64)offset >> 63);
    return PYTHON_FRAME(id, offset / 2 & NO_POSITION);
}

/* The common case of walk_python(), with no calls. */
__noinline int walk_known_frames(struct python_thread *py, struct walk *walk)
{
    struct name_cache *cache = get_name_cache();

    if (!py || !walk || !cache)
        return 0;
    __u64 at = py->at.frame, hash = walk->hash, depth = walk->depth;
    struct name name;

    for (int i = 0; i < FRAMES_AT_A_TIME && at - py->window_start < py->window_frames; i++) {
        struct python_frame frame = frame_in_window(py, at);

        barrier_var(depth);
        if (depth >= MAX_FRAMES || frame.ends_run ||
            !find_cached_name(cache, name_key(py, frame.code), &name) || name.id == ID_HIDDEN)
            break;
        __u64 named = frame_with(py, &frame, name.id);

        walk->frames[depth++] = named;
        hash = mix(hash, named);
        at = frame.previous;
    }
    py->at.frame = at;
    walk->hash = hash;
    walk->depth = depth;
    return 0;
}

static __always_inline bool next_foreign_is_below(const struct python_thread *py, __u64 limit)
{
    return py->foreign_next < py->foreign_count &&
           py->foreign[py->foreign_next % MAX_FOREIGN_FRAMES].sp < limit;
}

static __always_inline void begin_run(struct python_thread *py, const struct walk *walk)
{
    py->run = (struct python_position){py->at.frame, py->at.cframe, walk->hash, walk->depth};
}

static __always_inline void return_to_run(struct python_thread *py, struct walk *walk)
{
    py->at = py->run;
    walk->hash = py->run.hash;
    walk->depth = py->run.depth;
}

enum frame_outcome {
    FRAME_TAKEN,
    FRAME_NO_ROOM,
    FRAME_UNNAMED
};

/* Adds the frame in the window to the stack. `id` is its code's id, or 0 to look it up. */
__noinline int walk_any_frame(struct python_thread *py, struct walk *walk, __u64 id)
{
    if (!py || !walk)
        return FRAME_NO_ROOM;
    const struct python_layout *layout = &py->build.layout;
    __u64 record = layout->marks_entry_frames ? py->at.cframe : py->at.frame;
    struct python_frame frame = frame_in_window(py, py->at.frame);

    /* Native frames turn out to belong before this run, so walk the run again after them. */
    if (frame.ends_run && next_foreign_is_below(py, record) && record < walk->at.sp) {
        py->foreign_limit = record;
        return_to_run(py, walk);
        return FRAME_TAKEN;
    }
    if (!frame.ends_run || layout->marks_entry_frames) {
        if (!id) {
            id = code_id(py, frame.code);
            if (id == ID_UNKNOWN)
                return FRAME_UNNAMED;
        }
        if (id != ID_HIDDEN && !push_frame(walk, frame_with(py, &frame, id)))
            return FRAME_NO_ROOM;
    }
    py->at.frame = frame.previous == py->base_frame ? 0 : frame.previous;
    if (frame.ends_run) {
        if (record < walk->at.sp)
            py->outer.limit = record;
        if (layout->marks_entry_frames && frame.previous)
            py->at.cframe = stack_word(walk, record + layout->cframe_previous);
        begin_run(py, walk);
    }
    return FRAME_TAKEN;
}

static long walk_python(__u64 step, struct python_walk *context)
{
    struct python_thread *py = context->py;
    struct walk *walk = context->walk;

    if (next_foreign_is_below(py, py->at.frame ? py->foreign_limit : ~0ULL)) {
        if (!push_frame(walk, py->foreign[py->foreign_next++ % MAX_FOREIGN_FRAMES].frame))
            return 1;
        begin_run(py, walk);
        return 0;
    }
    if (!py->at.frame)
        return 1;
    if (py->at.frame - py->window_start >= py->window_frames && !move_frame_window(py, walk)) {
        walk->end = STACK_UNREADABLE;
        return 1;
    }
    /* walk_known_frames() finds a name by its address alone. */
    if (!py->build.is_sampled)
        walk_known_frames(py, walk);
    if (py->at.frame - py->window_start >= py->window_frames)
        return 0;
    int outcome = walk_any_frame(py, walk, 0);

    /* describe_code() is called from here, where the BPF stack is shallower. */
    if (outcome == FRAME_UNNAMED) {
        struct python_frame frame = frame_in_window(py, py->at.frame);

        outcome = walk_any_frame(py, walk, describe_code(py, frame.code, frame.globals));
    }
    return outcome != FRAME_TAKEN;
}

/*
 * Needs load_state(). If the thread runs no Python code, a stack that starts `in_interpreter` gets
 * ID_INTERPRETER instead, and any other is left as it was.
 */
__noinline int merge_python_frames(struct python_thread *py, struct walk *walk, int in_interpreter)
{
    struct python_walk context = {py, walk};

    if (!py || !walk)
        return 0;
    const struct python_layout *layout = &py->build.layout;
    __u64 frame = py->top_frame, cframe = frame;

    if (layout->has_cframes && cframe)
        frame = stack_word(walk, cframe + layout->cframe_frame);
    py->at = py->run = (struct python_position){frame, cframe, 0, 0};
    py->stack_start = walk->frame_sp[0];
    if (!frame || frame == py->base_frame || !move_frame_window(py, walk))
        py->run.frame = 0;
    if (!py->run.frame && !in_interpreter)
        return 0;
    py->scanned = py->kept = py->foreign_count = py->foreign_next = 0;
    py->foreign_limit = 0;
    bpf_loop(MAX_FRAMES, sort_native_frames, &context, 0);
    py->run.depth = py->kept;
    return_to_run(py, walk);
    if (!py->at.frame)
        push_frame(walk, PYTHON_FRAME(ID_INTERPRETER, 0));
    if (bpf_loop(MAX_WALK_STEPS, walk_python, &context, 0) == MAX_WALK_STEPS)
        walk->end = STACK_TOO_DEEP;
    return 0;
}

/* Called after the native walk, in a process that has an interpreter. */
static __always_inline void add_python_frames(const struct hit *hit)
{
    struct python_thread *py = python_thread(hit);

    if (py && !py->last_state && !py->has_searched)
        search_for_state(py);
    if (py && load_state(py, false))
        merge_python_frames(py, &hit->thread->walk, false);
}
